"""How the catalogue stores a value: as JSON behind a checksum, since SQLite keeps none."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from codex_browser.base.errors import UnusableIndexError
from codex_browser.model import Cost, Goal, Passage, Session, Usage

_CHECKSUM_BYTES = 4
_ZLIB_MARK = b"x"  # the first byte of zlib data; no JSON starts with it
_SESSION_USAGE = Session._fields.index("usage")
_SESSION_COST = Session._fields.index("cost")
_PASSAGE_USAGE = Passage._fields.index("usage")
_PASSAGE_REQUESTS = Passage._fields.index("requests")
_PASSAGE_GOAL = Passage._fields.index("goal")
_OFTEN_REPEATED = [
    Passage._fields.index(name)
    for name in (
        "status", "cwd", "model", "provider", "requests", "limits", "unknown_records", "changed",
        "visited", "commits", "doubtful_commits",
    )
]  # fmt: skip


def encode(value: object) -> bytes:
    data = orjson.dumps(value, default=tuple)
    return _checksum(data) + data


def encode_compressed(value: object) -> bytes:
    """Encode and compress a value. Use this for large ones that a start does not read."""
    data = zlib.compress(orjson.dumps(value, default=tuple), 1)
    return _checksum(data) + data


def decode(row: object) -> Any:
    if not isinstance(row, bytes) or row[:_CHECKSUM_BYTES] != _checksum(row[_CHECKSUM_BYTES:]):
        raise UnusableIndexError("The index is damaged: a row is not as it was written.")
    data = row[_CHECKSUM_BYTES:]
    return orjson.loads(zlib.decompress(data) if data.startswith(_ZLIB_MARK) else data)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data, 1).to_bytes(_CHECKSUM_BYTES)


def decode_session(row: object) -> Session:
    fields = decode(row)
    fields[_SESSION_USAGE] = [Usage(*usage) for usage in fields[_SESSION_USAGE]]
    fields[_SESSION_COST] = Cost(*fields[_SESSION_COST])
    return Session._make(fields)


def decode_passage(row: object, last: Passage | None = None) -> Passage:
    """Decode a passage. It shares the values that it repeats of the `last`, to save memory."""
    fields = decode(row)
    fields[_PASSAGE_USAGE] = [Usage(*usage) for usage in fields[_PASSAGE_USAGE]]
    fields[_PASSAGE_REQUESTS] = [Usage(*usage) for usage in fields[_PASSAGE_REQUESTS]]
    fields[_PASSAGE_GOAL] = fields[_PASSAGE_GOAL] and Goal(*fields[_PASSAGE_GOAL])
    if last:
        for position in _OFTEN_REPEATED:
            if fields[position] == last[position]:
                fields[position] = last[position]
    return Passage._make(fields)


def decode_passages(rows: Iterable[tuple[object]]) -> Iterator[Passage]:
    last = None
    for (row,) in rows:
        last = decode_passage(row, last)
        yield last
