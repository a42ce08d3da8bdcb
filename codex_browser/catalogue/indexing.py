"""The steps of indexing: listing what is new or gone, reading units, and storing what was read.

Any process can do the reading: units go in, their text goes into a shard, and outlines come back.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base import log
from codex_browser.base.errors import BrowserError, UnusableIndexError
from codex_browser.catalogue.cache_folder import open_catalogue, shard_folder
from codex_browser.catalogue.kept import KeptCopies, list_units
from codex_browser.catalogue.row_encoding import encode_compressed
from codex_browser.catalogue.summaries import affected_sessions, write_summaries
from codex_browser.catalogue.tables import StoredUnit
from codex_browser.model import Entry, Passage, Unit
from codex_browser.sources.passages import was_edited
from codex_browser.sources.protocol import BusyError, Listing, Outline, Source


class TextWriter(Protocol):
    """Writes one shard. Nothing shows until it commits."""

    def put(self, unit_id: int, passage: Passage, entries: Sequence[Entry]) -> None:
        """Add a passage's text, in place of any earlier text with that number."""

    def remove(self, unit_id: int, first: int = 0) -> None:
        """Remove the unit's passages from this number on."""

    def commit(self) -> None: ...


class TextIndex(Protocol):
    """The full-text index that the catalogue feeds. It is pickled for worker processes.

    A home's text lies in a few shards, so that several processes can write at once, and so that
    erasing a session rebuilds only a part.
    """

    def writing(self, folder: str) -> AbstractContextManager[TextWriter]:
        """Open a shard, or raise UnusableIndexError. Leaving the block waits for any merge."""

    def check(self, folder: str) -> None:
        """Read all of a shard's files. Raise UnusableIndexError if one is damaged."""


class SwappableIndex(TextIndex, Protocol):
    def swap(self, draft: str, folder: str) -> None:
        """Exchange a shard's text with a draft's, even while it is being read."""


# A small home has one shard. A larger one has another for each so many bytes, up to the most.
# Each repeats most words of the others, so more of them would make the index larger.
BYTES_PER_SHARD = 200 * 2**20
MOST_SHARDS = 4
# The first batch of new units fills a screen, and later ones grow to this many.
_FIRST_BATCH = 60
_LARGEST_BATCH = 1000


class Differences(Struct, frozen=True):
    new: list[Unit]
    unread: list[tuple[StoredUnit, Unit]]  # each as it was read, and as it is now
    gone: list[StoredUnit]

    def __bool__(self) -> bool:
        return bool(self.new or self.unread or self.gone)


def compare(listing: Listing, known: Sequence[StoredUnit]) -> Differences:
    """Find the units that are new, changed or gone. The new ones come newest first."""
    listed = {unit.key: unit for unit in listing.units}
    unread = []
    gone = []
    for stored in known:
        unit = listed.pop(stored.unit.key, None)
        if unit is None:
            gone.append(stored)
        elif unit != stored.unit or not stored.complete:
            unread.append((stored, unit))
    return Differences(sorted(listed.values(), key=lambda unit: -unit.modified), unread, gone)


def update_listing(
    source: Source, texts: TextIndex, changed: Callable[[], object], busy: Collection[int] = ()
) -> list[tuple[StoredUnit, Unit]]:
    """List what is new and drop what is gone. Return what is left to read.

    What has gone from a shard that is `busy` being written waits for the next time.
    """
    listing = list_units(source)
    with open_catalogue(source.home) as tables:
        known = tables.units()
        problems = tables.problems()
    differences = compare(listing, known)
    gone = [stored for stored in differences.gone if stored.shard not in busy]
    if gone or problems != list(listing.problems):
        _remove(source, texts, gone, listing.problems)
        changed()
    unread = differences.unread
    shards = _shards_for(differences.new, known)
    for batch in _growing_batches(differences.new):
        outlines = [_peek(source, unit) for unit in batch]
        with open_catalogue(source.home, writing=True) as tables:
            added = [
                tables.put_outline(outline, 0, shards[outline.unit.key]) for outline in outlines
            ]
            write_summaries(source, tables, affected_sessions(tables, added))
        unread += [(stored, stored.unit) for stored in added]
        changed()
    return unread


def _growing_batches(units: Sequence[Unit]) -> Iterator[Sequence[Unit]]:
    start = 0
    size = _FIRST_BATCH
    while start < len(units):
        yield units[start : start + size]
        start += size
        size = min(size * 4, _LARGEST_BATCH)


def _remove(
    source: Source, texts: TextIndex, gone: list[StoredUnit], problems: Sequence[str]
) -> None:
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


