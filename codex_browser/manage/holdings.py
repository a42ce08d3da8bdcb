"""What a home holds right now, and which of its sessions need the history of others."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.connection import open_catalogue
from codex_browser.catalogue.kept import list_units
from codex_browser.sources.base import Source


class Holding(Struct, frozen=True):
    """One unit of a session."""

    session: str
    needs: Sequence[str]
    offers: Sequence[str]  # its key too
    path: str


def holdings(source: Source, remnants: bool = True) -> list[Holding]:
    """The catalogue lags while it is being built and on a full disk, so it only spares reading."""
    known: dict[str, Holding] = {}
    with suppress(BrowserError), open_catalogue(source.home) as tables:
        needs = tables.links(offered=False)
        offers = tables.links(offered=True)
        for stored in tables.units():
            if stored.session:
                unit = stored.unit
                names = [unit.key, *offers.get(stored.id, ())]
                needed = needs.get(stored.id, ())
                known[unit.key] = Holding(stored.session, needed, names, unit.path)
    found = []
    for unit in list_units(source).units:
        if not remnants and source.is_remnant(unit):
            continue
        if unit.key in known:
            found.append(replace(known[unit.key], path=unit.path))
        elif (outline := source.peek(unit)).session:
            names = [unit.key, *outline.offers]
            found.append(Holding(outline.session, outline.needs, names, unit.path))
    return [replace(each, needs=()) for each in found] if source.self_contained else found


def dependants(held: Sequence[Holding]) -> dict[str, set[str]]:
    """For each session, the others whose history is partly in its units."""
    needing: defaultdict[str, set[str]] = defaultdict(set)
    found: defaultdict[str, set[str]] = defaultdict(set)
    for holding in held:
        for name in holding.needs:
            needing[name].add(holding.session)
    for holding in held:
        for name in needing.keys() & holding.offers:
            found[holding.session] |= needing[name] - {holding.session}
    return dict(found)
