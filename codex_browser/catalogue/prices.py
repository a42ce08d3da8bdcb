"""List prices, from the data that comes with genai-prices. Nothing is ever fetched."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from codex_browser.model import Cost, Usage
from codex_browser.model.usage import TIERS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


class Rate(NamedTuple):
    """US dollars for a million tokens, from a moment on and in one tier."""

    since: float
    tier: int
    input: float
    cached: float
    cache_written: float
    cache_written_1h: float
    output: float


def cost_of(usage: Usage, moment: float, rates: Sequence[Rate]) -> Cost:
    """An estimate. `rates` are those of its model, in order."""
    for rate in reversed(rates):
        if rate.since <= max(0, moment) and rate.tier <= usage.tier:
            millionths = (
                rate.input * max(0, usage.input - usage.cached - usage.cache_written)
                + rate.cached * usage.cached
                + rate.cache_written * (usage.cache_written - usage.cache_written_1h)
                + rate.cache_written_1h * usage.cache_written_1h
                + rate.output * usage.output
            )
            return Cost(millionths / 1e6, estimated=True)
    return Cost(unpriced_tokens=usage.input + usage.output)


def prices_version() -> str:
    """Differs when the installed prices do. It does not load them."""
    package = find_spec("genai_prices")
    assert package and package.origin
    data = os.stat(os.path.join(os.path.dirname(package.origin), "data.py"))
    return f"{data.st_size} {data.st_mtime_ns}"


@cache
def list_rates(model: str) -> list[Rate]:
    """None at all for a model without a price. The first call takes a third of a second."""
    from genai_prices.types import StartDateConstraint

    if (known := _find(model)) is None:
        return []
    conditions = [p.constraint for p in known.prices] if isinstance(known.prices, list) else []
    changes = {each.start_date for each in conditions if isinstance(each, StartDateConstraint)}
    rates: list[Rate] = []
    for day in sorted({date(1970, 1, 1), *changes}):
        prices = known.get_prices(datetime.combine(day, time(12), UTC))
        for tier in TIERS:
            rate = _rate(prices, datetime.combine(day, time(), UTC).timestamp(), tier)
            if not rates or rate._replace(tier=0) != rates[-1]._replace(tier=0):
                rates.append(rate)
    return rates if any(rate.input or rate.output for rate in rates) else []


def _find(model: str) -> "ModelInfo | None":
    """By its own name, or as `maker/name`, which is how gateways spell it."""
    from genai_prices.data_snapshot import get_snapshot

    maker, _, name = model.rpartition("/")
    spellings = [(model, "openrouter"), (name, maker), (name, None)] if maker else [(model, None)]
    for reference, provider in spellings:
        with suppress(LookupError):
            return get_snapshot().find_provider_model(reference, None, provider, None)[1]
    return None


def _rate(prices: "ModelPrice", since: float, tier: int) -> Rate:
    from genai_prices.types import calc_unit_price

    def price(name: str, otherwise: float = 0) -> float:
        listed = getattr(prices, f"{name}_mtok")
        return otherwise if listed is None else float(calc_unit_price(listed, 1, tier + 1, 1))

    fresh = price("input")
    cached, written = price("cache_read", fresh), price("cache_write", fresh)
    return Rate(
        since, tier, fresh, cached, written, price("cache_write_1h", written), price("output")
    )
