"""A session's changes, turn by turn, and the views of them by step, by file and in all."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.recorded_paths import is_absolute, is_within
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.library import Library
from codex_browser.changes.activity import Activity, read_activity
from codex_browser.changes.commits import Commits, Heads, without_printed_commits
from codex_browser.changes.concurrent_sessions import Neighbours
from codex_browser.changes.diffs import FileDiff, combine, git_patch, recorded_patch, with_moves
from codex_browser.changes.git import Git, GitError, Repository, open_repository, scratch
from codex_browser.changes.reconstruction import Reconstruction, recorded_step
from codex_browser.changes.repository_paths import is_visitor, nested_checkout
from codex_browser.changes.steps import State, Step, comparable, is_comparable, total_counts
from codex_browser.changes.turn_snapshots import with_snapshots
from codex_browser.model import Session, Transcript, Turn
from codex_browser.model.public_json import Json


class Timeline(Struct, frozen=True):
    """What each turn changed, what changed between turns, and the `net` change of all turns."""

    steps: Sequence[Step]
    net: Sequence[FileDiff]
    limitation: str | None = None  # why there is nothing but the recorded patches
    start: State | None = None
    repository: Repository | None = None
    git: Git | None = None  # holds the states' trees, for as long as the timeline is open

    @property
    def turns(self) -> list[Step]:
        return [step for step in self.steps if step.turn]

    def patch(self, first: int, last: int, reverse: bool = False) -> bytes:
        """Return the changes of turns `first` to `last` as a patch for `git apply`."""
        steps = self.turns[first - 1 : last]
        before = steps[0].before
        after = steps[-1].after
        if not (self.git and before and after):
            return recorded_patch(_own_diffs(steps), reverse)
        trees = (after.tree, before.tree) if reverse else (before.tree, after.tree)
        stored = {path for path in _touched(steps) if not (before.skips(path) or after.skips(path))}
        # The trees have other sessions' lines of these files too.
        shared = stored.intersection(path for step in steps for path in step.shared)
        own_lines = recorded_patch(_diffs_to(shared, steps), reverse)
        return git_patch(self.git, *trees, stored - shared) + own_lines


def _touched(steps: Sequence[Step]) -> set[str]:
    return {path for step in steps if step.turn for file in step.files for path in file.paths}


@contextmanager
def open_timeline(
    library: Library, transcript: Transcript, directory: str | None = None
) -> Iterator[Timeline]:
    """Work out a session's changes: with git if that can be, or else from its recorded patches.

    `directory` is where the repository is now, if it was moved.
    """
    builder = _TimelineBuilder(library, transcript)
    with ExitStack() as stack:
        try:
            timeline = builder.from_repository(directory, stack)
        except GitError as error:
            timeline = builder.from_patches(limitation=str(error))
        yield timeline


class _TimelineBuilder:
    def __init__(self, library: Library, transcript: Transcript) -> None:
        self._library = library
        self._transcript = transcript
        self._session = transcript.session
        self._index = library.home_of(self._session)
        self._subagents = self._index.descendants([self._session])[self._session.id]
        self._sources = _fork_sources(self._index, transcript)
        self._snapshots = self._index.source.snapshots()
        # `from_repository` improves these two, and `from_patches` gains by that if it then fails.
        self._activities = read_activity(transcript, _readable(self._index, self._subagents))
        self._root = self._session.recorded_cwd

    def from_repository(self, directory: str | None, stack: ExitStack) -> Timeline:
        """Reconstruct the steps in a scratch repository, which lasts as long as `stack`."""
        session = self._session
        origin = self._sources[-1] if self._sources else session
        directory = directory or session.cwd
        if not directory:
            raise GitError("No directory is recorded for this session.")
        repository = open_repository(os.path.expanduser(directory))
        changes = (edit.change for activity in self._activities for edit in activity.edits)
        visiting = is_visitor(session.cwd, repository.root, changes)
        if visiting:  # its commit and its branch are not this repository's
            self._root = repository.root
            session = session._replace(commit=None, branch=None)
            origin = origin._replace(commit=None, branch=None)
        elif self._root and is_within(self._root, repository.root):
            self._root = nested_checkout(self._root, repository.root) or repository.root

        borrowed = self._snapshots.object_folders(session) if self._snapshots else ()
        git = stack.enter_context(scratch(repository, borrowed))
        commits = Commits(repository.git)
        self._activities = without_printed_commits(self._activities, commits)
        activities = with_snapshots(self._activities, self._snapshots, git)
        heads = None
        if visiting or not self._transcript.agent.records_commit:
            heads = Heads(git, commits, activities)

        past = Reconstruction(
            repository, git, commits, session, origin, activities, heads, is_visitor=visiting
        )
        steps = self._without_other_sessions(list(past.steps()), activities)
        net = _net(git, past.start, steps)
        return Timeline(steps, net, start=past.start, repository=repository, git=git)

    def from_patches(self, limitation: str) -> Timeline:
        activities = with_snapshots(self._activities, self._snapshots, git=None)
        steps = [recorded_step(activity, self._root) for activity in activities]
        steps = self._without_other_sessions(steps, activities)
        return Timeline(steps, combine(_own_diffs(steps)), limitation)

    def _without_other_sessions(
        self, steps: Sequence[Step], activities: Sequence[Activity]
    ) -> list[Step]:
        """Take out of the steps what other sessions did in the same checkout meanwhile."""
        family = [self._session, *self._subagents]
        sources = list(self._sources)
        for subagents in self._index.descendants(self._sources).values():
            sources += subagents
        separated: dict[int | None, Step] = {}
        for checkout in {step.root for step in steps if step.root}:
            neighbours = Neighbours(self._library, checkout, family, sources)
            steps_there = [step for step in steps if step.root == checkout]
            for step in neighbours.separate(steps_there, activities):
                separated[step.number] = step
        return [separated.get(step.number, step) for step in steps]


def patches_only(library: Library, transcript: Transcript, root: str) -> Timeline:
    """Return the recorded patches as a timeline, with paths relative to `root`. It runs no git."""
    session = transcript.session
    index = library.home_of(session)
    subagents = _readable(index, index.descendants([session])[session.id])
    steps = [recorded_step(activity, root) for activity in read_activity(transcript, subagents)]
    return Timeline(steps, net=())


def _readable(index: IndexedHome, sessions: Sequence[Session]) -> list[Transcript]:
    transcripts = []
    for session in sessions:
        with suppress(BrowserError):  # the list says what is wrong with it
            transcripts.append(index.transcript(session))
    return transcripts


def _fork_sources(index: IndexedHome, transcript: Transcript) -> list[Session]:
    """Return the session that this one was forked from, that one's source, and so on."""
    chain = [transcript.session]
    while transcript.turns and transcript.turns[0].inherited:
        source = index.sessions.get(chain[-1].forked_from or "")
        if source is None or source.id in (session.id for session in chain):
            break
        chain.append(source)
    return chain[1:]


