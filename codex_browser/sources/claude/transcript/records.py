"""Lines of a transcript as records, in an order in which parents come first."""

import sys
from collections import deque
from collections.abc import Container, Iterator
from hashlib import blake2b
from typing import BinaryIO

from codex_browser.sources.jsonl import read_lines
from codex_browser.sources.records import Json, mapping, parse_time, text

DAMAGED = "(damaged)"

# How far on a parent is looked for. Those that come late follow within a few lines.
_LOOKAHEAD_RECORDS, _LOOKAHEAD_BYTES = 200, 4 * 2**20


def digest(uuid: str) -> str:
    """A third of a uuid's length, since the index keeps one for every record."""
    return blake2b(uuid.encode(), digest_size=6).hexdigest() if uuid else ""


class Record:
    """Millions of these are made, so it is a plain class and its time is parsed on demand."""

    __slots__ = ("body", "end", "kind", "start", "uuid")

    def __init__(self, kind: str, body: Json, start: int, end: int) -> None:
        self.kind, self.body, self.start, self.end = kind, body, start, end
        self.uuid = text(body.get("uuid"))

    @property
    def parent(self) -> str:
        return text(self.body.get("parentUuid"))

    @property
    def time(self) -> float | None:
        return parse_time(self.body.get("timestamp"))

    @property
    def message(self) -> Json:
        return mapping(self.body.get("message"))

    @property
    def blocks(self) -> list[Json]:
        return blocks_of(self.message.get("content"))

    @property
    def in_sidechain(self) -> bool:
        return bool(self.body.get("isSidechain"))

    @property
    def is_compaction(self) -> bool:
        return self.kind == "system" and self.body.get("subtype") == "compact_boundary"


def blocks_of(content: object) -> list[Json]:
    if isinstance(content, list):
        return [block for block in content if isinstance(block, dict)]
    return [{"type": "text", "text": content}] if isinstance(content, str) else []


def read_records(stream: BinaryIO, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
    for line in read_lines(stream, start, end):
        kind = DAMAGED if line.record is None else text(line.record.get("type"))
        yield Record(kind, line.record or {}, line.start, line.end)


def parents_first(records: Iterator[Record], seen: Container[str]) -> Iterator[Record]:
    """Some releases write a record before its parent. `seen` has the digests of those yielded."""
    ahead: deque[Record] = deque()

    def take(uuid: str) -> Record | None:
        for record in ahead:
            if record.uuid == uuid:
                ahead.remove(record)
                return record
        while not ahead or (
            len(ahead) < _LOOKAHEAD_RECORDS and ahead[-1].end - ahead[0].start < _LOOKAHEAD_BYTES
        ):
            following = next(records, None)
            if following is None or following.uuid == uuid:
                return following
            ahead.append(following)
        return None

    while record := ahead.popleft() if ahead else next(records, None):
        line = [record]
        while (uuid := line[-1].parent) and digest(uuid) not in seen and (parent := take(uuid)):
            line.append(parent)
        yield from reversed(line)
