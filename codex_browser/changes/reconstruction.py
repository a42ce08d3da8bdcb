"""Working out the repository after each turn: from snapshots, or from patches and commits."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from codex_browser.base.paths import is_absolute
from codex_browser.changes.activity import Activity, Command, Edit
from codex_browser.changes.checkouts import is_in_tree, recorded_root, relative_change
from codex_browser.changes.checkpoints import Checkpoint, read_checkpoints
from codex_browser.changes.commits import Commit, Commits, Heads, made_by, named_by
from codex_browser.changes.diffs import (
    FileDiff,
    apply_changes,
    combine,
    compare,
    recorded_diff,
    with_moves,
)
from codex_browser.changes.git import (
    Git,
    GitError,
    Repository,
    changed_blobs,
    is_object_id,
    write_tree,
)
from codex_browser.changes.steps import (
    State,
    Step,
    comparable,
    omission_notes,
    unenclosed_note,
    unrecorded_note,
    unseen_changes,
)
from codex_browser.changes.turn_snapshots import (
    after_net_change,
    at_snapshot,
    match_checkpoints,
    tracked_but_ignored,
)
from codex_browser.model import FileChange, Session, ToolCall
from codex_browser.model.checks import is_check
from codex_browser.model.shell import may_edit

_RECENT_TURNS = 20


def recorded_step(activity: Activity, root: str | None) -> Step:
    def diffs(applied: bool) -> list[FileDiff]:
        edits = (edit for edit in activity.edits if edit.applied == applied)
        return [recorded_diff(relative_change(edit.change, root), edit.origin) for edit in edits]

    commands, recorded = activity.commands, diffs(applied=True)
    if activity.net is not None:
        step = _net_step(activity, activity.net, recorded)
        return step._replace(failed=diffs(False), announced=activity.announced, root=root)
    notes = [unrecorded_note(commands)] if commands else []
    return Step(
        activity.turn, combine(recorded), notes=notes, failed=diffs(False), recorded=recorded,
        unseen_commands=commands, announced=activity.announced, root=root,
    )  # fmt: skip


def _net_step(activity: Activity, net: Sequence[FileChange], edits: Sequence[FileDiff]) -> Step:
    """From the diff that the agent made of its snapshots, which lacks what is outside them."""
    origins = {path: diff.origin for diff in reversed(edits) for path in diff.paths}
    diffs = [recorded_diff(change, origins.get(change.path)) for change in net]
    diffs += [diff for diff in edits if is_absolute(diff.path)]
    notes = _folder_notes(activity)
    if unknown := [change.path for change in net if not change.text]:
        notes.append(f"Binary or empty, with no contents kept: {', '.join(unknown)}.")
    return Step(
        activity.turn, combine(diffs), exact=True, notes=notes, recorded=diffs, from_snapshots=True
    )


def _folder_notes(activity: Activity) -> list[str]:
    if activity.trees.folder and activity.commands:
        return [f"Edits by its shell commands show only within {activity.trees.folder}."]
    return []


def _possible_author(turns: Sequence[Step], files: Sequence[FileDiff]) -> int | None:
    """Return the latest turn with a shell command that may have changed one of the files.

    Tests and builds seldom do, and do not count.
    """
    if not files:
        return None
    recent = turns[-_RECENT_TURNS:]
    for step in recent[::-1]:
        for command in step.unseen_commands:
            if may_edit(command.text) and not is_check(ToolCall("command", command.text, "ok")):
                return step.number
    return None


class Reconstruction:
    """`origin` is where the first turn ran: in a fork's source, or in the session itself.

    `heads` stands in for the commits that some agents do not record. A visitor worked on the
    repository from a folder outside it.
    """

    def __init__(
        self,
        repository: Repository,
        git: Git,
        commits: Commits,
        session: Session,
        origin: Session,
        activities: Sequence[Activity],
        heads: Heads | None,
        is_visitor: bool,
    ) -> None:
        self._is_visitor = is_visitor
        self._repository, self._git, self._commits = repository, git, commits
        self._session, self._activities, self._heads = session, activities, heads
        taken = read_checkpoints(repository)
        self._checkpoints = match_checkpoints(taken, session, origin, activities)
        self.start = self._state = self._first_state(origin)
        changes = [edit.change for activity in activities for edit in activity.edits]
        cwd = (activities[0].turn.passages[0].cwd if activities else None) or repository.root
        self._roots = {cwd: recorded_root(cwd, repository.root, git, self.start.tree, changes)}
        self._later = commits.made(origin.created_at, session.updated_at, session.branch)
        if heads and not session.branch:
            self._later = [c._replace(on_branch=heads.was_checked_out(c)) for c in self._later]

    def _checkpoint(self, activity: Activity, edge: str) -> Checkpoint | None:
        return self._checkpoints.get((activity.turn.id or "", edge))

    def _state_at(self, checkpoint: Checkpoint) -> State:
        head = (
            checkpoint.head if checkpoint.head and self._repository.has(checkpoint.head) else None
        )
        return State(
            checkpoint.tree,
            head,
            True,
            (),
            checkpoint.skipped,
            checkpoint.verbatim,
            checkpoint.time,
        )

    def _first_state(self, origin: Session) -> State:
        if self._activities and (first := self._checkpoint(self._activities[0], "start")):
            return self._state_at(first)
        if self._heads and self._activities and not origin.commit:
            return self._inferred_start(self._heads, self._activities[0], origin)
        if not origin.commit or not is_object_id(origin.commit):
            raise GitError("No commit is recorded for the start of this session.")
        if not self._repository.has(origin.commit):
            shallow = self._repository.git.text("rev-parse", "--is-shallow-repository") == "true"
            why = "a shallow clone" if shallow else "another repository, or was rebased since"
            where = self._repository.root
            raise GitError(
                f"Its first commit, {origin.commit[:10]}, is not in {where}: that is {why}."
            )
        return State(self._commits.get(origin.commit).tree, origin.commit)

    def _inferred_start(self, heads: Heads, first: Activity, origin: Session) -> State:
        commit = heads.logged(first) or heads.likeliest(first, origin.branch)
        if not (commit or first.trees.before):
            raise GitError(f"No commit in {self._repository.root} is as old as this session.")
        state = State(commit.tree, commit.sha) if commit else State(self._git.text("mktree"), None)
        return self._at(state, first, first.trees.before)

    def _at(self, state: State, activity: Activity, tree: str | None) -> State:
        if not tree:
            return state
        return at_snapshot(self._git, state, tree, activity.trees.folder, self._ignored)

    @cached_property
    def _ignored(self) -> set[str]:
        return tracked_but_ignored(self._repository)

    def steps(self) -> Iterator[Step]:
        inherited = False
        before_undone: State | None = None
        unrecorded: list[Step] = []  # the turns since the last snapshot
        for activity in self._activities:
            before = self._state
            if checkpoint := self._checkpoint(activity, "start"):
                commits = self._jump(checkpoint)
            else:
                if before_undone and not activity.turn.undone:
                    self._follow_undo(before_undone, activity)
                commits = self._enter_fork() if inherited and not activity.turn.inherited else []
                commits += self._follow_head(activity)
                self._state = self._at(self._state, activity, activity.trees.before)
            after = self._state
            files = comparable(compare(self._git, before.tree, after.tree), before, after)
            if commits or files:
                unseen = unseen_changes(before, after)
                exact = before.exact and after.exact and not unseen
                notes = omission_notes(before, after) if unseen else []
                maybe_by = _possible_author(unrecorded, files)
                yield Step(
                    None,
                    files,
                    commits,
                    exact,
                    notes,
                    before=before,
                    after=after,
                    maybe_by=maybe_by,
                )
            inherited = activity.turn.inherited
            before_undone = (before_undone or after) if activity.turn.undone else None
            step = self._turn(activity)
            if after.exact:
                unrecorded = []
            if step.unseen_commands and not self._state.exact:
                unrecorded.append(step)
            yield step

    def _jump(self, checkpoint: Checkpoint) -> list[Commit]:
        before, self._state = self._state.head, self._state_at(checkpoint)
        head = self._state.head
        return self._commits.between(before, head) if head and head != before else []

    def _follow_undo(self, earlier: State, activity: Activity) -> None:
        upcoming = self._activities[activity.turn.number - 1 :]
        if files_went_back(self._git, earlier, self._state, upcoming, self._root(activity)):
            self._state = earlier._replace(exact=False)

    def _enter_fork(self) -> list[Commit]:
        """A fork carries on from wherever the repository was when it was made."""
        commit = self._session.commit or ""
        if commit == self._state.head or not (
            is_object_id(commit) and self._repository.has(commit)
        ):
            return []
        commits = self._commits.between(self._state.head, commit)
        self._take(self._commits.get(commit))
        return commits

    def _follow_head(self, activity: Activity) -> list[Commit]:
        """Move past what the person committed, or checked out, before this turn."""
        commits: list[Commit] = []
        if self._heads and (logged := self._heads.logged(activity)):
            if logged.sha != self._state.head:
                commits = self._commits.between(self._state.head, logged.sha)
                self._take(logged)
            return commits
        while commit := self._next_before(activity):
            commits.append(self._take(commit))
        return commits

    def _successors(self) -> list[Commit]:
        """Commits on top of the present one, and after those any that could have amended it."""
        head = self._state.head
        parent = self._commits.get(head).parent if head and self._later else None
        on_top = [commit for commit in self._later if commit.parent == head]
        return on_top + [c for c in self._later if c.parent == parent and c.sha != head and parent]

    def _next_before(self, activity: Activity) -> Commit | None:
        """The person's next commit, if they made it before this turn."""
        for commit in self._later:
            if commit.parent == self._state.head and (
                commit.on_branch or commit.tree == activity.trees.before
            ):
                began = activity.turn.started_at
                if began is None:  # without times, it came before if this turn's own builds on it
                    children = (c for c in self._later if c.parent == commit.sha)
                    earlier = any(named_by(child, activity.commands) for child in children)
                else:
                    earlier = commit.time <= began and not made_by(commit, activity, ())
                upcoming = islice(self._activities, activity.turn.number - 1, None)
                if earlier and not any(named_by(commit, each.commands) for each in upcoming):
                    return commit
        return None

    def _take(self, commit: Commit) -> Commit:
        """Move on to a commit. Files that it does not touch keep their uncommitted changes."""
        state = self._state
        base = self._commits.get(state.head).tree if state.head else self._git.text("mktree")
        blobs = changed_blobs(self._git, base, commit.tree)
        misfits = tuple(path for path in state.misfits if path not in blobs)
        skipped = {path: each for path, each in state.skipped.items() if path not in blobs}
        tree = write_tree(self._git, state.tree, blobs)
        self._state = State(tree, commit.sha, False, misfits, skipped)
        self._later = [each for each in self._later if each.sha != commit.sha]
        return commit

    def _root(self, activity: Activity) -> str:
        """A session that moved to another worktree has other absolute paths from there on."""
        if self._is_visitor:
            return self._repository.root
        cwd = activity.turn.passages[0].cwd or self._repository.root
        if cwd not in self._roots:
            changes = [edit.change for edit in activity.edits]
            tree = self._state.tree
            self._roots[cwd] = recorded_root(cwd, self._repository.root, self._git, tree, changes)
        return self._roots[cwd]

    def _turn(self, activity: Activity) -> Step:
        root, before = self._root(activity), self._state
        step = recorded_step(activity, root)
        end = self._checkpoint(activity, "end")
        commits, misfits = (self._jump(end), []) if end else self._replay(activity, root)
        trees = activity.trees
        if trees.after:
            self._state, misfits = self._at(self._state, activity, trees.after), []
        elif activity.net is not None:
            self._state = after_net_change(self._git, before, self._state, activity.net)
        after = self._state
        if activity.net is not None:
            return step._replace(commits=commits, before=before, after=after)
        started = self._checkpoint(activity, "start") or trees.before
        enclosed = bool(started and (end or trees.after))
        exact = enclosed and not unseen_changes(before, after)
        origins = {path: diff.origin for diff in reversed(step.recorded) for path in diff.paths}
        found = comparable(
            with_moves(self._git, before.tree, after.tree, step.files), before, after
        )
        files = [diff._replace(origin=origins.get(diff.path)) for diff in found]
        shown = {path for diff in files for path in diff.paths}
        missing = [diff for diff in step.files if diff.path not in shown]
        ignored = self._repository.ignored([d.path for d in missing if not is_absolute(d.path)])
        unplaced = [
            diff
            for diff in missing
            if diff.path in misfits
            or diff.path in ignored
            or is_absolute(diff.path)
            or not comparable([diff], before, after)
        ]
        notes = omission_notes(before, after) + _folder_notes(activity)
        if misfits:
            names = ", ".join(dict.fromkeys(misfits))
            notes.append(f"A patch did not fit {names}, which something unrecorded had changed.")
        if activity.commands and not enclosed:
            notes.append(unenclosed_note(has_start=bool(started)))
        if not end and len(activity.announced) > len(commits):
            notes.append("It made a commit that is no longer found: rebased, or made elsewhere.")
        return step._replace(
            files=files + unplaced, commits=commits, exact=exact, notes=notes,
            before=before, after=after, unseen_commands=() if enclosed else activity.commands,
            from_snapshots=bool(end or trees.after), ignored=sorted(ignored),
        )  # fmt: skip

    def _replay(self, activity: Activity, root: str) -> tuple[list[Commit], list[str]]:
        """Apply the turn's patches and commits in the order in which they happened."""
        commits: list[Commit] = []
        misfits: list[str] = []
        credited: list[Command] = []
        done = 0
        while True:
            makers = ((c, made_by(c, activity, credited)) for c in self._successors())
            commit, maker = next((pair for pair in makers if pair[1]), (None, None))
            position = activity.actions.index(maker) if maker else len(activity.actions)
            misfits += self._apply(activity.actions[done:position], root)
            done = max(done, position)
            if not (commit and maker):
                break
            credited.append(maker)
            commits.append(self._take(commit))
        if activity.commands:
            self._state = self._state._replace(exact=False)
        return commits, [path for path in misfits if path in self._state.misfits]

    def _apply(self, actions: Sequence[Edit | Command], root: str) -> list[str]:
        edits = (action for action in actions if isinstance(action, Edit) and action.applied)
        changes = list(filter(is_in_tree, (relative_change(edit.change, root) for edit in edits)))
        if not changes:
            return []
        tree, positions = apply_changes(self._git, self._state.tree, changes)
        misfits = [changes[position].path for position in positions]
        so_far = tuple(dict.fromkeys([*self._state.misfits, *misfits]))
        self._state = State(tree, self._state.head, False, so_far, self._state.skipped)
        return misfits


def files_went_back(
    git: Git, earlier: State, now: State, upcoming: Iterable[Activity], root: str
) -> bool:
    """It shows in the next patches to what the undone turns changed: they fit `earlier` better."""
    if earlier.head != now.head:
        return False
    undone = changed_blobs(git, earlier.tree, now.tree)
    for activity in upcoming:
        edits = (relative_change(edit.change, root) for edit in activity.edits if edit.applied)
        if changes := [each for each in edits if each.path in undone and is_in_tree(each)]:
            _, misfits_earlier = apply_changes(git, earlier.tree, changes)
            _, misfits_now = apply_changes(git, now.tree, changes)
            return len(misfits_earlier) < len(misfits_now)
    return False
