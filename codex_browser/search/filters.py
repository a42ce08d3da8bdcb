"""The `name:value` filters of a query."""

import os
import re
from collections.abc import Callable, Collection
from typing import Literal

from msgspec import Struct

from codex_browser.base.errors import UsageError
from codex_browser.catalogue.repositories import repositories_named
from codex_browser.model import Session
from codex_browser.model.tags import family_tags, tag_name
from codex_browser.search import periods
from codex_browser.search.corpus import Corpus
from codex_browser.search.tokenizer import KINDS, fold

Test = Callable[[Session], bool]

# A session has one of each, so naming several means any of them.
LABELS = ("repo", "branch", "model", "agent", "home")
_BY_NAME = (*LABELS, "file", "tag")
NAMES = (*_BY_NAME, "in", "after", "before", "on", "size", "is")
STATES = (
    "archived", "live", "fork", "subagent", "scripted", "failed", "failing", "pinned", "imported",
    "kept", "waiting", "working", "exec",
)  # fmt: skip
_SUGGESTIONS: dict[str, Collection[str]] = {
    "in": KINDS,
    "is": STATES,
    "after": ("yesterday", "today", "7d", "30d", *periods.WEEKDAYS),
    "before": ("yesterday", "today", "30d", "90d", *periods.WEEKDAYS),
    "on": ("yesterday", "today", *periods.WEEKDAYS),
    "size": (">10mb", ">100mb", "<1mb"),
}
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_MOST_COMPLETIONS = 20


class Filter(Struct, frozen=True):
    name: str
    value: str
    negated: bool = False

    def __str__(self) -> str:
        return f"{'-' if self.negated else ''}{self.name}:{self.value}"


def check(given: Filter) -> None:
    """Raise UsageError for a value that the filter does not accept."""
    if given.name == "in":
        kinds_in(given.value)
    elif given.name == "on":
        period_in(given.value)
    elif given.name not in _BY_NAME:
        _summary_test(given)


def kinds_in(value: str) -> list[str]:
    return _choices("in", value, KINDS)


def period_in(value: str) -> periods.Period:
    try:
        return periods.period_range(value)
    except ValueError:
        raise UsageError(
            "on: takes a date (2026-03-02, 2026-03), a weekday, today, yesterday, or two of them "
            f"in order (2026-03-02..2026-03-06); not “{value}”."
        ) from None


def passing(given: Filter, corpus: Corpus) -> set[str]:
    """Return the ids of the sessions that a filter keeps."""
    if given.name == "on":
        kept = corpus.owners(corpus.active([period_in(given.value)]))
    elif given.name in _BY_NAME:
        # "shop" means that repository if there is one, and otherwise any with "shop" in its name.
        kept = _named(given, corpus, exact=True) or _named(given, corpus, exact=False)
    else:
        kept = {session.id for session in filter(_summary_test(given), corpus.sessions.values())}
    return corpus.sessions.keys() - kept if given.negated else kept


def best_match(given: Filter, corpus: Corpus) -> Literal["exact", "partial", "none"]:
    """Return how well any session fits the name in a filter. Other values are always exact."""
    if given.name not in _BY_NAME or _named(given, corpus, exact=True):
        return "exact"
    return "partial" if _named(given, corpus, exact=False) else "none"


def _named(given: Filter, corpus: Corpus, exact: bool) -> set[str]:
    """Return the sessions whose file, repository or other label has the filter's name."""
    if given.name == "file":
        pattern = path_pattern(given.value, exact)
        changed = corpus.changed_files.items()
        return {session_id for session_id, paths in changed if pattern.search(fold(paths))}
    if given.name == "tag":
        return _tagged(tag_name(given.value), corpus, exact)
    if given.name == "repo":
        return _in_repositories(given.value, corpus, exact)
    wanted = fold(given.value)

    def fits(label: str) -> bool:
        if given.name == "home" and exact:
            path = os.path.normpath(os.path.expanduser(given.value))
            return path in (label, os.path.basename(label))
        return wanted == fold(label) if exact else wanted in fold(label)

    groups = corpus.by_label(given.name).items()
    return set().union(*(ids for label, ids in groups if fits(label or "")))


def _tagged(name: str, corpus: Corpus, exact: bool) -> set[str]:
    """Return the sessions with a tag, and their subagents."""
    sessions = corpus.sessions
    tagged = set()
    for session in sessions.values():
        tags = family_tags(session, sessions) if session.parent else session.tags
        if tags and any(name == tag if exact else name in tag for tag in tags):
            tagged.add(session.id)
    return tagged


