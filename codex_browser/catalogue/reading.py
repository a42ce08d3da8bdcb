"""The work of indexing: units in, their text into a shard and their outlines back. Any process
can do it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base import log
from codex_browser.base.errors import BrowserError, UnusableIndexError
from codex_browser.catalogue.database import open_catalogue
from codex_browser.catalogue.kept import KeptCopies
from codex_browser.catalogue.rows import encode_compressed
from codex_browser.catalogue.summaries import affected_sessions, write_summaries
from codex_browser.catalogue.tables import Stored
from codex_browser.catalogue.texts import TextIndex, TextWriter, shard_folder
from codex_browser.model import Entry, Passage, Unit
from codex_browser.sources.base import BusyError, Outline, Source

Job = Sequence[tuple[Stored, Unit]]  # each unit as it was read, and as it is now

# Less than this is read sooner than a worker starts.
SMALL_BACKLOG_BYTES = 12 * 2**20


class Reading(Struct, frozen=True):
    stored: Stored
    outline: Outline  # without its passages, of which most are stored already
    count: int  # of its passages
    passages: dict[int, bytes]  # those that are new or changed, encoded


def unread_bytes(job: Job) -> int:
    """A guess: most units that change have only grown."""
    return sum(
        unit.size - stored.unit.size
        if stored.complete and unit.size >= stored.unit.size
        else unit.size
        for stored, unit in job
    )


def is_small(unread: Job) -> bool:
    return unread_bytes(unread) <= SMALL_BACKLOG_BYTES


def by_shard(unread: Job) -> list[Job]:
    """Newest first within each."""
    jobs = defaultdict(list)
    for stored, unit in sorted(unread, key=lambda pair: -pair[1].modified):
        jobs[stored.shard].append((stored, unit))
    return list(jobs.values())


@contextmanager
def reading_units(source: Source, texts: TextIndex, job: Job) -> Iterator[list[Reading]]:
    """Their text is committed on entering. Leaving can take a second, if the shard is merged."""
    kept = KeptCopies(source)
    with texts.writing(shard_folder(source.home, job[0][0].shard)) as writer:
        readings = [_read(source, kept, writer, stored, unit) for stored, unit in job]
        writer.commit()
        yield readings


def _read(
    source: Source, kept: KeptCopies, writer: TextWriter, stored: Stored, unit: Unit
) -> Reading:
    def found(passage: Passage, entries: Sequence[Entry]) -> None:
        passages[passage.number] = encode_compressed(passage)
        writer.put(stored.id, passage, entries)

    with open_catalogue(source.home) as tables:
        known = tables.outline(stored)
    passages: dict[int, bytes] = {}
    earlier = known if known.complete and not known.problem else None
    try:
        outline = source.scan(kept.fullest(unit, stored.session), earlier, found)
    except (BusyError, UnusableIndexError):
        raise
    except Exception as error:  # one unit must not keep all the others out of the list
        outline = replace(known, unit=unit, passages=(), problem=_problem(unit, error))
        passages.clear()
    count = len(outline.passages)
    writer.remove(stored.id, count)
    standing = {number: passage for number, passage in passages.items() if number < count}
    return Reading(stored, replace(outline, unit=unit, passages=(), complete=True), count, standing)


def _problem(unit: Unit, error: Exception) -> str:
    if isinstance(error, OSError):
        return f"Cannot read {unit.path}: {error.strerror}."
    return (
        log.report(error)
        if isinstance(error, BrowserError)
        else f"{unit.path}: {log.report(error)}"
    )


def store_readings(source: Source, readings: Sequence[Reading]) -> None:
    with open_catalogue(source.home, writing=True) as tables:
        sessions = affected_sessions(tables, (reading.stored for reading in readings))
        written = []
        for reading in readings:
            stored = tables.put_outline(reading.outline, reading.count, reading.stored.shard)
            tables.put_passages(stored.id, reading.passages)
            written.append(stored)
        write_summaries(source, tables, sessions | affected_sessions(tables, written))
