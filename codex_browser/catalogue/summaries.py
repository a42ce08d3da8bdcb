"""Writing the sessions' rows again when their units change."""

from collections.abc import Iterable

from codex_browser.catalogue.prices import (
    Rate,
    cost_of,
    is_local,
    list_rates,
    list_window,
    rate_of,
    with_estimated_window,
)
from codex_browser.catalogue.repositories import KnownCheckouts
from codex_browser.catalogue.tables import Position, Stored, Tables
from codex_browser.catalogue.turn_stats import ledger_of
from codex_browser.model import Cost, Session, Usage, total_cost
from codex_browser.model.directories import visited_directories
from codex_browser.sources.outlines import summarise
from codex_browser.sources.protocol import Outline, Source


class _PriceList:
    """Prices usage by the settings, or else by the agent's own figure, or else by list prices."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._own = tables.own_prices()
        self._listed: dict[tuple[str, bool], list[Rate]] = {}

    def cost(self, usage: Usage, moment: float) -> Cost:
        if usage.model in self._own:
            return cost_of(usage, moment, [rate_of(self._own[usage.model])])
        if is_local(usage):
            return cost_of(usage, moment, ())
        if usage.cost is not None:
            return Cost(usage.cost)
        return cost_of(usage, moment, self._rates(usage.model, usage.fast) if usage.model else ())

    def window(self, session: Session) -> int:
        """Return the listed window of a session's model, or 0. A local one may have any size."""
        if not session.model or is_local(Usage(session.model, provider=session.provider)):
            return 0
        window = self._tables.window(session.model)
        if window is None:
            window = list_window(session.model)
            self._tables.put_window(session.model, window)
        return window

    def _rates(self, model: str, fast: bool) -> list[Rate]:
        if (model, fast) not in self._listed:
            rates = self._tables.rates(model, fast)
            if rates is None:
                rates = list_rates(model, fast)
                self._tables.put_rates(model, fast, rates)
            self._listed[model, fast] = rates
        return self._listed[model, fast]


def affected_sessions(tables: Tables, units: Iterable[Stored]) -> set[str]:
    """Those that the units belong to, and those that need them, such as their forks."""
    reached = {stored.id: stored for stored in units}
    queue = list(reached.values())
    while queue:
        for stored in tables.needing(queue.pop()):
            if stored.id not in reached:
                reached[stored.id] = stored
                queue.append(stored)
    return {stored.session for stored in reached.values() if stored.session}


def write_summaries(source: Source, tables: Tables, session_ids: Iterable[str]) -> None:
    def find(name: str) -> list[Outline]:
        return [tables.outline(stored) for stored in tables.offering(name)]

    price_list = _PriceList(tables)
    checkouts = KnownCheckouts()
    for session_id in session_ids:
        own = {stored.id: tables.outline(stored) for stored in tables.units(session=session_id)}
        if not own:
            tables.remove_session(session_id)
            continue
        outlines = list(own.values())
        arranged = source.arrange(outlines, find)
        positions = {
            (turn.unit.key, passage.number): Position(turn.number, turn.inherited, turn.undone)
            for turn in arranged.turns
            for passage in turn.passages
        }
        for unit_id, outline in own.items():
            keys = ((outline.unit.key, passage.number) for passage in outline.passages)
            tables.put_positions(unit_id, [positions.get(key) for key in keys])
        own_turns = [turn for turn in arranged.turns if not turn.inherited]
        session = checkouts.locate(summarise(source.home, outlines, arranged))
        if source.home.agent.window_from_price_list and not session.context_window:
            session = with_estimated_window(source.home, session, price_list.window(session))
        ledger = list(ledger_of(session, arranged.turns, price_list.cost))
        visited = visited_directories(arranged.turns, session.cwd)
        tables.put_visits(session_id, visited)
        for directory in visited:
            if not (session.cwd and directory.startswith(f"{session.cwd}/")):
                checkouts.checkout_of(directory)  # which remembers it
        tables.put_ledger(session_id, ledger)
        cost = total_cost(line.cost for line in ledger if not line.inherited)
        tables.put_session(session._replace(cost=cost), own_turns)
