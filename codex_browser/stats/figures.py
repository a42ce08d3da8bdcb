"""Ledgers added up: in all, and by period, repository, model, agent or session."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from codex_browser.catalogue.turn_stats import LedgerLine
from codex_browser.model import Cost, Session, Usage, total_cost

PERIODS = ("day", "week", "month")
GROUPINGS = (*PERIODS, "repo", "model", "agent")
_SHORT_SHA = 7  # git abbreviates further in a small clone than in a large one


class Work(NamedTuple):
    session: Session
    line: LedgerLine
    day: date  # in local time


class Figures(Struct, frozen=True, dict=True):
    label: str
    work: Sequence[Work]

    @cached_property
    def sessions(self) -> int:
        return len({each.session.id for each in self.work})

    @cached_property
    def turns(self) -> int:
        return len({(each.session.id, each.line.turn) for each in self.work})

    @cached_property
    def commits(self) -> list[str]:
        shas = (sha[:_SHORT_SHA] for each in self.work for sha in each.line.commits)
        return list(dict.fromkeys(shas))

    @cached_property
    def added(self) -> int:
        return sum(each.line.added for each in self.work)

    @cached_property
    def removed(self) -> int:
        return sum(each.line.removed for each in self.work)

    @cached_property
    def usage(self) -> Usage:
        return Usage(
            input=sum(each.line.input for each in self.work),
            cached=sum(each.line.cached for each in self.work),
            output=sum(each.line.output for each in self.work),
        )

    @cached_property
    def cost(self) -> Cost:
        return total_cost(each.line.cost for each in self.work)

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
    "model": lambda work: work.line.model or "(unknown model)",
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
    """Periods come oldest first, and anything else largest first."""
    groups, label_of = defaultdict(list), _LABELS[by]
    for each in work:
        groups[label_of(each)].append(each)
    rows = [Figures(label, groups[label]) for label in sorted(groups)]
    if by not in PERIODS:
        rows.sort(key=lambda row: (-MEASURES[measure](row), -row.turns))
    return rows


Ledger = tuple[Session, Sequence[LedgerLine]]
Key = tuple[object, ...]


def counted_lines(ledgers: Sequence[Ledger]) -> dict[str, list[LedgerLine]]:
    """Return the lines that count for each session, by its id.

    An inherited turn counts in the session that ran it. If that is gone, it counts in one fork.
    """
    counted = {}
    for session, lines in ledgers:
        counted[session.id] = [line for line in lines if not line.inherited]
    orphans = [ledger for ledger in ledgers if _has_lost_source(ledger, counted)]
    if not orphans:
        return counted
    seen = _all_keys(line for lines in counted.values() for line in lines)
    for session, lines in sorted(orphans, key=_fullest_first):
        inherited = [line for line in lines if line.inherited]
        known_turns = {line.turn for line in inherited if not seen.isdisjoint(_keys(line))}
        adopted = [line for line in inherited if line.turn not in known_turns]
        counted[session.id] = [*adopted, *counted[session.id]]
        seen |= _all_keys(adopted)
    return counted


def _has_lost_source(ledger: Ledger, present: Container[str | None]) -> bool:
    session, lines = ledger
    if session.forked_from in present:
        return False
    return any(line.inherited for line in lines)


def _fullest_first(ledger: Ledger) -> tuple[int, float, str]:
    """Order forks so that one which was made in the middle of a turn does not stand for it."""
    session, lines = ledger
    tokens = sum(line.input + line.output for line in lines if line.inherited)
    return -tokens, session.created_at, session.id


def _keys(line: LedgerLine) -> Iterator[Key]:
    """Yield what a copy of the turn may share with it. Agents give a copy a new id or time."""
    yield "time", line.prompt_checksum, line.time
    if line.id_checksum:
        yield "id", line.prompt_checksum, line.id_checksum
    else:
        yield "place", line.prompt_checksum, line.turn, line.input, line.output


def _all_keys(lines: Iterable[LedgerLine]) -> set[Key]:
    return {key for line in lines for key in _keys(line)}
