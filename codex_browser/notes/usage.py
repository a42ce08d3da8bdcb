"""Where a session's tokens went."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from codex_browser.display import plural
from codex_browser.model import Passage, Session, Turn


class Billed(NamedTuple):
    input: int = 0
    cached: int = 0
    output: int = 0


def _last_total(turns: Iterable[Turn]) -> Billed:
    totals = [passage.billed for turn in turns for passage in turn.passages if passage.billed]
    return Billed._make(totals[-1]) if totals else Billed()


def inherited_usage(turns: Sequence[Turn]) -> Billed:
    return _last_total(turn for turn in turns if turn.inherited)


def own_usage(turns: Sequence[Turn]) -> Billed:
    """Codex keeps a running total, which a fork inherits and which can start again from nothing."""
    own, previous = Billed(), inherited_usage(turns)
    for turn in turns:
        for total in (
            Billed._make(p.billed) for p in turn.passages if p.billed and not turn.inherited
        ):
            base = previous if total.input >= previous.input else Billed()
            own = Billed._make(o + max(0, t - b) for o, t, b in zip(own, total, base, strict=True))
            previous = total
    return own


def growth(turns: Sequence[Turn]) -> dict[int, int]:
    """By how many tokens each turn filled the context, before any compaction emptied it."""
    grown, before = {}, 0
    for turn in turns:
        if reading := turn.reading:
            grown[turn.number] = max(0, max(p.peak_tokens for p in turn.passages) - before)
            before = reading.tokens or 0
    return grown


def latest_limits(turns: Sequence[Turn]) -> Passage | None:
    return next((p for turn in reversed(turns) for p in reversed(turn.passages) if p.limits), None)


def advice(session: Session) -> str | None:
    """When a fresh session is likely better than another compaction."""
    low = session.context_left is not None and session.context_left <= 25
    if session.compactions >= 2 or (session.compactions and low):
        return (
            f"After {plural(session.compactions, 'compaction')} the agent works from a retelling. "
            "A fresh session with a handoff is likely better than another compaction."
        )
    return (
        "A compaction is near. If the task is changing, a fresh session is better." if low else None
    )
