"""Claude Code's own figure for a session's cost, shared out over its turns.

It writes one running total, on exit. That includes the session's subagents and, in a fork, may
include its source. Both are counted elsewhere, so such a session gets only its replies' share.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from codex_browser.model import Passage, Turn, Usage, by_model
from codex_browser.sources.json_values import Json, integer, mapping


def bill_in(cost_state: Json) -> list[Usage]:
    """Return the tokens and dollars of each model in a `cost-state` record."""
    if cost_state.get("hasUnknownModelCost"):
        return []
    bill = []
    for model, value in mapping(cost_state.get("modelUsage")).items():
        figures = mapping(value)
        cached = integer(figures.get("cacheReadInputTokens")) or 0
        written = integer(figures.get("cacheCreationInputTokens")) or 0
        cost = figures.get("costUSD")
        usage = Usage(
            model=model.removesuffix("[1m]"),
            input=(integer(figures.get("inputTokens")) or 0) + cached + written,
            cached=cached,
            output=integer(figures.get("outputTokens")) or 0,
            cache_written=written,
            cost=cost if isinstance(cost, int | float) and cost > 0 else None,
        )
        bill.append(usage)
    return bill


def share_out(
    bill: Iterable[Usage],
    turns: Sequence[Turn],
    is_billed: Callable[[Turn, Passage], bool],
    is_alone: bool,
) -> Sequence[Turn]:
    """Give the passages that a bill covers their share of it, by their tokens.

    `is_alone` says that the bill covers no subagent and no source of a fork.
    """
    totals = {usage.model: usage for usage in by_model(bill)}
    weights: Counter[str | None] = Counter()
    for turn in turns:
        for passage in turn.passages:
            if is_billed(turn, passage):
                for usage in passage.usage:
                    weights[usage.model] += _weight(usage)
    rates = {}  # by model, the dollars for a unit of weight
    for model, weight in weights.items():
        total = totals.get(model)
        if total and 0 < weight <= _weight(total):  # a run that was killed is missing from the bill
            rates[model] = (total.cost or 0) / _weight(total)
    shared = sum(rate * weights[model] for model, rate in rates.items())
    if not shared:
        return turns
    if is_alone and rates.keys() == weights.keys():
        # The rest went on requests that leave no reply, such as for a title or a compaction.
        scale = sum(total.cost or 0 for total in totals.values()) / shared
        rates = {model: scale * rate for model, rate in rates.items()}
    priced = []
    for turn in turns:
        passages = []
        for passage in turn.passages:
            passages.append(_priced(passage, rates) if is_billed(turn, passage) else passage)
        priced.append(turn._replace(passages=passages))
    return priced


def _priced(passage: Passage, rates: Mapping[str | None, float]) -> Passage:
    priced = []
    for usage in passage.usage:
        if usage.model in rates:
            usage = usage._replace(cost=rates[usage.model] * _weight(usage))
        priced.append(usage)
    return passage._replace(usage=priced)


def _weight(usage: Usage) -> int:
    """Weigh tokens in the usual proportions of Anthropic's prices."""
    fresh = usage.input - usage.cached - usage.cache_written
    return 20 * fresh + 2 * usage.cached + 25 * usage.cache_written + 100 * usage.output
