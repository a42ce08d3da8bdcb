"""Comparing a home with its catalogue: what is new, changed or gone."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct

from codex_browser.base import log
from codex_browser.catalogue.database import open_catalogue
from codex_browser.catalogue.kept import list_units
from codex_browser.catalogue.summaries import affected_sessions, write_summaries
from codex_browser.catalogue.tables import Stored
from codex_browser.catalogue.texts import TextIndex, shard_folder
from codex_browser.model import Unit
from codex_browser.sources.base import BusyError, Listing, Outline, Source

# A small home has one shard. A larger one has another for each so many bytes, up to the most.
# Each repeats most words of the others, so more of them would make the index larger.
BYTES_PER_SHARD, MOST_SHARDS = 200 * 2**20, 4
# The first batch of new units fills a screen, and later ones grow to this many.
_FIRST_BATCH, _LARGEST_BATCH = 60, 1000


class Differences(Struct, frozen=True):
    new: list[Unit]
    unread: list[tuple[Stored, Unit]]  # each as it was read, and as it is now
    gone: list[Stored]

    def __bool__(self) -> bool:
        return bool(self.new or self.unread or self.gone)


def compare(listing: Listing, known: Sequence[Stored]) -> Differences:
    listed = {unit.key: unit for unit in listing.units}
    unread, gone = [], []
    for stored in known:
        unit = listed.pop(stored.unit.key, None)
        if unit is None:
            gone.append(stored)
        elif unit != stored.unit or not stored.complete:
            unread.append((stored, unit))
    return Differences(sorted(listed.values(), key=lambda unit: -unit.modified), unread, gone)


def take_inventory(
    source: Source, texts: TextIndex, changed: Callable[[], object], busy: Collection[int] = ()
) -> list[tuple[Stored, Unit]]:
    """List what is new and drop what is gone. Returns what is left to read.

    What has gone from a shard that is `busy` being written waits for the next time.
    """
    listing = list_units(source)
    with open_catalogue(source.home) as tables:
        known, problems = tables.units(), tables.problems()
    differences = compare(listing, known)
    gone = [stored for stored in differences.gone if stored.shard not in busy]
    if gone or problems != list(listing.problems):
        _remove(source, texts, gone, listing.problems)
        changed()
    unread, new, size = differences.unread, differences.new, _FIRST_BATCH
    shards = _shards_for(new, known)
    while new:
        batch, new, size = new[:size], new[size:], min(size * 4, _LARGEST_BATCH)
        outlines = [_peek(source, unit) for unit in batch]
        with open_catalogue(source.home, writing=True) as tables:
            added = [tables.put_outline(each, 0, shards[each.unit.key]) for each in outlines]
            write_summaries(source, tables, affected_sessions(tables, added))
        unread += [(stored, stored.unit) for stored in added]
        changed()
    return unread


def _remove(source: Source, texts: TextIndex, gone: list[Stored], problems: Sequence[str]) -> None:
    # The catalogue goes first: should the unit come back after a kill, it is then read again.
    with open_catalogue(source.home, writing=True) as tables:
        sessions = affected_sessions(tables, gone)
        for stored in gone:
            tables.remove_unit(stored)
        write_summaries(source, tables, sessions)
        tables.put_problems(problems)
    for shard in {stored.shard for stored in gone}:
        with texts.writing(shard_folder(source.home, shard)) as writer:
            for stored in gone:
                if stored.shard == shard:
                    writer.remove(stored.id)
            writer.commit()


def _shards_for(new: Sequence[Unit], known: Sequence[Stored]) -> dict[str, int]:
    """Each goes to the lightest shard, the largest first, so that all come out even."""
    weights: Counter[int] = Counter()
    for stored in known:
        weights[stored.shard] += stored.unit.size
    total = weights.total() + sum(unit.size for unit in new)
    shards, chosen = range(min(MOST_SHARDS, 1 + total // BYTES_PER_SHARD)), {}
    for unit in sorted(new, key=lambda unit: -unit.size):
        chosen[unit.key] = shard = min(shards, key=weights.__getitem__)
        weights[shard] += unit.size
    return chosen


def _peek(source: Source, unit: Unit) -> Outline:
    try:
        return source.peek(unit)
    except BusyError:
        raise
    except Exception as error:  # one unit must not keep all the others out of the list
        return Outline(unit, None, problem=log.report(error))
