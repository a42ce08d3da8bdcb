"""What the catalogue asks of a full-text index, which it feeds as it reads."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from codex_browser.model import Entry, Home, Passage


class TextWriter(Protocol):
    def put(self, unit_id: int, passage: Passage, entries: Sequence[Entry]) -> None:
        """Replaces any earlier text of the unit's passage with that number."""

    def remove(self, unit_id: int, first: int = 0) -> None:
        """Removes the unit's passages from this number on."""

    def commit(self) -> None: ...


class TextIndex(Protocol):
    """A home's text lies in a few shards, so that several processes can write at once, and so
    that erasing a session rebuilds only a part. It is pickled for those processes."""

    def writing(self, folder: str) -> AbstractContextManager[TextWriter]:
        """Leaving waits for any merge. Raises UnusableIndexError if the shard is damaged."""


class SwappableIndex(TextIndex, Protocol):
    def swap(self, draft: str, folder: str) -> None:
        """Put a draft's text in a shard's place, also under a reader. The old text is left in
        the draft's folder."""


def shard_folder(home: Home, shard: int) -> str:
    return os.path.join(home.cache, f"text-{shard}")