def _own_diffs(steps: Iterable[Step]) -> list[FileDiff]:
    """Return the steps' recorded patches, or what is left of a step that others had a part in."""
    diffs: list[FileDiff] = []
    for step in steps:
        diffs += step.files if step.shared else step.recorded
    return diffs


def _misleading(steps: Sequence[Step]) -> set[str]:
    """Return the files for which the trees mislead: ignored ones, and those that others changed."""
    paths = {path for step in steps for path in (*step.shared, *step.ignored)}
    for step in steps:
        if step.exact and not step.turn:
            paths.update(path for file in step.files for path in file.paths)
    return paths


def _diffs_to(paths: set[str], steps: Sequence[Step]) -> list[FileDiff]:
    return [file for step in steps if step.turn for file in step.files if file.path in paths]


def _net(git: Git, start: State, steps: Sequence[Step]) -> list[FileDiff]:
    """Return the whole session's change to the files that its turns touched.

    The person's own work between turns is not the session's.
    """
    end = (steps[-1].after if steps else None) or start
    recorded = combine(_own_diffs(steps))
    touched = _touched(steps)
    misleading = _misleading(steps)
    net = []
    for diff in comparable(with_moves(git, start.tree, end.tree, recorded), start, end):
        if touched.intersection(diff.paths) and diff.path not in misleading:
            net.append(diff)
    net += combine(_diffs_to(misleading, steps))
    net.sort(key=lambda diff: diff.path)
    shown = {diff.path for diff in net}
    for diff in recorded:
        is_outside_trees = is_absolute(diff.path) or not is_comparable(diff, start, end)
        if diff.path not in shown and (is_outside_trees or diff.path in end.rejected):
            net.append(diff)
    return net


