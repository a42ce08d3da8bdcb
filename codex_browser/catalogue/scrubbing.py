"""Clearing the words of removed sessions out of the text index.

A shard keeps a removed word in its dictionary, so it has to be written again. That happens beside
it and without the index's lock, so searching and indexing go on meanwhile.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from codex_browser.base import system
from codex_browser.base.files import exclusively, is_locked
from codex_browser.catalogue.cache_folder import LOCK_FILE, open_catalogue, shard_folder
from codex_browser.catalogue.indexing import SwappableIndex, TextIndex, TextWriter
from codex_browser.catalogue.tables import StoredUnit
from codex_browser.model import Home
from codex_browser.sources.protocol import Outline, Source

# Up to this much is read again in about the time that a process takes to start.
QUICK_BYTES = 4 * 2**20
_SCRUB_LOCK = "scrub.lock"
_DRAFT_PREFIX = "draft-"


def bytes_to_scrub(home: Home) -> int | None:
    """Return how much `scrub` would read, or None if the index is clean."""
    with open_catalogue(home) as tables:
        shards = tables.stale_shards()
        if not shards:
            return None
        return sum(stored.unit.size for shard in shards for stored in tables.units(shard=shard))


def is_scrubbing(home: Home) -> bool:
    return is_locked(os.path.join(home.cache, _SCRUB_LOCK))


def scrub(source: Source, texts: SwappableIndex) -> None:
    """Write each stale shard again. One that loses more meanwhile is left for the next time."""
    home = source.home
    with exclusively(os.path.join(home.cache, _SCRUB_LOCK)):
        with open_catalogue(home) as tables:
            shards = tables.stale_shards()
        for shard in shards:
            with _draft_folder(home) as folder:
                _scrub_shard(_Draft(source, texts, shard, folder), texts)


def remove_drafts(home: Home) -> None:
    for folder in list(Path(home.cache).glob(f"{_DRAFT_PREFIX}*")):
        with suppress(FileNotFoundError):
            # Under a new name, whoever is writing it can add nothing more.
            renamed = folder.rename(_new_draft_path(home))
            system.remove_mapped(renamed, aside=os.path.dirname(home.cache))


def _new_draft_path(home: Home) -> str:
    return os.path.join(home.cache, _DRAFT_PREFIX + os.urandom(4).hex())


@contextmanager
def _draft_folder(home: Home) -> Iterator[str]:
    try:
        yield _new_draft_path(home)
    finally:
        remove_drafts(home)  # with any that a killed run left


def _scrub_shard(draft: "_Draft", texts: SwappableIndex) -> None:
    home = draft.source.home
    if not draft.catch_up():
        return
    with exclusively(os.path.join(home.cache, LOCK_FILE)):
        if not draft.catch_up():
            return
        texts.swap(draft.folder, shard_folder(home, draft.shard))
        remove_drafts(home)
        with open_catalogue(home, writing=True) as tables:
            tables.mark_clean(draft.shard)


class _Draft:
    """A new copy of one shard's text."""

    def __init__(self, source: Source, texts: TextIndex, shard: int, folder: str) -> None:
        self.source = source
        self.shard = shard
        self.folder = folder
        self._texts = texts
        self._identity: int | None = None  # of the catalogue, which a rebuild changes
        self._read: dict[int, Outline] = {}  # by the unit's id

    def catch_up(self) -> bool:
        """Read what the draft lacks. Return whether it can take the shard's place."""
        with open_catalogue(self.source.home) as tables:
            identity = tables.revision().identity
            units = tables.units(shard=self.shard)
            counts = tables.passage_counts(self.shard)
        if self._read.keys() - counts.keys():
            return False
        has_begun = self._identity is not None
        if has_begun and (identity != self._identity or not os.path.isdir(self.folder)):
            return False
        self._identity = identity
        with self._texts.writing(self.folder) as writer:
            for stored in units:
                if stored.id in counts and not self._add(writer, stored, counts[stored.id]):
                    return False
            writer.commit()
        return True

    def _add(self, writer: TextWriter, stored: StoredUnit, count: int) -> bool:
        """Read on in one unit. Return False if it has lost any of its passages."""
        earlier = self._read.get(stored.id)
        if earlier and earlier.unit == stored.unit:
            return True
        unit = self.source.current(stored.unit)
        if unit is None:
            return False
        outline = self.source.scan(unit, earlier, partial(writer.put, stored.id))
        self._read[stored.id] = outline
        least = max(count, len(earlier.passages)) if earlier else count
        if len(outline.passages) < least:
            return False
        writer.remove(stored.id, len(outline.passages))
        return True
