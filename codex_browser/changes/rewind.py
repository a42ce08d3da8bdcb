"""Going back to a turn, in the code and in the chat, while the originals stay as they are."""

import os
from collections.abc import Sequence
from itertools import chain, count, filterfalse
from typing import NamedTuple

from codex_browser.changes.forks import check_fork, fork_session
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline
from codex_browser.changes.worktree import free_branch, new_worktree
from codex_browser.display import short_id
from codex_browser.errors import BrowserError
from codex_browser.model import Transcript
from codex_browser.sources.codex.launch import Launch, reopen

_EXACT = "Exact, from a checkpoint."
_RECONSTRUCTED = (
    "Reconstructed from patches and commits: uncommitted edits by shell commands, or by you, are "
    "not in it."
)


class Rewound(NamedTuple):
    worktree: str
    branch: str
    fork: str | None  # None when not asked for, and for turn 0, which has no history
    exact: bool
    directory: str  # the session's own directory within the worktree
    missing: tuple[str, ...]


def left_behind(timeline: Timeline, number: int) -> list[Step]:
    last = timeline.steps.index(timeline.turns[number - 1]) if number else -1
    return [step for step in timeline.steps[last + 1 :] if step.files or step.commits]


def suggested_directory(timeline: Timeline, number: int) -> str:
    stem = f"{timeline.repository.root if timeline.repository else 'rewind'}-turn-{number}"
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(filterfalse(os.path.lexists, names))


def certainty(exact: bool, missing: Sequence[str]) -> str:
    how = _EXACT if exact else _RECONSTRUCTED
    return f"{how} Known to differ: {', '.join(missing[:8])}." if missing else how


def opening(transcript: Transcript, made: Rewound, arguments: Sequence[str] = ()) -> Launch:
    """Codex in the worktree: on the fork, or afresh."""
    if not made.fork:
        return Launch(transcript.home, made.directory, arguments)
    fork = transcript.session._replace(id=made.fork)
    return reopen(transcript.home, "resume", fork, made.directory, arguments)


def rewind(
    transcript: Transcript,
    timeline: Timeline,
    number: int,
    directory: str,
    fork: bool = True,
    arguments: Sequence[str] = (),
) -> Rewound:
    """Needs a timeline that is still open. Turn 0 is the state before the session."""
    if number:
        transcript.turn(number)
    if timeline.limitation:
        raise BrowserError(f"The code cannot be rewound. {timeline.limitation}")
    if fork := fork and number > 0:
        check_fork(transcript, number)
    repository, git, session = timeline.repository, timeline.git, transcript.session
    state = timeline.turns[number - 1].after if number else timeline.start
    assert repository and git and state
    worktree = os.path.abspath(os.path.expanduser(directory))
    branch = free_branch(repository, f"rewind-{short_id(session.id)}-turn-{number}")
    with new_worktree(repository, git, state, worktree, branch):
        below = os.path.relpath(os.path.realpath(session.cwd or os.sep), repository.root)
        inside = os.path.normpath(os.path.join(worktree, below))
        inside = inside if not below.startswith("..") and os.path.isdir(inside) else worktree
        forked = fork_session(transcript, number, inside, arguments) if fork else None
    return Rewound(worktree, branch, forked, state.exact, inside, state.missing)
