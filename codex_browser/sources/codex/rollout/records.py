"""Lines of a rollout as records, whichever generation wrote them."""

import sys
from collections.abc import Iterator
from typing import BinaryIO

import orjson

from codex_browser.sources.records import MALFORMED, MAX_RECORD_BYTES, Json, parse_time, text

# Enough of a line to see its type.
HEAD_BYTES = 160


class Record:
    """Millions of these are made, so it is a plain class and its time is parsed on demand."""

    __slots__ = ("bare", "body", "end", "kind", "stamp", "start")

    def __init__(
        self, kind: str, body: Json, start: int, end: int, stamp: object = None, bare: bool = False
    ) -> None:
        self.kind = kind  # "event:task_started", "item:UserMessage", "response:message", …
        self.body, self.start, self.end, self.stamp, self.bare = body, start, end, stamp, bare

    @property
    def time(self) -> float | None:
        return parse_time(self.stamp)

    @property
    def turn_id(self) -> str | None:
        labels = self.body.get("internal_chat_message_metadata_passthrough")
        source = labels if isinstance(labels, dict) and "turn_id" in labels else self.body
        return text(source.get("turn_id")) or None

    @property
    def is_made_up(self) -> bool:
        """Of a turn's end: migration writes one after the next prompt, with that prompt's time."""
        return (self.turn_id or "").startswith("rollout-")


def read_records(stream: BinaryIO, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
    """Records between two offsets. With no `end`, a last line that is still being written waits."""
    stream.seek(start)
    while (room := end - start) > 0 and (
        line := stream.readline(room if room < MAX_RECORD_BYTES else MAX_RECORD_BYTES)
    ):
        stop = start + len(line)
        try:
            yield _record(line if start else line.removeprefix(b"\xef\xbb\xbf"), start, stop)
        except MALFORMED:
            whole, head = line.endswith(b"\n"), line[:HEAD_BYTES]
            if not whole and len(line) == MAX_RECORD_BYTES:
                line = head
                while not whole and (rest := stream.readline(2**20)):
                    stop, whole = stop + len(rest), rest.endswith(b"\n")
            elif not whole and end == sys.maxsize:
                return
            # Compactions repeat the history with its images, so they are the lines that get huge.
            facts = {"compacted": b'"type":"compacted"' in head}
            yield Record("damaged" if line.strip() else "blank", facts, start, stop)
        start = stop


def _record(line: bytes, start: int, end: int) -> Record:
    if end - start == MAX_RECORD_BYTES:
        raise ValueError("the line is too long")
    data = orjson.loads(line)
    kind, body = data.get("type"), data.get("payload")
    if not isinstance(body, dict):
        if kind is None and "role" in data:
            kind = "message"
        if kind is None:
            return Record("session_meta" if "id" in data else "blank", data, start, end, bare=True)
        return Record("response:" + kind, data, start, end, bare=True)
    if kind == "response_item":
        kind = "response:" + body.get("type", "message")
    elif kind != "event_msg":
        kind = "" + kind  # raises unless it is a string
    elif body["type"] == "item_completed":
        turn_id, body = body.get("turn_id"), body["item"]
        kind, body["turn_id"] = "item:" + body["type"], turn_id
        if kind == "item:Extension":
            kind = "extension:" + text(body.get("kind"))
    else:
        kind = "event:" + body["type"]
    return Record(kind, body, start, end, data.get("timestamp"))
