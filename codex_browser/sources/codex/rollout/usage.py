"""The tokens that a passage's requests spent, and the rate limits that it last saw.

Every version writes running totals, which repeat, start again from nothing, and leave out a
compaction on the server. Newer ones also write a record for each request.
"""

import operator
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from codex_browser.model import Usage
from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.json_values import MALFORMED, Json, integer, mapping, text
from codex_browser.sources.passages import PassageBuilder

Tokens = tuple[int, int, int, int]  # input, cached, output, and written to the cache


class _Count(Struct, frozen=True):
    totals: Tokens
    last_request: Tokens
    provider: str | None


class UsageCounter:
    def __init__(self, out: PassageBuilder) -> None:
        self._out = out
        self._counts: list[_Count] = []
        self._requests: dict[str | int, Usage] = {}  # by id, or else by position
        self._last_limits: Record | None = None

    def add_count(self, record: Record) -> None:
        out = self._out
        if info := record.body.get("info"):
            last = info["last_token_usage"]
            out.tokens = integer(last["total_tokens"])
            out.measure_context(out.tokens)
            out.window = integer(info.get("model_context_window")) or out.window
            if isinstance(totals := info.get("total_token_usage"), dict):
                self._counts.append(_Count(_tokens(totals), _tokens(last), out.provider))
        if record.body.get("rate_limits"):
            self._last_limits = record

    def add_request(self, record: Record) -> None:
        body = record.body
        model = text(body.get("model")) or self._out.model
        usage = _usage(_tokens(mapping(body.get("usage"))), model, self._out.provider)
        self._requests[text(body.get("response_id")) or len(self._requests)] = usage

    def totals(self) -> Tokens | None:
        """Return the running totals at the last count."""
        return self._counts[-1].totals if self._counts else None

    def totals_before(self) -> Tokens | None:
        """Return the totals before the first count's request. A fork goes on from its source's."""
        if not self._counts:
            return None
        return _difference(self._counts[0].totals, self._counts[0].last_request)

    def requests(self, before: Tokens | None) -> Iterator[Usage]:
        """Yield each request once: those with a record, then those that only the totals show."""
        recorded = Counter((usage.input, usage.output) for usage in self._requests.values())
        yield from self._requests.values()
        for count in self._counts:
            if count.totals != before:
                given, _, output, _ = count.last_request
                if recorded.get((given, output)):
                    recorded[given, output] -= 1
                else:
                    yield _usage(_spent(count, before), self._out.model, count.provider)
            before = count.totals

    def limits(self) -> list[tuple[float, float, float]]:
        """Return each limit's percentage used, its window in minutes, and when it resets."""
        limits: list[tuple[float, float, float]] = []
        if (record := self._last_limits) is None:
            return limits
        for name in ("primary", "secondary"):
            with suppress(*MALFORMED):
                window = record.body["rate_limits"][name]
                resets_at: float | None = integer(window.get("resets_at"))
                if not resets_at:
                    resets_at = (record.time or 0) + (integer(window.get("resets_in_seconds")) or 0)
                used = min(max(0, window["used_percent"]), 100)
                minutes = integer(window.get("window_minutes")) or 0
                limits.append((used, minutes, min(max(0, resets_at), 2**33)))
        return limits


def _tokens(counts: Json) -> Tokens:
    return (
        integer(counts.get("input_tokens")) or 0,
        integer(counts.get("cached_input_tokens")) or 0,
        integer(counts.get("output_tokens")) or 0,
        integer(counts.get("cache_write_input_tokens")) or 0,
    )


def _usage(tokens: Tokens, model: str | None, provider: str | None) -> Usage:
    given, cached, output, written = tokens
    return Usage(model, given, cached, output, written, provider=provider)


def _spent(count: _Count, before: Tokens | None) -> Tokens:
    """Return what was spent since the count before, or all of it if the totals started again."""
    if before is None or count.totals == count.last_request or count.totals[0] < before[0]:
        return count.totals
    return _difference(count.totals, before)


def _difference(totals: Tokens, less: Tokens) -> Tokens:
    given, cached, output, written = map(operator.sub, totals, less)
    return max(0, given), max(0, cached), max(0, output), max(0, written)
