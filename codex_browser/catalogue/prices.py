"""What tokens cost, by the settings or by the data of genai-prices. Nothing is ever fetched."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from codex_browser.base.settings import Price
from codex_browser.model import Cost, Home, Session, Usage
from codex_browser.model.usage import TIERS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_LOCAL_PROVIDER = re.compile(r"ollama(?!.?cloud)|lm.?studio|llama.?cpp|vllm|mlx|local|^oss$", re.I)
_OLLAMA_TAG = re.compile(r"[\w.-]+:(latest|[\d.x]+[bm](-(?!.*cloud)[\w.-]+)?)")  # as in qwen3:30b
_BEDROCK_NAME = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|openai)\.(.+?)(?:-v?\d+:\d+|-v\d+)?")
_RESELLER_PREFIX = re.compile(r"^(databricks-|anthropic--)")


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
    """Estimate what some usage cost at a moment, from its model's rates in order."""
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


def is_local(usage: Usage) -> bool:
    """Return True if the model ran on the person's own machine, so that no API price applies."""
    model = usage.model or ""
    provider = usage.provider or model.rpartition("/")[0]
    if model.endswith("cloud"):  # Ollama passes these on to its own servers
        return False
    return bool(_LOCAL_PROVIDER.search(provider) or _OLLAMA_TAG.fullmatch(model))


def rate_of(price: Price) -> Rate:
    """Return the rate for a price from the settings."""
    cached = price.input if price.cached is None else price.cached
    written = price.input if price.cache_written is None else price.cache_written
    return Rate(
        since=0,
        tier=0,
        input=price.input,
        cached=cached,
        cache_written=written,
        cache_written_1h=written,
        output=price.output,
    )


def prices_version() -> str:
    """Return a fingerprint of the installed prices, without loading them."""
    package = find_spec("genai_prices")
    assert package and package.origin
    data = os.stat(os.path.join(os.path.dirname(package.origin), "data.py"))
    return f"{data.st_size} {data.st_mtime_ns}"


@cache
def list_rates(model: str, fast: bool = False) -> list[Rate]:
    """Return a model's list prices, if it has any. The first call takes a third of a second."""
    from genai_prices.types import StartDateConstraint

    known = _find(model)
    if known and fast:
        known = _fast_mode_of(known)
    if known is None:
        return []
    conditions = [p.constraint for p in known.prices] if isinstance(known.prices, list) else []
    changes = {rule.start_date for rule in conditions if isinstance(rule, StartDateConstraint)}
    rates: list[Rate] = []
    for day in sorted({date(1970, 1, 1), *changes}):
        prices = known.get_prices(datetime.combine(day, time(12), UTC))
        for tier in TIERS:
            rate = _rate(prices, datetime.combine(day, time(), UTC).timestamp(), tier)
            if not rates or rate._replace(tier=0) != rates[-1]._replace(tier=0):
                rates.append(rate)
    return rates if any(rate.input or rate.output for rate in rates) else []


def list_window(model: str) -> int:
    """Return the size of a model's context window, or 0 if the list does not have it."""
    from genai_prices.data_snapshot import get_snapshot

    known = _find(model)
    if known is None:
        return 0
    if known.context_window:
        return known.context_window
    # Where its maker's entry has none, a gateway's entry for the same model may.
    windows = []
    for provider in get_snapshot().providers:
        for listed in provider.models:
            if listed.context_window and listed.id.rpartition("/")[2] == known.id:
                windows.append(listed.context_window)
    return max(windows, default=0)


def with_estimated_window(home: Home, session: Session, window: int | None) -> Session:
    """Give a session a gauge from a window that it does not record, unless its tokens refute it."""
    tokens = session.context_tokens
    if session.context_window or not (window and tokens and tokens <= window):
        return session
    left = home.agent.context_left(tokens, window)
    return session._replace(context_window=window, context_left=left, window_estimated=True)


def _find(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    for name, provider in _spellings(model):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider, None)[1]
    return None


def _spellings(model: str) -> list[tuple[str, str | None]]:
    """Return the names under which a model may be listed, each with the provider to ask."""
    maker, _, name = model.rpartition("/")
    spellings: list[tuple[str, str | None]] = []
    if bedrock := _BEDROCK_NAME.fullmatch(name):
        spellings += [(name, "aws"), (bedrock[1], None)]
    if maker:  # as gateways spell it
        spellings += [(model, "openrouter"), (name, maker)]
    return [*spellings, (name, None), (_RESELLER_PREFIX.sub("", name), None)]


def _fast_mode_of(model: "ModelInfo") -> "ModelInfo | None":
    """Return the entry for a model's fast mode. Only gateways list one, as NAME-fast."""
    from genai_prices.data_snapshot import get_snapshot

    wanted = f"{model.id}-fast".replace(".", "-")
    for provider in get_snapshot().providers:
        for listed in provider.models:
            if listed.id.rpartition("/")[2].replace(".", "-") == wanted:
                return listed
    return None


def _rate(prices: "ModelPrice", since: float, tier: int) -> Rate:
    from genai_prices.types import calc_unit_price

    def price(name: str, otherwise: float = 0) -> float:
        listed = getattr(prices, f"{name}_mtok")
        return otherwise if listed is None else float(calc_unit_price(listed, 1, tier + 1, 1))

    fresh = price("input")
    written = price("cache_write", fresh)
    return Rate(
        since=since,
        tier=tier,
        input=fresh,
        cached=price("cache_read", fresh),
        cache_written=written,
        cache_written_1h=price("cache_write_1h", written),
        output=price("output"),
    )
