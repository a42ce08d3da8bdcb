"""Tokens spent."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Usage(NamedTuple):
    model: str | None = None
    input: int = 0  # all of it, so `cached` and `cache_written` too
    cached: int = 0
    output: int = 0  # with reasoning
    cache_written: int = 0
    cost: float | None = None  # in US dollars, where the agent keeps a figure of its own


def total(usages: Iterable[Usage], model: str | None = None) -> Usage:
    parts = list(usages)
    costs = [part.cost for part in parts if part.cost is not None]
    return Usage(
        model,
        input=sum(part.input for part in parts),
        cached=sum(part.cached for part in parts),
        output=sum(part.output for part in parts),
        cache_written=sum(part.cache_written for part in parts),
        cost=sum(costs) if costs else None,
    )


def by_model(usages: Iterable[Usage]) -> list[Usage]:
    groups = defaultdict(list)
    for usage in usages:
        groups[usage.model].append(usage)
    return [total(parts, model) for model, parts in groups.items()]