def _shards_for(new: Sequence[Unit], known: Sequence[StoredUnit]) -> dict[str, int]:
    """Choose a shard for each new unit: the lightest, taking the largest units first."""
    weights: Counter[int] = Counter()
    for stored in known:
        weights[stored.shard] += stored.unit.size
    total = weights.total() + sum(unit.size for unit in new)
    shards = range(min(MOST_SHARDS, 1 + total // BYTES_PER_SHARD))
    chosen = {}
    for unit in sorted(new, key=lambda unit: -unit.size):
        shard = min(shards, key=weights.__getitem__)
        chosen[unit.key] = shard
        weights[shard] += unit.size
    return chosen


def _peek(source: Source, unit: Unit) -> Outline:
    try:
        return source.peek(unit)
    except BusyError:
        raise
    except Exception as error:  # one unit must not keep all the others out of the list
        return Outline(unit, None, problem=log.report(error))


Backlog = Sequence[tuple[StoredUnit, Unit]]  # each unit as it was read, and as it is now

# Reading less than this takes less time than starting a worker.
SMALL_BACKLOG_BYTES = 12 * 2**20


class Reading(Struct, frozen=True):
    """What scanning one unit found."""

    stored: StoredUnit
    outline: Outline  # without its passages, of which most are stored already
    count: int  # of its passages
    passages: dict[int, bytes]  # those that are new or changed, encoded
    is_edited: bool  # so that the shard has words that the unit has lost


def unread_bytes(backlog: Backlog) -> int:
    """Estimate how much there is to read. Most units that change have only grown."""
    total = 0
    for stored, unit in backlog:
        has_grown = stored.complete and unit.size >= stored.unit.size
        total += unit.size - stored.unit.size if has_grown else unit.size
    return total


def is_small(unread: Backlog) -> bool:
    return unread_bytes(unread) <= SMALL_BACKLOG_BYTES


def by_shard(unread: Backlog) -> list[Backlog]:
    """Split a backlog into one for each shard, newest unit first."""
    jobs = defaultdict(list)
    for stored, unit in sorted(unread, key=lambda pair: -pair[1].modified):
        jobs[stored.shard].append((stored, unit))
    return list(jobs.values())


@contextmanager
def reading_units(source: Source, texts: TextIndex, backlog: Backlog) -> Iterator[list[Reading]]:
    """Scan one shard's backlog and commit its text. Leaving the block waits for any merge."""
    kept = KeptCopies(source)
    with texts.writing(shard_folder(source.home, backlog[0][0].shard)) as writer:
        readings = [_read(source, kept, writer, stored, unit) for stored, unit in backlog]
        writer.commit()
        yield readings


def _read(
    source: Source, kept: KeptCopies, writer: TextWriter, stored: StoredUnit, unit: Unit
) -> Reading:
    def store_passage(passage: Passage, entries: Sequence[Entry]) -> None:
        passages[passage.number] = encode_compressed(passage)
        is_read_again = passage.number < len(known.passages)
        if is_read_again and was_edited(known.passages[passage.number], passage, entries):
            edited.append(passage.number)
        writer.put(stored.id, passage, entries)

    with open_catalogue(source.home) as tables:
        known = tables.outline(stored)
    passages: dict[int, bytes] = {}
    edited: list[int] = []
    earlier = known if known.complete and not known.problem else None
    try:
        outline = source.scan(kept.fullest(unit, stored.session), earlier, store_passage)
    except (BusyError, UnusableIndexError):
        raise
    except Exception as error:  # one unit must not keep all the others out of the list
        outline = replace(known, unit=unit, passages=(), problem=_problem(unit, error))
        passages.clear()
    count = len(outline.passages)
    writer.remove(stored.id, count)
    remaining = {number: passage for number, passage in passages.items() if number < count}
    # An append can change a passage too, as a late result does, but it takes no words away.
    is_edited = outline.started_over and bool(edited)
    outline = replace(outline, unit=unit, passages=(), complete=True)
    return Reading(stored, outline, count, remaining, is_edited)


def _problem(unit: Unit, error: Exception) -> str:
    if isinstance(error, OSError):
        return f"Cannot read {unit.path}: {error.strerror}."
    if isinstance(error, BrowserError):
        return log.report(error)
    return f"{unit.path}: {log.report(error)}"


def read_prose(source: Source, texts: TextIndex, backlog: Backlog) -> list[int]:
    """Make the units' prompts and answers searchable until their scan. Return the units' ids."""
    with texts.writing(shard_folder(source.home, backlog[0][0].shard)) as writer:
        for stored, unit in backlog:
            for number, entries in enumerate(_prose_of(source, unit)):
                writer.put(stored.id, Passage(number, None, 0), entries)
        writer.commit()
    return [stored.id for stored, _ in backlog]


def _prose_of(source: Source, unit: Unit) -> Iterator[list[Entry]]:
    with suppress(Exception):  # its scan fails too, and records why
        yield from source.prose(unit)


def store_readings(source: Source, readings: Sequence[Reading]) -> None:
    """Write the readings to the catalogue, and sum up the sessions that they affect."""
    with open_catalogue(source.home, writing=True) as tables:
        sessions = affected_sessions(tables, (reading.stored for reading in readings))
        written = []
        for reading in readings:
            stored = tables.put_outline(reading.outline, reading.count, reading.stored.shard)
            tables.put_passages(stored.id, reading.passages)
            if reading.is_edited:
                tables.mark_stale(stored.shard)
            written.append(stored)
        write_summaries(source, tables, sessions | affected_sessions(tables, written))
