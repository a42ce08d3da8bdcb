"""Turns added up, in all and by group, and how those figures are worded.

The groups are periods, repositories, models, agents, tags or sessions.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property

from msgspec import Struct

from codex_browser.base import display
from codex_browser.catalogue.turn_stats import TurnStats
from codex_browser.model import Cost, Session, Usage, total_cost
from codex_browser.model.wording import price

PERIODS = ("day", "week", "month")
GROUPINGS = (*PERIODS, "repo", "model", "agent", "tag")
NO_TAG = "(no tag)"
_SHORT_SHA = 7  # git abbreviates further in a small clone than in a large one
COLUMNS = ("sessions", "turns", "commits", "lines", "tokens", "cached", "cost")


class Work(Struct, frozen=True):
    """What one session did with one model in one day, or in a part of that day."""

    session: Session
    stats: TurnStats
    day: date  # in local time


class Figures(Struct, frozen=True, dict=True):
    label: str
    work: Sequence[Work]

    @cached_property
    def sessions(self) -> int:
        return len({work.session.id for work in self.work})

    @cached_property
    def turns(self) -> int:
        # A turn with several models has a row for each.
        counts = {(work.session.id, work.stats.turn): work.stats.turns for work in self.work}
        return sum(counts.values())

    @cached_property
    def commits(self) -> list[str]:
        shas = (sha[:_SHORT_SHA] for work in self.work for sha in work.stats.commits.split())
        return list(dict.fromkeys(shas))

    @cached_property
    def added(self) -> int:
        return sum(work.stats.added for work in self.work)

    @cached_property
    def removed(self) -> int:
        return sum(work.stats.removed for work in self.work)

    @cached_property
    def usage(self) -> Usage:
        return Usage(
            input=sum(work.stats.input for work in self.work),
            cached=sum(work.stats.cached for work in self.work),
            output=sum(work.stats.output for work in self.work),
        )

    @cached_property
    def cost(self) -> Cost:
        return total_cost(work.stats.cost for work in self.work)

    @property
    def tokens(self) -> int:
        return self.usage.input + self.usage.output

    @property
    def cache_share(self) -> float | None:
        """Of the input."""
        return self.usage.cached / self.usage.input if self.usage.input else None


def monday_of(day: date) -> date:
    return day - timedelta(days=day.weekday())


_LABELS: dict[str, Callable[[Work], str]] = {
    "day": lambda work: work.day.isoformat(),
    "week": lambda work: monday_of(work.day).isoformat(),
    "month": lambda work: work.day.isoformat()[:7],
    "repo": lambda work: work.session.repo_label or "(no repository)",
    "model": lambda work: work.stats.model or "(unknown model)",
    "agent": lambda work: work.session.agent,
    "session": lambda work: work.session.id,
}
MEASURES: dict[str, Callable[[Figures], float]] = {
    "turns": lambda figures: figures.turns,
    "cost": lambda figures: figures.cost.dollars or 0,
    "tokens": lambda figures: figures.tokens,
    "lines": lambda figures: figures.added + figures.removed,
    "commits": lambda figures: len(figures.commits),
}


def grouped(work: Iterable[Work], by: str, measure: str = "cost") -> list[Figures]:
    """Group work: periods oldest first, and anything else largest first.

    Work counts for each of its tags.
    """
    groups = defaultdict(list)
    for part in work:
        labels = (part.session.tags or [NO_TAG]) if by == "tag" else [_LABELS[by](part)]
        for label in labels:
            groups[label].append(part)
    rows = [Figures(label, groups[label]) for label in sorted(groups)]
    if by not in PERIODS:
        rows.sort(key=lambda row: (-MEASURES[measure](row), -row.turns))
    return rows


Fork = tuple[Session, Sequence[TurnStats]]  # with the rows of the turns that it inherited
Key = tuple[object, ...]


def adopted_turns(
    forks: Iterable[Fork], counted: Iterable[TurnStats]
) -> dict[str, list[TurnStats]]:
    """Return the inherited turns that count for each of these forks, whose sources are gone.

    Such a turn counts in one fork, unless it is among those `counted` already.
    """
    adopted = {}
    seen = _all_keys(counted)
    for session, rows in sorted(forks, key=_fullest_first):
        known_turns = {row.turn for row in rows if not seen.isdisjoint(_keys(row))}
        adopted[session.id] = [row for row in rows if row.turn not in known_turns]
        seen |= _all_keys(adopted[session.id])
    return adopted


def _fullest_first(fork: Fork) -> tuple[int, float, str]:
    """Order forks so that one which was made in the middle of a turn does not stand for it."""
    session, rows = fork
    tokens = sum(row.input + row.output for row in rows)
    return -tokens, session.created_at, session.id


def _keys(row: TurnStats) -> Iterator[Key]:
    """Yield what a copy of the turn may share with it. Agents give a copy a new id or time."""
    yield "time", row.prompt_checksum, row.time
    if row.id_checksum:
        yield "id", row.prompt_checksum, row.id_checksum
    else:
        yield "place", row.prompt_checksum, row.turn, row.input, row.output


def _all_keys(rows: Iterable[TurnStats]) -> set[Key]:
    return {key for row in rows for key in _keys(row)}


def table_cells(figures: Figures) -> dict[str, str]:
    """Return a row's cells by column. A missing figure is empty, so that the rest stand out."""
    share = figures.cache_share
    return {
        "sessions": f"{figures.sessions:,}",
        "turns": f"{figures.turns:,}",
        "commits": f"{len(figures.commits):,}" if figures.commits else "",
        "lines": line_counts(figures),
        "tokens": display.tokens(figures.tokens) if figures.tokens else "",
        "cached": "" if share is None else f"{share:.0%}",
        "cost": price(figures.cost),
    }


def line_counts(figures: Figures) -> str:
    if not (figures.added or figures.removed):
        return ""
    return f"+{display.tokens(figures.added)} −{display.tokens(figures.removed)}"


def work_done(figures: Figures) -> list[str]:
    parts = [display.plural(figures.sessions, "session"), display.plural(figures.turns, "turn")]
    if figures.commits:
        parts.append(display.plural(len(figures.commits), "commit"))
    if changed := line_counts(figures):
        parts.append(f"{changed} lines")
    return parts


def cost_caveats(figures: Figures) -> list[str]:
    """Explain the marks beside a cost."""
    said = ["~ estimated at API prices"] if figures.cost.estimated else []
    if unpriced := figures.cost.unpriced_tokens:
        mark = "" if figures.cost.dollars is None else "+ "
        said.append(f"{mark}{display.tokens(unpriced)} tokens have no price")
    return said


def group_title(label: str, by: str) -> str:
    if by == "month":
        return f"{date.fromisoformat(f'{label}-01'):%B %Y}"
    if by == "week":
        last = date.fromisoformat(label) + timedelta(days=6)
        return f"{label} to {last:%m-%d}"
    if by == "day":
        return f"{label} {date.fromisoformat(label):%a}"
    return display.one_line(label)
