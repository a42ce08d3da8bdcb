"""The token counts and rate limits of a passage."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.records import MALFORMED, integer

Totals = Sequence[int]  # input, cached and output


def _difference(totals: Totals, less: Totals) -> Totals:
    return [max(0, total - part) for total, part in zip(totals, less, strict=True)]


def _counts(info: dict[str, object], field: str) -> Totals | None:
    counts = info.get(field)
    names = ("input_tokens", "cached_input_tokens", "output_tokens")
    return [integer(counts.get(name)) or 0 for name in names] if isinstance(counts, dict) else None


class TokenCounts:
    def __init__(self) -> None:
        self.context: int | None = None  # at the last reply
        self.peak = 0
        self.window: int | None = None
        self._counts: list[tuple[Totals, Totals]] = []  # the running totals, and the last request
        self._last_limits: Record | None = None

    def add(self, record: Record) -> None:
        if info := record.body.get("info"):
            self.context = tokens = integer(info["last_token_usage"]["total_tokens"])
            if tokens and tokens > self.peak:
                self.peak = tokens
            self.window = integer(info.get("model_context_window")) or self.window
            if totals := _counts(info, "total_token_usage"):
                self._counts.append((totals, _counts(info, "last_token_usage") or totals))
        if record.body.get("rate_limits"):
            self._last_limits = record

    def totals(self) -> Totals | None:
        """Codex's running totals at the last count."""
        return self._counts[-1][0] if self._counts else None

    def totals_before(self) -> Totals | None:
        """What they were before the first count's request. A fork goes on from its source's."""
        return _difference(*self._counts[0]) if self._counts else None

    def requests(self, before: Totals | None) -> Iterator[Totals]:
        """What each request spent. Counts repeat, and the counter can start again from nothing."""
        for totals, request in self._counts:
            if totals != before and any(totals):
                goes_on = before and totals != request and totals[0] >= before[0]
                yield _difference(totals, before) if before and goes_on else totals
            before = totals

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
