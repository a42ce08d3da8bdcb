"""Going back to a turn, in the code and in the chat, while the originals stay as they are."""

import os
from collections.abc import Callable, Sequence

from msgspec import Struct

from codex_browser.base.display import first_few, one_line, short_id
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import full_path
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline
from codex_browser.changes.worktrees import (
    free_branch,
    new_worktree,
    same_place_in,
    unfinished_branch,
)
from codex_browser.model import Session, ToolCall
from codex_browser.model.checks import is_check
from codex_browser.model.shell import may_edit

_EXACT = "Exact, from a checkpoint."
_RECONSTRUCTED = (
    "Reconstructed from patches and commits: uncommitted edits by shell commands, or by you, are "
    "not in it."
)
_LISTED_COMMANDS = 5


class Rewound(Struct, frozen=True):
    worktree: str
    branch: str
    fork: str | None  # None when not asked for, and for turn 0, which has no history
    exact: bool
    directory: str  # the session's own directory within the worktree
    missing: Sequence[str]  # files that are known not to be as they were
    left_behind: Sequence[str]  # files that changed later
    unseen_commands: Sequence[tuple[int, str]]  # whose edits it may lack, each after its turn


def left_behind(timeline: Timeline, number: int) -> list[Step]:
    """Return the steps after a turn that changed or committed something."""
    last = timeline.steps.index(timeline.turns[number - 1]) if number else -1
    return [step for step in timeline.steps[last + 1 :] if step.files or step.commits]


def unseen_commands(timeline: Timeline, number: int) -> list[tuple[int, str]]:
    """Return the commands since the last snapshot, up to a turn, that may have edited a file.

    The latest come first, but tests and builds, which seldom do, come last.
    """
    commands: list[tuple[int, str]] = []
    for step in reversed(timeline.turns[:number]):
        texts = (command.text for command in reversed(step.unseen_commands))
        commands += [(step.number or 0, text) for text in texts if may_edit(text)]
        if step.exact or (step.before and step.before.exact):
            break
    return sorted(commands, key=lambda pair: is_check(ToolCall("command", pair[1], "ok")))


def unseen_lines(commands: Sequence[tuple[int, str]]) -> list[str]:
    """Return a warning that lists the commands. One that ran several times is named once."""
    turns = {text: turn for turn, text in reversed(commands)}
    texts = dict.fromkeys(text for _, text in commands)
    lines = [f"  turn {turns[text]}: {one_line(text, 56)}" for text in texts]
    lines = first_few(lines, _LISTED_COMMANDS)
    return ["Uncommitted edits by these commands may be missing:", *lines] if lines else []


def suggested_directory(timeline: Timeline, number: int) -> str:
    stem = f"{timeline.repository.root if timeline.repository else 'rewind'}-turn-{number}"
    name = stem
    attempt = 1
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
    fork: Callable[[str], str | None] | None = None,
) -> Rewound:
    """Make a worktree as the code was after a turn, or with turn 0 before the session.

    The timeline must still be open. `fork` takes the session's directory within the worktree. If
    it fails, no worktree is left.
    """
    repository = timeline.repository
    git = timeline.git
    state = timeline.turns[number - 1].after if number else timeline.start
    if not (repository and git and state):
        raise BrowserError(f"The code cannot be rewound. {timeline.limitation}")
    worktree = full_path(directory)
    name = f"rewind-{short_id(session.id)}-turn-{number}"
    branch = unfinished_branch(repository, worktree) or free_branch(repository, name)
    with new_worktree(repository, git, state, worktree, branch):
        inside = same_place_in(worktree, session.cwd or os.sep, repository)
        forked = fork(inside) if fork else None
    later = {file.path for step in left_behind(timeline, number) for file in step.files}
    return Rewound(
        worktree=worktree,
        branch=branch,
        fork=forked,
        exact=state.exact,
        directory=inside,
        missing=state.missing,
        left_behind=sorted(later),
        unseen_commands=unseen_commands(timeline, number),
    )
