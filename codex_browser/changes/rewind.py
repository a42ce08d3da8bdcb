"""Going back to a turn, in the code and in the chat, while the originals stay as they are."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline
from codex_browser.changes.worktree import free_branch, new_worktree
from codex_browser.display import short_id
from codex_browser.errors import BrowserError
from codex_browser.model import Session

_EXACT = "Exact, from a checkpoint."
_RECONSTRUCTED = (
    "Reconstructed from patches and commits: uncommitted edits by shell commands, or by you, are "
    "not in it."
)


@dataclass(frozen=True)
class Rewound:
    worktree: str
    branch: str
    fork: str | None  # None when not asked for, and for turn 0, which has no history
    exact: bool
    directory: str  # the session's own directory within the worktree
    missing: Sequence[str]  # files that are known not to be as they were
    left_behind: Sequence[str]  # files that changed later


def left_behind(timeline: Timeline, number: int) -> list[Step]:
    last = timeline.steps.index(timeline.turns[number - 1]) if number else -1
    return [step for step in timeline.steps[last + 1 :] if step.files or step.commits]


def suggested_directory(timeline: Timeline, number: int) -> str:
    stem = f"{timeline.repository.root if timeline.repository else 'rewind'}-turn-{number}"
    name, attempt = stem, 1
    while os.path.lexists(name):
        attempt += 1
        name = f"{stem}-{attempt}"
    return name


def certainty(exact: bool, missing: Sequence[str]) -> str:
    how = _EXACT if exact else _RECONSTRUCTED
    return f"{how} Known to differ: {', '.join(missing[:8])}." if missing else how


def rewind(
    session: Session,
    timeline: Timeline,
    number: int,
    directory: str,
    fork: Callable[[str], str] | None = None,
) -> Rewound:
    """Needs a timeline that is still open. Turn 0 is the state before the session.

    `fork` takes the session's directory within the worktree. If it fails, no worktree is left.
    """
    repository, git = timeline.repository, timeline.git
    state = timeline.turns[number - 1].after if number else timeline.start
    if not (repository and git and state):
        raise BrowserError(f"The code cannot be rewound. {timeline.limitation}")
    worktree = os.path.abspath(os.path.expanduser(directory))
    branch = free_branch(repository, f"rewind-{short_id(session.id)}-turn-{number}")
    with new_worktree(repository, git, state, worktree, branch):
        below = os.path.relpath(os.path.realpath(session.cwd or os.sep), repository.root)
        inside = os.path.normpath(os.path.join(worktree, below))
        if below.startswith("..") or not os.path.isdir(inside):
            inside = worktree
        forked = fork(inside) if fork else None
    later = sorted({file.path for step in left_behind(timeline, number) for file in step.files})
    return Rewound(worktree, branch, forked, state.exact, inside, state.missing, later)