def names_of(timeline: Timeline, paths: Iterable[str]) -> set[str]:
    """Return every name that a file had in the session."""
    moves = [diff for step in timeline.steps for diff in step.files if diff.old_path]
    names = set(paths)
    for move in (*moves, *reversed(moves)):
        if names.intersection(move.paths):
            names.update(move.paths)
    return names


def steps_of(timeline: Timeline, turns: Sequence[Turn] | None) -> list[tuple[int, Step]]:
    """Return the steps of some turns or of all, each with its turn's number or the one before."""
    numbers = {turn.number for turn in turns or ()}
    steps = []
    number = 0
    for step in timeline.steps:
        number = step.turn.number if step.turn else number
        if turns is None or number in numbers:
            steps.append((number, step))
    return steps


def changes_json(timeline: Timeline, steps: Sequence[tuple[int, Step]]) -> Json:
    return {
        "turns": [
            {"number": number, "undone": step.turn.undone} | _step_json(step)
            for number, step in steps
            if step.turn
        ],
        "between_turns": [
            {"after_turn": number} | _step_json(step) for number, step in steps if not step.turn
        ],
        "net": [file.as_json() for file in timeline.net],
        "repository": timeline.repository and timeline.repository.root,
        "limitation": timeline.limitation,
    }


def _step_json(step: Step) -> Json:
    return {
        "exact": step.exact,
        "commits": [commit.sha for commit in step.commits],
        "files": [file.as_json() for file in step.files],
        "failed": [file.as_json() for file in step.failed],
        "notes": step.notes,
    }


class DiffSection(Struct, frozen=True):
    file: FileDiff
    turn: int | None = None  # that made the change, or the last of those that did
    remark: str = ""


class DiffView(Struct, frozen=True):
    title: str
    sections: list[DiffSection]


def step_view(step: Step) -> DiffView:
    """Show each file that a step changed, then the patches that failed."""
    applied = [DiffSection(file, step.number) for file in step.files]
    failed = [DiffSection(file, step.number, "failed, so not applied") for file in step.failed]
    return DiffView(f"{step.name} · {step.certainty}", applied + failed)


def file_view(timeline: Timeline, file: FileDiff) -> DiffView:
    """Show each change to a file, under any name that it had."""
    names = names_of(timeline, file.paths)
    sections = []
    for step in timeline.steps:
        for diff in step.files:
            if diff.path in names:
                sections.append(DiffSection(diff, step.number, step.name))
    return DiffView(f"{file.path} through the session", sections)


def session_view(timeline: Timeline) -> DiffView:
    """Show the net change of each file, linked to the last turn that changed it."""
    last = {file.path: (file.origin, step.number) for step in timeline.turns for file in step.files}
    sections = []
    for file in timeline.net:
        origin, turn = last.get(file.path, (None, None))
        sections.append(DiffSection(replace(file, origin=origin), turn))
    added, removed = total_counts(timeline.net)
    files = plural(len(sections), "file")
    return DiffView(f"Net change · {files} · +{added:,} −{removed:,}", sections)
