"""Plausible token counts and rate limits."""

from datetime import datetime

from msgspec import Struct

from codex_browser.demo.rollout_file import Json

WINDOW = 258_400
OUTPUT_PER_RESPONSE = 540


class Usage(Struct, frozen=True):
    context: int = 11_400
    billed: int = 0
    responses: int = 0

    def after_response(self, context: int) -> "Usage":
        return Usage(context, self.billed + context, self.responses + 1)

    def token_count(self, now: datetime, *, estimated: bool = False) -> Json:
        """After a compaction Codex only estimates the total, and leaves the parts at zero."""
        last = _counts(self.context, 1)
        if estimated:
            last = dict.fromkeys(last, 0) | {"total_tokens": self.context}
        info = {
            "total_token_usage": _counts(self.billed, self.responses),
            "last_token_usage": last,
            "model_context_window": WINDOW,
        }
        limits = {
            "limit_id": "codex",
            "primary": _limit(6 + self.billed / 170_000, 300, now),
            "secondary": _limit(21 + self.billed / 900_000, 10_080, now),
        }
        return {"type": "token_count", "info": info, "rate_limits": limits}


def _counts(total: int, responses: int) -> Json:
    output = OUTPUT_PER_RESPONSE * responses
    return {
        "input_tokens": total - output,
        "cached_input_tokens": (total - output) * 9 // 10 // 128 * 128,
        "output_tokens": output,
        "reasoning_output_tokens": output // 3,
        "total_tokens": total,
    }


def _limit(percent: float, minutes: int, now: datetime) -> Json:
    resets_at = (int(now.timestamp()) // 3600 + minutes // 100) * 3600
    return {"used_percent": round(percent, 1), "window_minutes": minutes, "resets_at": resets_at}
