"""Doing without a cache that can be written: the catalogue is brought up to date in memory.

Sessions are then listed and shown as they are now. The text index stays as it is, if there is one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from codex_browser.base.errors import UnusableIndexError
from codex_browser.catalogue.connection import keep_in_memory, leave_memory
from codex_browser.catalogue.indexing import (
    by_shard,
    reading_units,
    store_readings,
    take_inventory,
    unread_bytes,
)
from codex_browser.model import Entry, Passage
from codex_browser.sources.base import Source

# Every command does this reading again, so it keeps to the newest sessions. Others are only listed.
MOST_BYTES = 64 * 2**20


class _NoTexts:
    @contextmanager
    def writing(self, folder: str) -> Iterator["_NoTexts"]:
        yield self

    def put(self, unit_id: int, passage: Passage, entries: Sequence[Entry]) -> None:
        pass

    def remove(self, unit_id: int, first: int = 0) -> None:
        pass

    def commit(self) -> None:
        pass


def catch_up_in_memory(source: Source, afresh: bool) -> bool:
    """Whether it could start from the stored index. It lasts until that is next written."""
    try:
        keep_in_memory(source.home, afresh)
        _read_newest(source)
    except BaseException as error:
        leave_memory(source.home)
        if isinstance(error, UnusableIndexError) and not afresh:
            return catch_up_in_memory(source, afresh=True)
        raise
    return not afresh


def _read_newest(source: Source) -> None:
    unread = take_inventory(source, _NoTexts(), lambda: None)
    chosen, room = [], MOST_BYTES
    for each in sorted(unread, key=lambda pair: -pair[1].modified):
        if (size := unread_bytes([each])) <= room:
            chosen.append(each)
            room -= size
    for job in by_shard(chosen):
        with reading_units(source, _NoTexts(), job) as readings:
            store_readings(source, readings)
