"""Claude Code's own figure for a session, shared out over its turns.

It writes one running total, on exit. That includes the session's subagents and, in a fork, may
include its source. Both are counted elsewhere, so such a session gets only its replies' share.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from codex_browser.model import Passage, Turn, Usage, by_model
from codex_browser.sources.base import Outline
from codex_browser.sources.claude.outlining import notes_of
from codex_browser.sources.claude.transcript.notes import extent_of


def with_own_costs(turns: Sequence[Turn], file: Outline, is_fork: bool) -> Sequence[Turn]:
    """Replies that the total does not cover, such as those since, are left without a cost."""
    notes = notes_of(file)
    bill = {usage.model: usage for usage in by_model(Usage(*each) for each in notes.bill)}

    def is_billed(turn: Turn, passage: Passage) -> bool:
        is_own = turn.unit == file.unit and not turn.inherited
        return is_own and any(start < notes.billed_to for start, _ in extent_of(passage).ranges)

    if not bill:
        return turns
    weights: Counter[str | None] = Counter()
    for usage in (u for t in turns for p in t.passages if is_billed(t, p) for u in p.usage):
        weights[usage.model] += _weight(usage)
    # By model, the dollars for a unit of weight. A run that was killed is missing from the bill.
    rates = {
        model: (bill[model].cost or 0) / _weight(bill[model])
        for model, weight in weights.items()
        if model in bill and 0 < weight <= _weight(bill[model])
    }
    shared_out = sum(rate * weights[model] for model, rate in rates.items())
    if not shared_out:
        return turns
    subagents = Path(file.unit.path).with_suffix("").glob("subagents/**/agent-*.jsonl")
    is_alone = not (is_fork or any(subagents))
    # The rest went on requests that leave no reply, such as for a title or a compaction.
    is_whole = is_alone and rates.keys() == weights.keys()
    scale = sum(usage.cost or 0 for usage in bill.values()) / shared_out if is_whole else 1

    def priced(passage: Passage) -> Passage:
        usage = [
            u._replace(cost=scale * rates[u.model] * _weight(u)) if u.model in rates else u
            for u in passage.usage
        ]
        return passage._replace(usage=usage)

    return [
        turn._replace(passages=[priced(p) if is_billed(turn, p) else p for p in turn.passages])
        for turn in turns
    ]


def _weight(usage: Usage) -> int:
    """In the usual proportions of Anthropic's prices."""
    fresh = usage.input - usage.cached - usage.cache_written
    return 20 * fresh + 2 * usage.cached + 25 * usage.cache_written + 100 * usage.output