def _in_repositories(name: str, corpus: Corpus, exact: bool) -> set[str]:
    """Return the sessions of repositories with this name or, unless `exact`, with it in theirs."""
    samples = corpus.one_of_each_checkout
    if exact:
        repositories = set(repositories_named(name, samples, fold))
    else:
        repositories = {
            s.repo_id for s in samples if s.repo_id and fold(name) in fold(s.repo or "")
        }
    by_id = corpus.by_label("repo_id")
    return set().union(*(by_id[repo_id] for repo_id in repositories))


def path_pattern(value: str, exact: bool = False) -> re.Pattern[str]:
    """Compile a pattern for folded paths, in which `*` is any text within one part.

    It matches from the start of a part and, if `exact`, to the end of one.
    """
    path = fold(os.path.expanduser(value)).replace("\\", "/").removeprefix("./")
    pieces = [re.escape(piece).replace("/", r"[\\/]") for piece in path.split("*")]
    if exact and not path.endswith("/"):
        pieces[-1] += r"(?![^\\/\n])"
    # Atomic groups: no number of stars can make this backtrack.
    starred = "".join(rf"(?>[^\\/\n]*?{piece})" for piece in pieces[1:])
    boundary = r"(?<![^\\/\n])"
    if path.startswith(("/", ".")) and not exact:  # the end of a path, or an extension
        boundary = ""
    return re.compile(boundary + pieces[0] + starred)


def _summary_test(given: Filter) -> Test:
    """Return the test for a filter that needs only a session's summary."""
    if given.name == "is":
        states = set(_choices("is", given.value, STATES))
        return lambda session: not states.isdisjoint(_states(session))
    if given.name == "size":
        return _size_test(given.value)
    moment = _moment(given)
    if given.name == "after":
        return lambda session: session.updated_at >= moment
    return lambda session: session.updated_at < moment


def _states(session: Session) -> list[str]:
    """Return the values of `is:` that a session has."""
    more = {
        "failing": session.failing,
        "scripted": session.source == "exec",
        "exec": session.source == "exec",
        "waiting": session.waiting,
        "working": session.state == "working",
    }
    return session.states + [state for state, holds in more.items() if holds]


def _choices(name: str, value: str, accepted: Collection[str]) -> list[str]:
    chosen = re.split("[|,]", value.lower())
    if not set(chosen) <= set(accepted):
        raise UsageError(f"{name}: takes {', '.join(accepted)}; not “{value}”.")
    return chosen


def _moment(given: Filter) -> float:
    try:
        return periods.moment(given.value)
    except ValueError:
        raise UsageError(
            f"{given.name}: takes a date (2026-03-02), an age (12h, 7d, 2w, 6mo, 1y), a weekday, "
            f"today or yesterday; not “{given.value}”."
        ) from None


def _size_test(value: str) -> Test:
    pattern = r"(?P<sign>[<>]?)(?P<equal>=?)(?P<number>\d{1,15}(?:\.\d+)?)(?P<unit>[kmgt]?)b?"
    match = re.fullmatch(pattern, value.lower())
    if not match or (match["equal"] and not match["sign"]):
        raise UsageError(f"size: takes > or < and a size, as in >10mb or <500kb; not “{value}”.")
    limit = float(match["number"]) * _BYTES[match["unit"]]
    tests: dict[str, Test] = {
        "<": lambda session: session.bytes < limit,
        "<=": lambda session: session.bytes <= limit,
        ">": lambda session: session.bytes > limit,
        ">=": lambda session: session.bytes >= limit,
    }
    return tests[match["sign"] + match["equal"] or ">="]


def _changed_file_names(corpus: Corpus) -> list[str]:
    names = set()
    for paths in corpus.changed_files.values():
        for path in paths.split("\n"):
            names.add(re.split(r"[\\/]", path)[-1])
    return sorted(names)


def completions(text: str, open_corpus: Callable[[], Corpus]) -> list[str]:
    """Return what the last word of a query could become: a filter's name, or a whole filter."""
    word = text.rpartition(" ")[2]
    sign = "-" if word.startswith("-") else ""
    name, colon, begun = word.removeprefix("-").partition(":")
    if not colon:
        return [f"{sign}{choice}:" for choice in NAMES if len(name) > 1 and choice.startswith(name)]
    values: Collection[str] = _SUGGESTIONS.get(name, ())
    if name == "file":
        values = _changed_file_names(open_corpus())
    elif name == "tag":
        values = sorted(
            {tag for session in open_corpus().sessions.values() for tag in session.tags}
        )
    elif name in LABELS:
        field = "repo_label" if name == "repo" else name
        values = [label for label in open_corpus().by_label(field) if label]
    fitting = [value for value in values if value.lower().startswith(begun.lower().strip('"'))]
    quoted = [f'"{value}"' if " " in value else value for value in fitting[:_MOST_COMPLETIONS]]
    return [f"{sign}{name}:{value}" for value in quoted]
