"""How the catalogue stores a value: as JSON behind a checksum, since SQLite keeps none."""

import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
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
_USAGE_NAMES = [Usage._fields.index(name) for name in ("model", "provider")]
# A large home has tens of thousands of sessions and passages in memory, and so these are shared:
# the names that many have, and the values that one repeats of the last.
_SESSION_NAMES = [
    Session._fields.index(name) for name in ("cwd", "repo", "repo_id", "repo_root", "branch")
]
_SESSION_REPEATS = [
    Session._fields.index(name)
    for name in (
        "agent", "home", "model", "provider", "source", "limits", "unknown_records", "tags",
        "stands_for", "elsewhere",
    )
]  # fmt: skip
_PASSAGE_REPEATS = [
    Passage._fields.index(name)
    for name in (
        "status", "cwd", "model", "provider", "window", "requests", "limits", "unknown_records",
        "changed", "visited", "commits", "doubtful_commits",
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


def decode_session(row: object, last: Session | None = None) -> Session:
    fields = decode(row)
    fields[_SESSION_USAGE] = [Usage(*usage) for usage in fields[_SESSION_USAGE]]
    fields[_SESSION_COST] = Cost(*fields[_SESSION_COST])
    _share_names(fields, _SESSION_NAMES)
    if last:
        _share_repeats(fields, _SESSION_REPEATS, last)
    return Session._make(fields)


def decode_sessions(rows: Iterable[tuple[object]]) -> Iterator[Session]:
    last = None
    for (row,) in rows:
        last = decode_session(row, last)
        yield last


def decode_passage(row: object, last: Passage | None = None) -> Passage:
    fields = decode(row)
    fields[_PASSAGE_USAGE] = [_usage(usage) for usage in fields[_PASSAGE_USAGE]]
    fields[_PASSAGE_REQUESTS] = [_usage(usage) for usage in fields[_PASSAGE_REQUESTS]]
    fields[_PASSAGE_GOAL] = fields[_PASSAGE_GOAL] and Goal(*fields[_PASSAGE_GOAL])
    if last:
        _share_repeats(fields, _PASSAGE_REPEATS, last)
    return Passage._make(fields)


def decode_passages(rows: Iterable[tuple[object]]) -> Iterator[Passage]:
    last = None
    for (row,) in rows:
        last = decode_passage(row, last)
        yield last


def _usage(fields: list[Any]) -> Usage:
    _share_names(fields, _USAGE_NAMES)
    return Usage._make(fields)


def _share_names(fields: list[Any], positions: Sequence[int]) -> None:
    for position in positions:
        if isinstance(name := fields[position], str):
            fields[position] = sys.intern(name)


def _share_repeats(fields: list[Any], positions: Sequence[int], last: Sequence[object]) -> None:
    for position in positions:
        if fields[position] == last[position]:
            fields[position] = last[position]
