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
    provider: str | None = None
    fast: bool = False  # served in a faster mode, which costs a multiple
    request: str = ""  # the id of a single request, by which a copy of it is recognised


class Cost(NamedTuple):
    """The default is that of no tokens at all."""

    dollars: float | None = None  # None where nothing has a price
    estimated: bool = False  # some of it is from list prices, and not the agent's own figure
    unpriced_tokens: int = 0  # which are not in `dollars`


def total(usages: Iterable[Usage], model: str | None = None) -> Usage:
    given = cached = output = written = written_1h = 0
    cost = None
    for usage in usages:
        given += usage.input
        cached += usage.cached
        output += usage.output
        written += usage.cache_written
        written_1h += usage.cache_written_1h
        if usage.cost is not None:
            cost = (cost or 0.0) + usage.cost
    return Usage(model, given, cached, output, written, cost, written_1h)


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
    """Add up single requests, as far as they are priced alike."""
    groups = defaultdict(list)
    for request in requests:
        tier = TIERS[max(0, bisect_left(TIERS, request.input) - 1)]
        rate = (request.model, request.provider, request.fast, tier, request.cost is None)
        groups[rate].append(request)
    return [
        total(parts, model)._replace(provider=provider, fast=fast, tier=tier)
        for (model, provider, fast, tier, _), parts in groups.items()
    ]
