"""What each of a session's turns did and cost, small enough to add up over every home."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from codex_browser.model import Cost, Session, Turn, Usage, total_cost

Pricing = Callable[[Usage, float], Cost]  # what some usage cost at a moment


class LedgerLine(NamedTuple):
    """One model's part in one turn. A turn's edits and commits are on its last model's line."""

    turn: int
    time: float  # when the turn began
    model: str | None
    input: int
    cached: int
    output: int
    dollars: float | None
    estimated: bool
    unpriced_tokens: int
    added: int = 0
    removed: int = 0
    commits: Sequence[str] = ()
    inherited: bool = False
    # These tell copies of one turn in several sessions.
    prompt_checksum: int = 0
    id_checksum: int = 0

    @property
    def cost(self) -> Cost:
        return Cost(self.dollars, self.estimated, self.unpriced_tokens)


def ledger_of(session: Session, turns: Sequence[Turn], pricing: Pricing) -> Iterator[LedgerLine]:
    """Yield the lines of these turns. An undone turn was paid for, so it has lines too."""
    moment = session.created_at
    for turn in turns:
        moment = turn.started_at or moment
        spent: defaultdict[str | None, list[Usage]] = defaultdict(list)
        for passage in turn.passages:
            for usage in passage.usage:
                spent[usage.model].append(usage)
        last = turn.passages[-1].model
        if last not in spent:
            last = next(reversed(spent), last or session.model)
        for model in spent or [last]:
            parts = spent.get(model, ())
            cost = total_cost(pricing(part, moment) for part in parts)
            added, removed = turn.counts if model == last else (0, 0)
            yield LedgerLine(
                turn=turn.number,
                time=moment,
                model=model,
                input=sum(part.input for part in parts),
                cached=sum(part.cached for part in parts),
                output=sum(part.output for part in parts),
                dollars=cost.dollars,
                estimated=cost.estimated,
                unpriced_tokens=cost.unpriced_tokens,
                added=added,
                removed=removed,
                commits=turn.commits if model == last else (),
                inherited=turn.inherited,
                prompt_checksum=_checksum(turn.headline),
                id_checksum=_checksum(turn.id or ""),
            )


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
