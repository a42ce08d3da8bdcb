"""Writing a session's summary when its units change. An append writes only the last rows."""

import copy
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import astuple

from codex_browser.base.moves import Moves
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
from codex_browser.catalogue.row_encoding import encode
from codex_browser.catalogue.tables import Revision, StoredUnit, Tables
from codex_browser.catalogue.turn_stats import Pricing, TurnStats, stats_of
from codex_browser.model import Cost, Session, Turn, Usage, total_cost
from codex_browser.model.visited_directories import visited_directories
from codex_browser.sources.outlines import NO_SUMS, Sums, summarise
from codex_browser.sources.protocol import CACHED_UNITS, LONG_UNIT, OPEN_TURNS, Outline, Source


class _PriceList:
    """Prices usage by the settings, or else by the agent's own figure, or else by list prices."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.own = tables.own_prices()
        self._listed: dict[tuple[str, bool], list[Rate]] = {}

    def cost(self, usage: Usage, moment: float) -> Cost:
        if usage.model in self.own:
            return cost_of(usage, moment, [rate_of(self.own[usage.model])])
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


def affected_sessions(tables: Tables, units: Iterable[StoredUnit]) -> set[str]:
    """Return the sessions that own these units or need them, such as their forks."""
    reached = {stored.id: stored for stored in units}
    queue = list(reached.values())
    while queue:
        for stored in tables.needing(queue.pop()):
            if stored.id not in reached:
                reached[stored.id] = stored
                queue.append(stored)
    return {stored.session for stored in reached.values() if stored.session}


class _Totals(Struct):
    """What a session's first turns add up to."""

    basis: object  # whatever else the totals depend on
    moment: float  # when the last of them began
    turns: list[Turn] = field(default_factory=list)
    sums: Sums = NO_SUMS
    rows: int = 0  # of turn statistics
    visited: set[str] = field(default_factory=set)
    # The rest leave out inherited turns.
    cost: Cost = Cost()
    changed: set[str] = field(default_factory=set)
    commits: list[str] = field(default_factory=list)
    ended_turns: int = 0

    def add(self, turns: Sequence[Turn], session: Session, pricing: Pricing) -> list[TurnStats]:
        """Add the next turns, and return their statistics."""
        rows: list[TurnStats] = []
        for turn in turns:
            self.moment = turn.started_at or self.moment
            rows += stats_of(turn, self.moment, session.model, pricing)
            if not turn.inherited:
                self.changed.update(turn.changed)
                self.commits += turn.commits
                self.ended_turns += turn.status != "unfinished"
        self.turns += turns
        self.rows += len(rows)
        self.visited |= visited_directories(turns, session.cwd)
        self.cost = total_cost([self.cost, *(row.cost for row in rows if not row.inherited)])
        return rows

    def is_prefix_of(self, turns: Sequence[Turn]) -> bool:
        """Return whether its turns are still the first of these."""
        return len(self.turns) <= len(turns) and all(map(_is_same_turn, self.turns, turns))


def _is_same_turn(old: Turn, new: Turn) -> bool:
    """Compare all but the unit's version, which changes with every append."""
    return old is new or (
        old.passages == new.passages
        and old.unit.key == new.unit.key
        and (old.number, old.inherited, old.undone) == (new.number, new.inherited, new.undone)
    )


# The totals of the last few long sessions, by the revision that stored them and the session's id.
_settled_totals: OrderedDict[tuple[Revision | None, str], _Totals] = OrderedDict()
# Summing up this many passages anew takes about as long as a new turn may take to be shown.
SLOW_UNIT = 4000


def write_summaries(source: Source, tables: Tables, session_ids: Iterable[str]) -> None:
    writer = _SummaryWriter(source, tables)
    for session_id in session_ids:
        writer.write(session_id)


def prepare_for_appends(source: Source, tables: Tables) -> None:
    """Add up the longest session in memory, so that its next turn need not wait for that."""
    session_id, passages = tables.longest_unit() or ("", 0)
    if passages >= SLOW_UNIT:
        _SummaryWriter(source, tables).preload(session_id)


def follow_moves(source: Source, tables: Tables, moves: Moves) -> None:
    """Store the moves, and sum up again those sessions whose place they change."""
    tables.put_moves(moves)
    checkouts = KnownCheckouts(moves)
    moved = [session.id for session in tables.sessions() if checkouts.locate(session) != session]
    for session_id in moved:
        tables.forget_git_files(session_id)
    write_summaries(source, tables, moved)


