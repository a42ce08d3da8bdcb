"""The token counts and rate limits of a passage."""

from collections.abc import Sequence
from contextlib import suppress

from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.records import MALFORMED, integer

Totals = Sequence[int]  # input, cached and output


def spent(totals: Totals, before: Totals | None) -> Totals:
    """Codex's counter can start again from nothing."""
    return _difference(totals, before) if before and totals[0] >= before[0] else totals


def _difference(totals: Totals, less: Totals) -> Totals:
    return [max(0, total - part) for total, part in zip(totals, less, strict=True)]


def _counts(record: Record | None, field: str) -> Totals | None:
    counts = record.body["info"].get(field) if record else None
    names = ("input_tokens", "cached_input_tokens", "output_tokens")
    return [integer(counts.get(name)) or 0 for name in names] if isinstance(counts, dict) else None


class TokenCounts:
    def __init__(self) -> None:
        self.context: int | None = None  # at the last reply
        self.peak = 0
        self.window: int | None = None
        # Counts repeat after every call, so only the first and last are taken apart.
        self._first_count: Record | None = None
        self._last_count: Record | None = None
        self._last_limits: Record | None = None

    def add(self, record: Record) -> None:
        if info := record.body.get("info"):
            self.context = tokens = integer(info["last_token_usage"]["total_tokens"])
            if tokens and tokens > self.peak:
                self.peak = tokens
            self.window = integer(info.get("model_context_window")) or self.window
            self._first_count = self._first_count or record
            self._last_count = record
        if record.body.get("rate_limits"):
            self._last_limits = record

    def totals(self) -> Totals | None:
        """Codex's running totals at the last count."""
        return _counts(self._last_count, "total_token_usage")

    def totals_before(self) -> Totals | None:
        """What they were before the first count's request. A fork goes on from its source's."""
        total = _counts(self._first_count, "total_token_usage")
        request = _counts(self._first_count, "last_token_usage")
        return _difference(total, request) if total and request else None

    def limits(self) -> list[tuple[float, float, float]]:
        limits: list[tuple[float, float, float]] = []
        if (record := self._last_limits) is None:
            return limits
        for name in ("primary", "secondary"):
            with suppress(*MALFORMED):
                window = record.body["rate_limits"][name]
                waited = (record.time or 0) + (integer(window.get("resets_in_seconds")) or 0)
                resets = min(max(0, integer(window.get("resets_at")) or waited), 2**33)
                used = min(max(0, window["used_percent"]), 100)
                limits.append((used, integer(window.get("window_minutes")) or 0, resets))
        return limits
