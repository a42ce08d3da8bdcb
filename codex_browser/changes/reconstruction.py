"""Working out the repository after each turn: from snapshots, or from patches and commits."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from codex_browser.base.recorded_paths import is_absolute
from codex_browser.changes.activity import Activity, Command, Edit
from codex_browser.changes.checkpoints import Checkpoint, read_checkpoints
from codex_browser.changes.commits import Commit, Commits, Heads, is_named_in, made_by, named_by
from codex_browser.changes.diffs import (
    FileDiff,
    Origin,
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
from codex_browser.changes.hunks import apply_changes
from codex_browser.changes.repository_paths import is_in_tree, recorded_root, relative_change
from codex_browser.changes.steps import (
    State,
    Step,
    comparable,
    is_comparable,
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
    """Return a turn's step from what the agent recorded alone, without asking git."""
    applied = []
    failed = []
    for edit in activity.edits:
        diff = recorded_diff(relative_change(edit.change, root), edit.origin)
        if edit.applied:
            applied.append(diff)
        else:
            failed.append(diff)
    if activity.net is not None:
        step = _net_step(activity, activity.net, applied)
    else:
        commands = activity.commands
        step = Step(
            turn=activity.turn,
            files=combine(applied),
            notes=[unrecorded_note(commands)] if commands else [],
            recorded=applied,
            unseen_commands=commands,
        )
    return replace(step, failed=failed, announced=activity.announced, root=root)


def _net_step(activity: Activity, net: Sequence[FileChange], edits: Sequence[FileDiff]) -> Step:
    """Return a step from the agent's diff of its snapshots, and its edits outside the checkout."""
    origins = _first_origins(edits)
    diffs = [recorded_diff(change, origins.get(change.path)) for change in net]
    diffs += [diff for diff in edits if is_absolute(diff.path)]
    notes = _folder_notes(activity)
    if unknown := [change.path for change in net if not change.text]:
        notes.append(f"Binary or empty, with no contents kept: {', '.join(unknown)}.")
    return Step(
        turn=activity.turn,
        files=combine(diffs),
        exact=True,
        notes=notes,
        recorded=diffs,
        from_snapshots=True,
    )


def _first_origins(diffs: Sequence[FileDiff]) -> dict[str, Origin | None]:
    """Return the tool call that first changed each path."""
    return {path: diff.origin for diff in reversed(diffs) for path in diff.paths}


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
    for step in reversed(turns[-_RECENT_TURNS:]):
        for command in step.unseen_commands:
            if may_edit(command.text) and not is_check(ToolCall("command", command.text, "ok")):
                return step.number
    return None


