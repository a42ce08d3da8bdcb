"""Where a session's tokens went."""

from collections.abc import Sequence

from codex_browser.base.display import plural
from codex_browser.model import Passage, Session, Turn, Usage, total


def own_usage(turns: Sequence[Turn]) -> Usage:
    return total(usage for turn in turns if not turn.inherited for usage in turn.usage)


def inherited_usage(turns: Sequence[Turn]) -> Usage:
    return total(usage for turn in turns if turn.inherited for usage in turn.usage)


def growth(turns: Sequence[Turn]) -> dict[int, int]:
    """Return how many tokens each turn added to the context, before any compaction."""
    grown = {}
    before = 0
    for turn in turns:
        if reading := turn.gauge_reading:
            grown[turn.number] = max(0, max(p.peak_tokens for p in turn.passages) - before)
            before = reading.tokens or 0
    return grown


def latest_limits(turns: Sequence[Turn]) -> Passage | None:
    return next((p for turn in reversed(turns) for p in reversed(turn.passages) if p.limits), None)


def advice(session: Session) -> str | None:
    """Return advice to hand off, if a new session is likely better than another compaction."""
    low = session.context_left is not None and session.context_left <= 25
    if session.compactions >= 2 or (session.compactions and low):
        return (
            f"After {plural(session.compactions, 'compaction')} the agent works from a retelling. "
            "A new session with a handoff is likely better than another compaction."
        )
    return (
        "A compaction is near. If the task is changing, a fresh session is better." if low else None
    )
