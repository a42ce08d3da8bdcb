"""The `name:value` filters of a query."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import filterfalse
from typing import Literal, NamedTuple

from codex_browser.errors import UsageError
from codex_browser.index.words import KINDS, fold
from codex_browser.model import Session

Test = Callable[[Session], bool]
Changed = Callable[[], Mapping[str, str]]  # gives each session's changed paths, one to a line

_LABELS = ("repo", "branch", "model")
NAMES = (*_LABELS, "file", "in", "after", "before", "size", "is")
STATES = ("archived", "live", "fork", "subagent", "failed", "pinned", "imported")
_SUGGESTIONS: dict[str, Collection[str]] = {
    "in": KINDS,
    "is": STATES,
    "after": ("yesterday", "today", "7d", "30d"),
    "before": ("yesterday", "today", "30d", "90d"),
    "size": (">10mb", ">100mb", "<1mb"),
}
_SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400, "mo": 30 * 86_400, "y": 365 * 86_400}
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


class Filter(NamedTuple):
    name: str
    value: str
    negated: bool = False

    def __str__(self) -> str:
        return f"{'-' if self.negated else ''}{self.name}:{self.value}"


def check(given: Filter) -> None:
    """Raises UsageError for a value that the filter does not accept."""
    if given.name == "in":
        kinds_in(given.value)
    else:
        _test_of(given, (), dict)


def kinds_in(value: str) -> list[str]:
    return _choices("in", value, KINDS)


def _choices(name: str, value: str, accepted: Collection[str]) -> list[str]:
    chosen = re.split("[|,]", value.lower())
    if not set(chosen) <= set(accepted):
        raise UsageError(f"{name}: takes {', '.join(accepted)}; not “{value}”.")
    return chosen


def apply(
    given: Sequence[Filter],
    sessions: list[Session],
    everything: Collection[Session],
    changed: Changed,
) -> list[Session]:
    """A session has one repository, branch and model, so naming several means any of them."""
    alternatives = defaultdict(list)
    for number, each in enumerate(given):
        test = _test_of(each, everything, changed)
        if each.negated:
            sessions = list(filterfalse(test, sessions))
        else:
            alternatives[each.name if each.name in _LABELS else number].append(test)
    for tests in alternatives.values():
        passed = {session.id for test in tests for session in filter(test, sessions)}
        sessions = [session for session in sessions if session.id in passed]
    return sessions


def _test_of(given: Filter, sessions: Collection[Session], changed: Changed) -> Test:
    name, value = given.name, given.value
    if name == "is":
        states = set(_choices(name, value, STATES))
        return lambda session: not states.isdisjoint(session.states)
    if name in ("after", "before"):
        moment = _moment(name, value)
        return lambda session: (session.updated_at >= moment) == (name == "after")
    if name == "size":
        return _size_test(value)
    # "shop" means that repository if there is one, and otherwise any with "shop" in its name.
    exact = _name_test(given, changed, exact=True)
    return exact if any(map(exact, sessions)) else _name_test(given, changed, exact=False)


def best_match(
    given: Filter, sessions: Collection[Session], changed: Changed
) -> Literal["exact", "partial", "none"]:
    """How well any session fits the name in a filter. Other values cannot be misspelt."""
    if given.name not in (*_LABELS, "file"):
        return "exact"
    if any(map(_name_test(given, changed, exact=True), sessions)):
        return "exact"
    return "partial" if any(map(_name_test(given, changed, exact=False), sessions)) else "none"


def _name_test(given: Filter, changed: Changed, exact: bool) -> Test:
    if given.name == "file":
        pattern, paths = path_pattern(given.value, exact), changed()
        return lambda session: session.id in paths and bool(pattern.search(fold(paths[session.id])))
    wanted = fold(given.value)

    @cache
    def fits(label: str) -> bool:
        return wanted == fold(label) if exact else wanted in fold(label)

    return lambda session: fits(getattr(session, given.name) or "")


def path_pattern(value: str, exact: bool = False) -> re.Pattern[str]:
    """Matches folded paths from the start of a part and, if `exact`, to the end of one.

    `*` is any text in a part.
    """
    path = fold(os.path.expanduser(value)).replace("\\", "/").removeprefix("./")
    pieces = [re.escape(piece).replace("/", r"[\\/]") for piece in path.split("*")]
    if exact and not path.endswith("/"):
        pieces[-1] += r"(?![^\\/\n])"
    # Atomic groups: no number of stars can make this backtrack.
    starred = "".join(rf"(?>[^\\/\n]*?{piece})" for piece in pieces[1:])
    boundary = "" if path.startswith(("/", ".")) else r"(?<![^\\/\n])"
    return re.compile(boundary + pieces[0] + starred)


def _moment(name: str, value: str) -> float:
    value = value.lower()
    if span := re.fullmatch(r"(\d{1,6})(h|d|w|mo|y)", value):
        return time.time() - int(span[1]) * _SECONDS[span[2]]
    try:
        if value in ("today", "yesterday"):
            midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
            return (midnight - timedelta(days=value == "yesterday")).timestamp()
        padding = {4: "-01-01", 7: "-01"}.get(len(value), "")
        return datetime.fromisoformat(value.upper() + padding).timestamp()
    except (ValueError, OverflowError, OSError):
        raise UsageError(
            f"{name}: takes a date (2026-03-02), an age (12h, 7d, 2w, 6mo, 1y), today or "
            f"yesterday; not “{value}”."
        ) from None


def _size_test(value: str) -> Test:
    found = re.fullmatch(r"([<>]?)(=?)(\d{1,15}(?:\.\d+)?)([kmgt]?)b?", value.lower())
    if not found or (found[2] and not found[1]):
        raise UsageError(f"size: takes > or < and a size, as in >10mb or <500kb; not “{value}”.")
    limit, sign = float(found[3]) * _BYTES[found[4]], -1 if found[1] == "<" else 1
    inclusive = bool(found[2] or not found[1])
    return lambda session: (
        inclusive if session.bytes == limit else sign * session.bytes > sign * limit
    )


def completions(text: str, sessions: Collection[Session], changed: Changed) -> list[str]:
    """What the last word of a query could become: a filter's name, or a whole filter."""
    word = text.rpartition(" ")[2]
    sign = "-" * word.startswith("-")
    name, colon, begun = word.removeprefix("-").partition(":")
    if not colon:
        return [f"{sign}{each}:" for each in NAMES if len(name) > 1 and each.startswith(name)]
    values: Collection[str] = _SUGGESTIONS.get(name, ())
    if name == "file":
        paths = (path for paths in changed().values() for path in paths.split("\n"))
        values = sorted({re.split(r"[\\/]", path)[-1] for path in paths})
    elif name in _LABELS:
        recent = sorted(sessions, key=lambda session: -session.updated_at)
        values = dict.fromkeys(filter(None, (getattr(session, name) for session in recent)))
    fitting = [value for value in values if value.lower().startswith(begun.lower().strip('"'))]
    return [f'{sign}{name}:"{v}"' if " " in v else f"{sign}{name}:{v}" for v in fitting[:20]]
