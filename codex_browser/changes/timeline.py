"""A session's changes, turn by turn, as well as they can be known."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.paths import is_absolute
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.library import Library
from codex_browser.changes.activity import Activity, read_activity
from codex_browser.changes.checkouts import is_visitor, is_within, nested_checkout
from codex_browser.changes.commits import Commits, Heads, without_quoted_commits
from codex_browser.changes.concurrent_sessions import Neighbours
from codex_browser.changes.diffs import FileDiff, combine, git_patch, recorded_patch, with_moves
from codex_browser.changes.git import Git, GitError, Repository, open_repository, scratch
from codex_browser.changes.reconstruction import Reconstruction, recorded_step
from codex_browser.changes.steps import State, Step, comparable, total_counts
from codex_browser.changes.turn_snapshots import with_snapshots
from codex_browser.model import Session, Transcript, Turn


class Timeline(NamedTuple):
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
        """Turns `first` to `last`, for `git apply`."""
        steps = self.turns[first - 1 : last]
        before, after = steps[0].before, steps[-1].after
        if not (self.git and before and after):
            return recorded_patch([diff for step in steps for diff in _own_diffs(step)], reverse)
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
    """`directory` is where the repository is now, if it was moved."""
    session = transcript.session
    home = library.home_of(session)
    children = home.descendants([session])[session.id]
    activities = read_activity(transcript, _readable(home, children))
    snapshots = home.source.snapshots()
    sources = _fork_sources(home, transcript)
    origin = sources[-1] if sources else session

    def own_work(steps: list[Step], known: Sequence[Activity]) -> list[Step]:
        relatives = [each for family in home.descendants(sources).values() for each in family]
        own: dict[int | None, Step] = {}
        for checkout in {step.root for step in steps if step.root}:
            neighbours = Neighbours(library, checkout, [session, *children], [*sources, *relatives])
            there = [step for step in steps if step.root == checkout]
            own.update({step.number: step for step in neighbours.separate(there, known)})
        return [own.get(step.number, step) for step in steps]

    with ExitStack() as stack:
        root = session.recorded_cwd
        try:
            if not (directory := directory or session.cwd):
                raise GitError("No directory is recorded for this session.")
            repository = open_repository(os.path.expanduser(directory))
            changes = (edit.change for activity in activities for edit in activity.edits)
            visiting = is_visitor(session.cwd, repository.root, changes)
            if visiting:  # its commit and its branch are not this repository's
                root = repository.root
                session = session._replace(commit=None, branch=None)
                origin = origin._replace(commit=None, branch=None)
            elif root and is_within(root, repository.root):
                root = nested_checkout(root, repository.root) or repository.root
            borrowed = snapshots.object_folders(session) if snapshots else ()
            git = stack.enter_context(scratch(repository, borrowed))
            commits = Commits(repository.git)
            activities = without_quoted_commits(activities, commits)
            known = with_snapshots(activities, snapshots, git)
            heads = None
            if visiting or not transcript.agent.records_commit:
                heads = Heads(git, commits, known)
            past = Reconstruction(repository, git, commits, session, origin, known, heads, visiting)
            steps = own_work(list(past.steps()), known)
            timeline = Timeline(
                steps, _net(git, past.start, steps), None, past.start, repository, git
            )
        except GitError as error:
            known = with_snapshots(activities, snapshots, None)
            steps = own_work([recorded_step(activity, root) for activity in known], known)
            net = combine(diff for step in steps for diff in _own_diffs(step))
            timeline = Timeline(steps, net, str(error))
        yield timeline


def patches_only(library: Library, transcript: Transcript, root: str) -> Timeline:
    """Return the recorded patches as a timeline, with paths relative to `root`. It runs no git."""
    session = transcript.session
    home = library.home_of(session)
    subagents = _readable(home, home.descendants([session])[session.id])
    steps = [recorded_step(activity, root) for activity in read_activity(transcript, subagents)]
    return Timeline(steps, net=())


def _readable(home: IndexedHome, sessions: Sequence[Session]) -> list[Transcript]:
    transcripts = []
    for session in sessions:
        with suppress(BrowserError):  # the list says what is wrong with it
            transcripts.append(home.transcript(session))
    return transcripts


def _fork_sources(home: IndexedHome, transcript: Transcript) -> list[Session]:
    """Return the session that this one was forked from, that one's source, and so on."""
    chain = [transcript.session]
    while transcript.turns and transcript.turns[0].inherited:
        source = home.sessions.get(chain[-1].forked_from or "")
        if source is None or source.id in (session.id for session in chain):
            break
        chain.append(source)
    return chain[1:]


def _own_diffs(step: Step) -> Sequence[FileDiff]:
    return step.files if step.shared else step.recorded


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
    """Only files that a turn touched: the person's own work between turns is not the session's."""
    touched, end = _touched(steps), (steps[-1].after if steps else None) or start
    recorded = combine(diff for step in steps for diff in _own_diffs(step))
    found = comparable(with_moves(git, start.tree, end.tree, recorded), start, end)
    misleading = _misleading(steps)
    net = [
        diff for diff in found if touched.intersection(diff.paths) and diff.path not in misleading
    ]
    net += combine(_diffs_to(misleading, steps))
    net.sort(key=lambda diff: diff.path)
    shown = {diff.path for diff in net}
    unplaced = (
        diff
        for diff in recorded
        if diff.path in end.rejected or is_absolute(diff.path) or not comparable([diff], start, end)
    )
    return net + [diff for diff in unplaced if diff.path not in shown]


class Section(NamedTuple):
    file: FileDiff
    turn: int | None = None  # that made the change, or the last of those that did
    remark: str = ""


class DiffView(NamedTuple):
    title: str
    sections: list[Section]


def of_step(step: Step) -> DiffView:
    applied = [Section(file, step.number) for file in step.files]
    failed = [Section(file, step.number, "failed, so not applied") for file in step.failed]
    return DiffView(f"{step.name} · {step.certainty}", applied + failed)


def names_of(timeline: Timeline, paths: Iterable[str]) -> set[str]:
    """Every name that a file had in the session."""
    moves = [each for step in timeline.steps for each in step.files if each.old_path]
    names = set(paths)
    for move in (*moves, *reversed(moves)):
        if names.intersection(move.paths):
            names.update(move.paths)
    return names


def of_file(timeline: Timeline, file: FileDiff) -> DiffView:
    names = names_of(timeline, file.paths)
    sections = [
        Section(each, step.number, step.name)
        for step in timeline.steps
        for each in step.files
        if each.path in names
    ]
    return DiffView(f"{file.path} through the session", sections)


def of_session(timeline: Timeline) -> DiffView:
    last = {file.path: (file.origin, step.number) for step in timeline.turns for file in step.files}
    sections = []
    for file in timeline.net:
        origin, turn = last.get(file.path, (None, None))
        sections.append(Section(replace(file, origin=origin), turn))
    added, removed = total_counts(timeline.net)
    files = plural(len(sections), "file")
    return DiffView(f"Net change · {files} · +{added:,} −{removed:,}", sections)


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
