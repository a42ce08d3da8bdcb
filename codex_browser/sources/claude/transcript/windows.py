"""A model's context window, which no reply records."""

import re

_STANDARD, _LONG = 200_000, 1_000_000
_GENERATION = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:-(\d{1,2}))?(?!\d)")


def estimate_window(model: str, asked_for: str, peak_tokens: int) -> int:
    """`asked_for` is the name that the session was given, whose suffix a reply drops."""
    if peak_tokens > _STANDARD or f"{model}[1m]" == asked_for or model.endswith("[1m]"):
        return _LONG
    if found := _GENERATION.search(model):
        family, version = found[1], (int(found[2]), int(found[3] or 0))
        if version >= (5, 0) or (family == "opus" and version >= (4, 7)):
            return _LONG
    return _STANDARD
