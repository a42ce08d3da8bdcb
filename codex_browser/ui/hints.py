"""What the main screen's key bar offers. The most useful come first, as the rest may not fit."""

from collections.abc import Collection, Sequence

from codex_browser.model import Session
from codex_browser.ui import keys
from codex_browser.ui.keymap import Hint


def _named(*actions: keys.Action) -> list[Hint]:
    return [(action, action.name) for action in actions]


SEARCHING = [(keys.OPEN, "to the list"), (keys.BACK, "clear"), (keys.SWITCH, "complete a filter")]
MARKED = [
    *_named(keys.MARK),
    (keys.MARK_ALL, "all"),
    *_named(keys.ARCHIVE, keys.DELETE, keys.PIN),
    (keys.BACK, "unmark"),
]
ON_JOB = [(keys.OPEN, "open the job"), *_named(keys.SEARCH, keys.QUIT)]
EMPTY = [*_named(keys.SEARCH), (keys.BACK, "clear"), *_named(keys.TRASH, keys.QUIT)]
_NEXT_HIT = [(keys.NEXT_HIT, "next hit")]
_ON_SESSION = (
    keys.RESUME, keys.AGENT, keys.FORK, keys.REWIND, keys.HANDOFF, keys.ARCHIVE, keys.DELETE,
    keys.EXPORT, keys.OVERVIEW, keys.CHANGES, keys.STATS, keys.DISK, keys.SORT, keys.QUIT,
)  # fmt: skip


def reading(of_pane: Sequence[Hint], has_hits: bool) -> list[Hint]:
    return [
        *_named(keys.BACK),
        *(_NEXT_HIT if has_hits else ()),
        *of_pane,
        (keys.NEXT_TURN, "next turn"),
        (keys.PREVIOUS_TURN, "prev"),
        *_named(keys.RESUME, keys.ZOOM),
    ]


def on_session(
    session: Session, available: Collection[keys.Action], has_hits: bool, wants_hook: bool
) -> list[Hint]:
    offered = _named(*(action for action in _ON_SESSION if action in available))
    if session.live:
        offered[0] = keys.RESUME, "go to it"
    if wants_hook:
        offered.insert(1, (keys.STATE_HOOK, "install hook"))
    return [*_named(keys.SEARCH), (keys.OPEN, "read"), *(_NEXT_HIT if has_hits else ()), *offered]
