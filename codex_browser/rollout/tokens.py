"""The token counts and rate limits of a passage."""

from contextlib import suppress

from codex_browser.rollout.records import MALFORMED, Record, integer


class TokenCounts:
    def __init__(self) -> None:
        self.context: int | None = None  # at the last reply
        self.peak = 0
        self.window: int | None = None
        # Counts repeat after every call, so only the last ones are taken apart.
        self._last_count: Record | None = None
        self._last_limits: Record | None = None

    def add(self, record: Record) -> None:
        if info := record.body.get("info"):
            self.context = tokens = integer(info["last_token_usage"]["total_tokens"])
            if tokens and tokens > self.peak:
                self.peak = tokens
            self.window = integer(info.get("model_context_window")) or self.window
            self._last_count = record
        if record.body.get("rate_limits"):
            self._last_limits = record

    def billed(self) -> list[int]:
        total = self._last_count and self._last_count.body["info"].get("total_token_usage")
        names = ("input_tokens", "cached_input_tokens", "output_tokens")
        return [integer(total.get(name)) or 0 for name in names] if isinstance(total, dict) else []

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