class Reconstruction:
    """Walks through a session's turns, keeping the state of the repository as it goes.

    `origin` is the session where the first turn ran: a fork's source, or the session itself.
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
        self._repository = repository
        self._git = git
        self._commits = commits
        self._session = session
        self._activities = activities
        self._heads = heads
        self._is_visitor = is_visitor
        checkpoints = read_checkpoints(repository)
        self._checkpoints = match_checkpoints(checkpoints, session, origin, activities)
        self.start = self._first_state(origin)
        self._state = self.start
        self._roots: dict[str, str] = {}  # the checkout that each working directory was in
        if activities:
            self._find_root(self._cwd(activities[0]), activities)
        self._commits_ahead = self._commits_during_session(origin)

    def steps(self) -> Iterator[Step]:
        """Yield a step for each turn, and one before a turn if something changed meanwhile."""
        follows_inherited = False
        before_undone: State | None = None  # the state before the turns just undone
        since_snapshot: list[Step] = []  # the turns whose commands no snapshot has followed
        for activity in self._activities:
            previous = self._state
            commits = self._move_to_start(activity, follows_inherited, before_undone)
            start = self._state
            if between := self._step_between(previous, start, commits, since_snapshot):
                yield between
            step = self._turn_step(activity)
            follows_inherited = activity.turn.inherited
            if not activity.turn.undone:
                before_undone = None
            elif before_undone is None:
                before_undone = start
            if start.exact:
                since_snapshot = []
            if step.unseen_commands and not self._state.exact:
                since_snapshot.append(step)
            yield step

    # Before the first turn

    def _first_state(self, origin: Session) -> State:
        if self._activities:
            first = self._activities[0]
            if checkpoint := self._checkpoint(first, "start"):
                return self._state_at(checkpoint)
            if self._heads and not origin.commit:
                return self._inferred_start(self._heads, first, origin)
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
        if commit := heads.logged(first) or heads.likeliest(first, origin.branch):
            state = State(commit.tree, commit.sha)
        elif first.trees.before:
            state = State(self._git.text("mktree"), head=None)
        else:
            raise GitError(f"No commit in {self._repository.root} is as old as this session.")
        return self._at_snapshot(state, first, first.trees.before)

    def _commits_during_session(self, origin: Session) -> list[Commit]:
        session = self._session
        commits = self._commits.made(origin.created_at, session.updated_at, session.branch)
        if session.branch or not self._heads:
            return commits
        was_checked_out = self._heads.was_checked_out
        return [replace(commit, on_branch=was_checked_out(commit)) for commit in commits]

    # Between turns

    def _move_to_start(
        self, activity: Activity, follows_inherited: bool, before_undone: State | None
    ) -> list[Commit]:
        """Move to the start of a turn, and return the commits on the way."""
        if checkpoint := self._checkpoint(activity, "start"):
            return self._move_to_checkpoint(checkpoint)
        if before_undone and not activity.turn.undone:
            self._follow_undo(before_undone, activity)
        commits = []
        if follows_inherited and not activity.turn.inherited:
            commits += self._enter_fork()
        commits += self._follow_head(activity)
        self._state = self._at_snapshot(self._state, activity, activity.trees.before)
        return commits

    def _step_between(
        self, before: State, after: State, commits: list[Commit], since_snapshot: Sequence[Step]
    ) -> Step | None:
        """Return what changed between two turns, if anything did."""
        files = comparable(compare(self._git, before.tree, after.tree), before, after)
        if not (commits or files):
            return None
        unseen = unseen_changes(before, after)
        return Step(
            turn=None,
            files=files,
            commits=commits,
            exact=before.exact and after.exact and not unseen,
            notes=omission_notes(before, after) if unseen else [],
            before=before,
            after=after,
            maybe_by=_possible_author(since_snapshot, files),
        )

    def _follow_undo(self, earlier: State, activity: Activity) -> None:
        """Go back to the state before some undone turns, if their edits were undone with them."""
        upcoming = self._activities[activity.turn.number - 1 :]
        if _files_went_back(self._git, earlier, self._state, upcoming, self._root(activity)):
            self._state = replace(earlier, exact=False)

    def _enter_fork(self) -> list[Commit]:
        """Move to the commit that the repository was at when the fork was made."""
        sha = self._session.commit or ""
        if sha == self._state.head or not is_object_id(sha) or not self._repository.has(sha):
            return []
        commits = self._commits.between(self._state.head, sha)
        self._move_to_commit(self._commits.get(sha))
        return commits

    def _follow_head(self, activity: Activity) -> list[Commit]:
        """Move past what the person committed, or checked out, before this turn."""
        commits: list[Commit] = []
        if self._heads and (logged := self._heads.logged(activity)):
            if logged.sha != self._state.head:
                commits = self._commits.between(self._state.head, logged.sha)
                self._move_to_commit(logged)
            return commits
        while commit := self._next_commit_before(activity):
            self._move_to_commit(commit)
            commits.append(commit)
        return commits

    def _next_commit_before(self, activity: Activity) -> Commit | None:
        """Return the person's next commit, if they made it before this turn."""
        for commit in self._commits_ahead:
            if commit.parent != self._state.head:
                continue
            if not commit.on_branch and commit.tree != activity.trees.before:
                continue
            upcoming = islice(self._activities, activity.turn.number - 1, None)
            if self._precedes(commit, activity) and not is_named_in(commit, upcoming):
                return commit
        return None

    def _precedes(self, commit: Commit, activity: Activity) -> bool:
        began = activity.turn.started_at
        if began is not None:
            return commit.time <= began and not made_by(commit, activity, ())
        # Without times, it came before if a commit of this turn builds on it.
        children = (child for child in self._commits_ahead if child.parent == commit.sha)
        return any(named_by(child, activity.commands) for child in children)

    # During a turn

    def _turn_step(self, activity: Activity) -> Step:
        """Move to the end of a turn, and return what it changed."""
        root = self._root(activity)
        before = self._state
        commits, rejected = self._move_to_end(activity, root)
        recorded = recorded_step(activity, root)
        step = replace(recorded, commits=commits, before=before, after=self._state)
        if activity.net is not None:  # the agent's own diff is the whole answer
            return step
        step = self._with_files_from_git(step, before, self._state, rejected)
        return self._with_certainty(step, activity, before, self._state, rejected)

    def _move_to_end(self, activity: Activity, root: str) -> tuple[list[Commit], list[str]]:
        """Move to the end of a turn. Return its commits, and the files that rejected a patch."""
        before = self._state
        rejected: list[str] = []
        if checkpoint := self._checkpoint(activity, "end"):
            commits = self._move_to_checkpoint(checkpoint)
        else:
            commits, rejected = self._replay(activity, root)
        if activity.trees.after:
            self._state = self._at_snapshot(self._state, activity, activity.trees.after)
            return commits, []
        if activity.net is not None:
            self._state = after_net_change(self._git, before, self._state, activity.net)
        return commits, rejected

    def _with_files_from_git(
        self, step: Step, before: State, after: State, rejected: Sequence[str]
    ) -> Step:
        """Replace a step's recorded patches with git's diff, wherever the trees can show them."""
        origins = _first_origins(step.recorded)
        diffs = with_moves(self._git, before.tree, after.tree, step.files)
        diffs = comparable(diffs, before, after)
        files = [replace(diff, origin=origins.get(diff.path)) for diff in diffs]
        shown = {path for diff in files for path in diff.paths}
        missing = [diff for diff in step.files if diff.path not in shown]
        inside = [diff.path for diff in missing if not is_absolute(diff.path)]
        ignored = self._repository.ignored(inside)
        for diff in missing:
            is_outside_trees = diff.path in ignored or is_absolute(diff.path)
            if is_outside_trees or diff.path in rejected or not is_comparable(diff, before, after):
                files.append(diff)
        return replace(step, files=files, ignored=sorted(ignored))

    def _with_certainty(
        self, step: Step, activity: Activity, before: State, after: State, rejected: Sequence[str]
    ) -> Step:
        """Mark a step as exact if snapshots enclose it, and add notes on what it may lack."""
        end_checkpoint = self._checkpoint(activity, "end")
        has_start = bool(self._checkpoint(activity, "start") or activity.trees.before)
        has_end = bool(end_checkpoint or activity.trees.after)
        enclosed = has_start and has_end
        notes = omission_notes(before, after) + _folder_notes(activity)
        if rejected:
            names = ", ".join(dict.fromkeys(rejected))
            notes.append(f"A patch did not fit {names}, which something unrecorded had changed.")
        if activity.commands and not enclosed:
            notes.append(unenclosed_note(has_start))
        if not end_checkpoint and len(activity.announced) > len(step.commits):
            notes.append("It made a commit that is no longer found: rebased, or made elsewhere.")
        return replace(
            step,
            exact=enclosed and not unseen_changes(before, after),
            notes=notes,
            unseen_commands=() if enclosed else activity.commands,
            from_snapshots=has_end,
        )

    def _replay(self, activity: Activity, root: str) -> tuple[list[Commit], list[str]]:
        """Apply the turn's patches and commits in the order in which they happened.

        Return the commits, and the files that rejected a patch and that no commit then put right.
        """
        commits: list[Commit] = []
        rejected: list[str] = []
        credited: list[Command] = []
        done = 0  # how many of the actions have been applied
        while made := self._next_commit_of(activity, credited):
            commit, command = made
            position = activity.actions.index(command)
            rejected += self._apply(activity.actions[done:position], root)
            done = max(done, position)
            self._move_to_commit(commit)
            commits.append(commit)
            credited.append(command)
        rejected += self._apply(activity.actions[done:], root)
        if activity.commands:
            self._state = replace(self._state, exact=False)
        return commits, [path for path in rejected if path in self._state.rejected]

    def _next_commit_of(
        self, activity: Activity, credited: Sequence[Command]
    ) -> tuple[Commit, Command] | None:
        """Return the next commit that this turn made, with the command that made it."""
        for commit in self._successors():
            if command := made_by(commit, activity, credited):
                return commit, command
        return None

    def _successors(self) -> list[Commit]:
        """Return the commits on top of the present one, then any that could have amended it."""
        head = self._state.head
        ahead = self._commits_ahead
        successors = [commit for commit in ahead if commit.parent == head]
        if head and ahead and (parent := self._commits.get(head).parent):
            siblings = [commit for commit in ahead if commit.parent == parent]
            successors += [commit for commit in siblings if commit.sha != head]
        return successors

    def _apply(self, actions: Sequence[Edit | Command], root: str) -> list[str]:
        """Apply the edits among the actions, and return the files that rejected a patch."""
        changes = _applied_changes(actions, root)
        if not changes:
            return []
        state = self._state
        tree, positions = apply_changes(self._git, state.tree, changes)
        rejected = [changes[position].path for position in positions]
        so_far = tuple(dict.fromkeys([*state.rejected, *rejected]))
        self._state = State(tree, state.head, rejected=so_far, skipped=state.skipped)
        return rejected

    # Checkpoints, snapshots, commits and roots

    def _checkpoint(self, activity: Activity, edge: str) -> Checkpoint | None:
        return self._checkpoints.get((activity.turn.id or "", edge))

    def _state_at(self, checkpoint: Checkpoint) -> State:
        has_head = checkpoint.head and self._repository.has(checkpoint.head)
        return State(
            tree=checkpoint.tree,
            head=checkpoint.head if has_head else None,
            exact=True,
            skipped=checkpoint.skipped,
            verbatim=checkpoint.verbatim,
            time=checkpoint.time,
        )

    def _move_to_checkpoint(self, checkpoint: Checkpoint) -> list[Commit]:
        """Move to a checkpoint, and return the commits on the way."""
        old_head = self._state.head
        self._state = self._state_at(checkpoint)
        new_head = self._state.head
        if not new_head or new_head == old_head:
            return []
        return self._commits.between(old_head, new_head)

    def _at_snapshot(self, state: State, activity: Activity, tree: str | None) -> State:
        if not tree:
            return state
        return at_snapshot(self._git, state, tree, activity.trees.folder, self._ignored)

    @cached_property
    def _ignored(self) -> set[str]:
        return tracked_but_ignored(self._repository)

    def _move_to_commit(self, commit: Commit) -> None:
        """Move on to a commit. Files that it does not touch keep their uncommitted changes."""
        state = self._state
        base = self._commits.get(state.head).tree if state.head else self._git.text("mktree")
        blobs = changed_blobs(self._git, base, commit.tree)
        self._state = State(
            tree=write_tree(self._git, state.tree, blobs),
            head=commit.sha,
            rejected=tuple(path for path in state.rejected if path not in blobs),
            skipped={path: why for path, why in state.skipped.items() if path not in blobs},
        )
        self._commits_ahead = [other for other in self._commits_ahead if other.sha != commit.sha]

    def _root(self, activity: Activity) -> str:
        """Return where the checkout was during a turn. A session can move to another worktree."""
        if self._is_visitor:
            return self._repository.root
        cwd = self._cwd(activity)
        if cwd not in self._roots:
            self._find_root(cwd, [activity])
        return self._roots[cwd]

    def _find_root(self, cwd: str, activities: Sequence[Activity]) -> None:
        """Work out from these turns' edits which checkout `cwd` was in, and remember it."""
        changes = [edit.change for activity in activities for edit in activity.edits]
        tree = self._state.tree
        self._roots[cwd] = recorded_root(cwd, self._repository.root, self._git, tree, changes)

    def _cwd(self, activity: Activity) -> str:
        return activity.turn.passages[0].cwd or self._repository.root


def _applied_changes(actions: Iterable[Edit | Command], root: str) -> list[FileChange]:
    """Return the edits that reached the disk and that a tree can hold, relative to `root`."""
    edits = (action for action in actions if isinstance(action, Edit) and action.applied)
    changes = (relative_change(edit.change, root) for edit in edits)
    return list(filter(is_in_tree, changes))


def _files_went_back(
    git: Git, earlier: State, now: State, upcoming: Iterable[Activity], root: str
) -> bool:
    """Return whether undoing some turns also restored the files that they changed.

    It did if the next patches to those files fit the `earlier` state better.
    """
    if earlier.head != now.head:
        return False
    undone = changed_blobs(git, earlier.tree, now.tree)
    for activity in upcoming:
        applied = _applied_changes(activity.actions, root)
        if changes := [change for change in applied if change.path in undone]:
            _, rejected_earlier = apply_changes(git, earlier.tree, changes)
            _, rejected_now = apply_changes(git, now.tree, changes)
            return len(rejected_earlier) < len(rejected_now)
    return False
