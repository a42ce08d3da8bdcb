"""Ledgers added up: in all, and by period, repository, model, agent or session."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
