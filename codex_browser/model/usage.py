"""Tokens spent, and what they cost."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

# Some models cost more for the whole of a request that has more input than one of these.
TIERS = (0, 32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)


class Usage(NamedTuple):
    model: str | None = None
    input: int = 0  # all of it, so `cached` and `cache_written` too
    cached: int = 0
    output: int = 0  # with reasoning
    cache_written: int = 0
    cost: float | None = None  # in US dollars, where the agent keeps a figure of its own
    cache_written_1h: int = 0  # the part of `cache_written` that is kept for an hour
    tier: int = 0  # the highest of TIERS that the input of each of its requests was over


class Cost(NamedTuple):
    """The default is that of no tokens at all."""

    dollars: float | None = None  # None where nothing has a price
    estimated: bool = False  # some of it is from list prices, and not the agent's own figure
    unpriced_tokens: int = 0  # which are not in `dollars`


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
        cache_written_1h=sum(part.cache_written_1h for part in parts),
    )


def total_cost(costs: Iterable[Cost]) -> Cost:
    parts = list(costs)
    known = [part.dollars for part in parts if part.dollars is not None]
    return Cost(
        sum(known) if known else None,
        any(part.estimated for part in parts),
        sum(part.unpriced_tokens for part in parts),
    )


def by_model(usages: Iterable[Usage]) -> list[Usage]:
    groups = defaultdict(list)
    for usage in usages:
        groups[usage.model].append(usage)
    return [total(parts, model) for model, parts in groups.items()]


def by_rate(requests: Iterable[Usage]) -> list[Usage]:
    """Single requests, added up only as far as they are priced alike."""
    groups = defaultdict(list)
    for request in requests:
        tier = TIERS[max(0, bisect_left(TIERS, request.input) - 1)]
        groups[request.model, tier, request.cost is None].append(request)
    return [total(parts, model)._replace(tier=tier) for (model, tier, _), parts in groups.items()]
