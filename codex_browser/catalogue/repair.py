"""Repairing an index that cannot be used. Other modules only raise an error.

    Damage shows                 What is done                           By
    in a check of all its files  empty the index                        clear_if_damaged
    while it is written          empty it, and write again              write_or_start_over
    as a command loads it        update that home, or else rebuild it   mend_unloadable
    as a command searches        the same, and search again             with_sound_index
    on the screen                ask the indexer, once a minute         BackgroundRepair

Where the cache cannot be written, the catalogue is brought up to date in memory instead. Sessions
are then listed and shown as they are now, and the text index stays as it is, if there is one.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError, UnusableIndexError, UnwritableIndexError
from codex_browser.catalogue.cache_folder import (
    keep_in_memory,
    leave_memory,
    note_checked,
    open_catalogue,
    shard_folder,
    start_afresh,
    write_lock,
)
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.indexing import (
    TextIndex,
    by_shard,
    reading_units,
    store_readings,
    unread_bytes,
    update_listing,
)
from codex_browser.catalogue.library import SLOW_HOME_SECONDS, Library
from codex_browser.model import Entry, Home, Passage
from codex_browser.sources.protocol import Source

# Every command does this reading again, so it keeps to the newest sessions. Others are only listed.
MOST_BYTES = 64 * 2**20
# Damage that is back sooner than this is reported, since another rebuild would not cure it.
REBUILD_SECONDS = 60

_WITHOUT_NEW_TEXT = "A search does not see the latest turns."
_WITHOUT_TEXT = "A search sees only titles, repositories and branches, not what was said or done."

T = TypeVar("T")


def clear_if_damaged(home: Home, texts: TextIndex, waiting: Callable[[], object]) -> None:
    """Check the whole index, and empty it if it is damaged, outdated or absent."""
    try:
        with write_lock(home, waiting):
            if _is_whole(home, texts):
                note_checked(home)
            else:
                start_afresh(home)
    except UnwritableIndexError:
        if not _is_whole(home, _NoTexts()):  # a search checks the shards that it opens
            raise


def _is_whole(home: Home, texts: TextIndex) -> bool:
    with suppress(UnusableIndexError):
        with open_catalogue(home) as tables:
            tables.check()
            shards = tables.passages_by_shard()
        for shard in shards:
            texts.check(shard_folder(home, shard))
        return True
    return False


def write_or_start_over(home: Home, write: Callable[[], object]) -> None:
    """Write, and on damage empty the index and write again. Call it inside `write_lock`."""
    retry_after_rebuild(write, lambda: start_afresh(home))


def retry_after_rebuild(work: Callable[[], T], rebuild: Callable[[], object]) -> T:
    try:
        return work()
    except UnusableIndexError:
        rebuild()
        return work()


def unloadable_homes(library: Library) -> list[IndexedHome]:
    """Return the homes whose index was found damaged or absent at the last refresh."""
    failures = library.failures
    return [
        index for index in library.homes if isinstance(failures.get(index.path), UnusableIndexError)
    ]


def mend_unloadable(
    library: Library, mend: Callable[[IndexedHome], object], skipped: Collection[str]
) -> dict[str, BrowserError]:
    """Mend the indexes that did not load. Return why that failed, by the home's path."""
    errors = {}
    for index in unloadable_homes(library):
        if index.path in skipped:
            continue
        try:
            mend(index)
        except BrowserError as error:
            errors[index.path] = error
        else:
            library.refresh(SLOW_HOME_SECONDS)
    return errors


class BackgroundRepair:
    """Repair for a process that only reads, while an indexer process writes.

    The indexer's `reports` map a home's path to its problem, which is empty when all is well.
    """

    def __init__(self, library: Library, request_rebuild: Callable[[str], object]) -> None:
        self._library = library
        self._request_rebuild = request_rebuild
        self._requested_at: dict[str, float] = {}
        self._gaps: dict[str, str | None] = {}  # of the homes that are read into memory

    def was_rebuilt(self, path: str) -> bool:
        return path in self._requested_at

    def rebuild(self, paths: Iterable[str], reports: Mapping[str, str]) -> list[str]:
        """Ask to rebuild the homes that reported no problem. Return those that it did not cure."""
        past_repair = []
        now = time.monotonic()
        for path in paths:
            if reports.get(path) != "":
                continue
            if self.was_rebuilt(path) and now - self._requested_at[path] < REBUILD_SECONDS:
                past_repair.append(path)
            else:
                self._requested_at[path] = now
                self._request_rebuild(path)
        return past_repair

    def do_without_caches(self, reports: Mapping[str, str]) -> list[str]:
        """Read the homes that can have no index into memory. Return what a search then lacks."""
        for index in self._library.homes:
            if not reports.get(index.path):
                if self._gaps.pop(index.path, None):
                    leave_memory(index.home)
                    self._library.refresh()
            elif index in unloadable_homes(self._library):
                self._gaps[index.path] = do_without_cache(index, self._library, afresh=True)
        return [gap for gap in self._gaps.values() if gap]


def do_without_cache(index: IndexedHome, library: Library, afresh: bool) -> str | None:
    """Read a home into memory. Return what answers then lack, or None if that failed too."""
    try:
        has_texts = _catch_up_in_memory(index.source, afresh)
    except BrowserError:
        return None
    library.refresh(SLOW_HOME_SECONDS)
    if has_texts and index in unloadable_homes(library):
        return do_without_cache(index, library, afresh=True)
    gap = _WITHOUT_NEW_TEXT if has_texts else _WITHOUT_TEXT
    unread = sum(session.turn_count is None for session in index.sessions.values())
    if unread:
        gap += f" The turns of {plural(unread, 'session')} are neither searched nor counted."
    return gap


class _NoTexts:
    """A text index that takes everything and keeps nothing."""

    @contextmanager
    def writing(self, folder: str) -> Iterator["_NoTexts"]:
        yield self

    def check(self, folder: str) -> None:
        pass

    def put(self, unit_id: int, passage: Passage, entries: Sequence[Entry]) -> None:
        pass

    def remove(self, unit_id: int, first: int = 0) -> None:
        pass

    def commit(self) -> None:
        pass


def _catch_up_in_memory(source: Source, afresh: bool) -> bool:
    """Update a copy of the catalogue. Return whether it could start from the stored one."""
    try:
        keep_in_memory(source.home, afresh)
        _read_newest(source)
    except BaseException as error:
        leave_memory(source.home)
        if isinstance(error, UnusableIndexError) and not afresh:
            return _catch_up_in_memory(source, afresh=True)
        raise
    return not afresh


def _read_newest(source: Source) -> None:
    unread = update_listing(source, _NoTexts(), lambda: None)
    chosen = []
    room = MOST_BYTES
    for pending in sorted(unread, key=lambda pair: -pair[1].modified):
        if (size := unread_bytes([pending])) <= room:
            chosen.append(pending)
            room -= size
    for backlog in by_shard(chosen):
        with reading_units(source, _NoTexts(), backlog) as readings:
            store_readings(source, readings)
