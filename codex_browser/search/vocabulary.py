"""A shard's distinct words as plain text, one file for each kind.

Tantivy finds a word by its start. For the middle of a word it has to walk its whole dictionary,
which takes thirty times as long as a scan of this text. Words of removed passages stay in it.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from codex_browser.base.errors import UnusableIndexError
from codex_browser.base.files import replace_file
from codex_browser.sources.jsonl import zstd

_CHECKSUM: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}


class Vocabulary:
    def __init__(self, folder: Path, kind: str) -> None:
        self._path = _path(folder, kind)
        try:
            self._compressed = self._path.read_bytes()
        except FileNotFoundError as error:
            raise UnusableIndexError(f"The index is damaged: {self._path} is gone.") from error

    @staticmethod
    def create(folder: Path, kind: str) -> None:
        replace_file(str(_path(folder, kind)), zstd.compress(b"\n", options=_CHECKSUM))

    @cached_property
    def _text(self) -> bytes:
        """Each word stands between two newlines."""
        with self._finding_damage():
            return zstd.decompress(self._compressed)

    @contextmanager
    def _finding_damage(self) -> Iterator[None]:
        try:
            yield
        except (zstd.ZstdError, EOFError) as error:
            raise UnusableIndexError(f"The index is damaged: {self._path}: {error}.") from error

    def containing(self, piece: str) -> Iterator[str]:
        """The words that hold `piece`. A newline in it stands for the start or the end of one."""
        text, wanted = self._text, piece.encode()
        found = text.find(wanted)
        while found >= 0:
            start = text.rfind(b"\n", 0, found + 1) + 1
            end = text.find(b"\n", start)
            yield text[start:end].decode()
            found = text.find(wanted, end)

    def lacking(self, words: set[bytes]) -> set[bytes]:
        new = set(words)
        with self._finding_damage(), zstd.ZstdFile(io.BytesIO(self._compressed)) as stored:
            while batch := stored.read(2**20) + stored.readline():
                new.difference_update(batch.split())
        return new

    def add(self, new: set[bytes]) -> None:
        if new:
            added = zstd.compress(b"\n".join(sorted(new)) + b"\n", options=_CHECKSUM)
            replace_file(str(self._path), [self._compressed, added])


def _path(folder: Path, kind: str) -> Path:
    return folder / f"{kind}.words"