class _SummaryWriter:
    def __init__(self, source: Source, tables: Tables) -> None:
        self._source = source
        self._tables = tables
        self._prices = _PriceList(tables)
        self._checkouts = KnownCheckouts(tables.moves())

    def write(self, session_id: str) -> None:
        tables = self._tables
        units = tables.units(session=session_id)
        if not units:
            tables.remove_session(session_id)
            return
        session, turns, settled = self._summed_up(session_id, units)
        first_turn = len(settled.turns)
        first_row = settled.rows
        self._write_positions(units, turns[:first_turn], turns[first_turn:])
        first_open = max(first_turn, len(turns) - OPEN_TURNS)
        rows = settled.add(turns[first_turn:first_open], session, self._prices.cost)
        totals = _copy(settled)
        rows += totals.add(turns[first_open:], session, self._prices.cost)

        session = session._replace(cost=totals.cost)
        number = tables.put_session(
            session, sorted(totals.changed), totals.commits, totals.ended_turns
        )
        tables.turn_stats.put(number, first_row, rows)
        self._write_visits(session, totals.visited)
        if len(turns) >= LONG_UNIT:
            self._remember(tables.revision(), session_id, settled)

    def preload(self, session_id: str) -> None:
        """Work out the totals that writing a session would have left in memory. Write nothing."""
        units = self._tables.units(session=session_id)
        session, turns, settled = self._summed_up(session_id, units)
        stored = self._tables.session(session_id)
        if encode(session._replace(cost=stored.cost)) != encode(stored):
            return  # its stored rows may be of other turns
        settled.add(turns[len(settled.turns) : -OPEN_TURNS], session, self._prices.cost)
        self._remember(self._tables.session_revision(session_id), session_id, settled)

    def _summed_up(
        self, session_id: str, units: Sequence[StoredUnit]
    ) -> tuple[Session, Sequence[Turn], _Totals]:
        """Return a session, its turns, and the totals of those whose stored rows are right."""
        home = self._source.home
        outlines = [self._tables.outline(stored) for stored in units]
        arranged = self._source.arrange(outlines, self._offering)
        totals = self._recall(session_id, arranged.turns)
        session = summarise(home, outlines, arranged, totals.sums if totals else NO_SUMS)
        session = self._checkouts.locate(session)
        if home.agent.window_from_price_list and not session.context_window:
            session = with_estimated_window(home, session, self._prices.window(session))
        unit_ids = [stored.id for stored in units]
        basis = (unit_ids, session.created_at, session.cwd, session.model, self._prices.own)
        if not totals or totals.basis != basis:
            totals = _Totals(basis, session.created_at)
        return session, arranged.turns, totals

    def _offering(self, name: str) -> list[Outline]:
        return [self._tables.outline(stored) for stored in self._tables.offering(name)]

    def _remember(self, revision: Revision | None, session_id: str, totals: _Totals) -> None:
        totals.sums = totals.sums.up_to(totals.turns, self._source.home.agent)
        _settled_totals[revision, session_id] = totals
        if len(_settled_totals) > CACHED_UNITS:
            _settled_totals.popitem(last=False)

    def _recall(self, session_id: str, turns: Sequence[Turn]) -> _Totals | None:
        """Return the totals that the last write left, if they are of the first of these turns."""
        totals = _settled_totals.pop((self._tables.session_revision(session_id), session_id), None)
        return totals if totals and totals.is_prefix_of(turns) else None

    def _write_positions(
        self, units: Sequence[StoredUnit], stored_turns: Sequence[Turn], new_turns: Sequence[Turn]
    ) -> None:
        by_unit = defaultdict(list)
        for turn in new_turns:
            by_unit[turn.unit.key].append(turn)
        for stored in units:
            key = stored.unit.key
            earlier = (turn for turn in stored_turns if turn.unit.key == key)
            last = max((turn.passages[-1].number for turn in earlier), default=-1)
            self._tables.put_positions(stored.id, by_unit[key], last + 1)

    def _write_visits(self, session: Session, directories: set[str]) -> None:
        self._tables.put_visits(session.id, directories)
        for directory in directories:
            if not (session.cwd and directory.startswith(f"{session.recorded_cwd}/")):
                self._checkouts.checkout_of(directory)  # which remembers it


def _copy(totals: _Totals) -> _Totals:
    return _Totals(*map(copy.copy, astuple(totals)))
