"""A session's changes, turn by turn, as well as they can be known."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from codex_browser.catalogue.homes import IndexedHome
from codex_browser.changes.activity import read_activity
from codex_browser.changes.agent_snapshots import with_snapshots
from codex_browser.changes.commits import Commits
from codex_browser.changes.diffs import FileDiff, combine, git_patch, recorded_patch, with_moves
from codex_browser.changes.git import Git, GitError, Repository, open_repository, scratch
from codex_browser.changes.heads import Heads
from codex_browser.changes.reconstruction import Reconstruction, recorded_step
from codex_browser.changes.steps import State, Step, comparable
from codex_browser.errors import BrowserError
from codex_browser.model import Session, Transcript
from codex_browser.paths import is_absolute, pure_path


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
            return recorded_patch([diff for step in steps for diff in step.recorded], reverse)
        trees = (after.tree, before.tree) if reverse else (before.tree, after.tree)
        stored = (path for path in _touched(steps) if not (before.skips(path) or after.skips(path)))
        return git_patch(self.git, *trees, stored)


def _touched(steps: Sequence[Step]) -> set[str]:
    return {path for step in steps if step.turn for file in step.files for path in file.paths}


@contextmanager
def open_timeline(
    home: IndexedHome, transcript: Transcript, directory: str | None = None
) -> Iterator[Timeline]:
    """`directory` is where the repository is now, if it was moved."""
    session, subagents = transcript.session, []
    for child in home.descendants([session])[session.id]:
        with suppress(BrowserError):  # the list says what is wrong with it
            subagents.append(home.transcript(child))
    activities = read_activity(transcript, subagents)
    snapshots = home.source.snapshots()
    with ExitStack() as stack:
        root = session.cwd
        try:
            if not (directory := directory or session.cwd):
                raise GitError("No directory is recorded for this session.")
            repository = open_repository(os.path.expanduser(directory))
            root = (
                repository.root if pure_path(root or "").is_relative_to(repository.root) else root
            )
            borrowed = snapshots.object_folders(session) if snapshots else ()
            git = stack.enter_context(scratch(repository, borrowed))
            commits, origin = Commits(repository.git), _origin(home, transcript)
            known = with_snapshots(activities, snapshots, git)
            heads = None if transcript.agent.records_commit else Heads(git, commits, known)
            past = Reconstruction(repository, git, commits, session, origin, known, heads)
            steps = list(past.steps())
            timeline = Timeline(
                steps, _net(git, past.start, steps), None, past.start, repository, git
            )
        except GitError as error:
            known = with_snapshots(activities, snapshots, None)
            steps = [recorded_step(activity, root) for activity in known]
            net = combine(diff for step in steps for diff in step.recorded)
            timeline = Timeline(steps, net, str(error))
        yield timeline


def _origin(home: IndexedHome, transcript: Transcript) -> Session:
    chain = [transcript.session]
    while transcript.turns and transcript.turns[0].inherited:
        source = home.sessions.get(chain[-1].forked_from or "")
        if source is None or source.id in (session.id for session in chain):
            break
        chain.append(source)
    return chain[-1]


def _net(git: Git, start: State, steps: Sequence[Step]) -> list[FileDiff]:
    """Only files that a turn touched: the person's own work between turns is not the session's."""
    touched, end = _touched(steps), (steps[-1].after if steps else None) or start
    recorded = combine(diff for step in steps for diff in step.recorded)
    found = comparable(with_moves(git, start.tree, end.tree, recorded), start, end)
    net = [diff for diff in found if touched.intersection(diff.paths)]
    shown = {diff.path for diff in net}
    unplaced = (
        diff
        for diff in recorded
        if diff.path in end.misfits or is_absolute(diff.path) or not comparable([diff], start, end)
    )
    return net + [diff for diff in unplaced if diff.path not in shown]
