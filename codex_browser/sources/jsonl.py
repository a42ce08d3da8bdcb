"""Files with one JSON object on each line, plain or compressed, that may be growing."""

import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct

from codex_browser.base.files import (
    begins_with,
    file_begins_with,
)
from codex_browser.sources.json_values import MAX_RECORD_BYTES, Json, parse_object

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["zstd"]  # so that other modules need not choose between the two

_BUFFER_BYTES = 2**16
_STRETCH_BYTES = 2**19
# A frame that zstd skips. It tells a file that we packed from one that was zstd to begin with.
_PACKED = b"\x50\x2a\x4d\x18\x0d\0\0\0codex-browser"


class Line(Struct, frozen=True):
    start: int
    end: int
    record: Json | None  # None if it is damaged or too long


class _Decompressed(io.RawIOBase):
    """A zstd stream that ends where it is damaged, with one more line to count as lost."""

    def __init__(self, source: str | BinaryIO) -> None:
        self._stream = zstd.ZstdFile(source)
        self._faults = (EOFError, zstd.ZstdError)
        self._damaged = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._damaged = False
        try:
            return self._stream.seek(offset, whence)
        except self._faults:
            self._damaged = True
            return offset

    def readinto(self, buffer: Any) -> int:
        if self._damaged:
            return 0
        try:
            data = self._stream.read1(len(buffer))
        except self._faults:
            self._damaged = True
            data = b"?\n"[-len(buffer) :]
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()
        super().close()


def decompressing(source: str | BinaryIO) -> BinaryIO:
    return io.BufferedReader(_Decompressed(source), _BUFFER_BYTES)


def open_jsonl(path: str) -> BinaryIO:
    """Open a file that may be compressed: by its agent, or by `pack`."""
    if path.endswith(".zst") or is_packed(path):
        return decompressing(path)
    return open(path, "rb", buffering=_BUFFER_BYTES)


def pack(path: str | os.PathLike[str]) -> Iterator[bytes]:
    """Yield a file compressed, in a form that is recognised whatever it is called."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})
    yield _PACKED
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            yield compressor.compress(chunk)
    yield compressor.flush()


def is_packed(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(len(_PACKED)) == _PACKED


def read_lines(stream: BinaryIO, start: int = 0, end: int = sys.maxsize) -> Iterator[Line]:
    """Yield the lines that begin between two offsets, but not one that is still being written."""
    stream.seek(start)
    while start < end and (line := stream.readline(MAX_RECORD_BYTES)):
        stop = start + len(line)
        is_whole = line.endswith(b"\n")
        if not is_whole and len(line) == MAX_RECORD_BYTES:
            stop += skip_rest_of_line(stream)
            yield Line(start, stop, None)
        elif not line.isspace():
            record = parse_object(line if start else line.removeprefix(b"\xef\xbb\xbf"))
            if record is None and not is_whole:
                return
            yield Line(start, stop, record)
        start = stop


def skip_rest_of_line(stream: BinaryIO) -> int:
    """Read past the end of the line without keeping it, and return how many bytes that was."""
    skipped = 0
    while chunk := stream.readline(2**20):
        skipped += len(chunk)
        if chunk.endswith(b"\n"):
            break
    return skipped


def stretches(path: str, first: int, is_wanted: Callable[[bytes], object]) -> Iterator[BinaryIO]:
    """Yield the wanted lines that begin in each half megabyte of a file, from number `first` on."""
    with open_jsonl(path) as stream:
        position = first * _STRETCH_BYTES
        end = position + _STRETCH_BYTES
        if first:  # a line that begins earlier belongs to the stretch before
            stream.seek(position - 1)
            position += len(stream.readline(MAX_RECORD_BYTES)) - 1
        wanted: list[bytes] = []
        while line := stream.readline(MAX_RECORD_BYTES):
            while position >= end:
                yield io.BytesIO(b"".join(wanted))
                wanted = []
                end += _STRETCH_BYTES
            if is_wanted(line) and line.endswith(b"\n"):
                wanted.append(line)
            position += len(line)
        yield io.BytesIO(b"".join(wanted))


def checksum_of_ends(stream: BinaryIO, end: int, most_bytes: int) -> int:
    """Return a checksum of the start and the end of the bytes before `end`.

    It tells a file that grew from one that was rewritten.
    """
    span = min(end, most_bytes)
    stream.seek(0)
    head = stream.read(span)
    stream.seek(end - span)
    return zlib.crc32(stream.read(span), zlib.crc32(head))


def unpacked_size(path: Path) -> int:
    with open_jsonl(str(path)) as file:
        return sum(map(len, iter(partial(file.read, 2**20), b"")))


def content_begins_with(longer: Path, start: Path) -> bool:
    """Return whether one file begins with another, once both are decompressed."""
    if file_begins_with(longer, start):  # also a compressed file that was cut short
        return True
    with open_jsonl(str(longer)) as one, open_jsonl(str(start)) as other:
        return begins_with(one, other)
