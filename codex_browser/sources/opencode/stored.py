"""What every generation of OpenCode stores: sessions of messages, and messages of parts."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from msgspec import Struct

from codex_browser.sources import jsonl
from codex_browser.sources.records import Json, mapping, seconds, text

# A listing cannot weigh a session without reading it, so it goes by this typical size.
MESSAGE_BYTES = 8 * 1024


class Header(NamedTuple):
    """A session without its messages. It is kept in the catalogue as a list."""

    title: str
    directory: str
    project: str
    parent: str | None
    created_at: float
    updated_at: float
    archived: bool
    revert: Json  # where a pending undo starts


class StoredMessage(Struct, frozen=True):
    """`info` or a part is empty where it is damaged, or too large to hold."""

    id: str
    info: Json
    parts: list[Json]
    size: int

    @property
    def from_user(self) -> bool:
        if self.info:
            return self.info.get("role") == "user"
        return not any(part.get("type") in ("step-start", "tool") for part in self.parts)

    def time(self, name: str) -> float | None:
        return seconds(mapping(self.info.get("time")).get(name))


class StoredSession(Protocol):
    header: Header

    def stamps(self) -> dict[str, object]:
        """The ids of its messages in order, each with a value that changes when it does."""

    def message(self, message_id: str) -> StoredMessage | None: ...


def fingerprint(values: Iterable[object]) -> str:
    return f"{zlib.crc32(ascii(list(values)).encode()):08x}"


def parse_object(data: bytes | str) -> Json:
    """Empty if it is no JSON object."""
    return jsonl.parse_object(data) or {}


def stored_message(
    message_id: str, info: Json, size: int, parts: Iterable[tuple[Json, int]]
) -> StoredMessage:
    """Takes the parts one at a time, each with its size, as there may be many large images."""
    kept = []
    for part, length in parts:
        _drop_file_data(part)
        kept.append(part)
        size += length
    return StoredMessage(message_id, info, kept, size)


def _drop_file_data(part: Json) -> None:
    """Only a file's size is shown, which stays as `bytes`."""
    mapping(part.get("state")).pop("attachments", None)  # the files that a tool returned
    if part.get("type") == "file":
        encoded = text(part.pop("url", None)).partition(";base64,")[2]
        part["bytes"] = len(encoded) * 3 // 4


def objects(value: object) -> list[Json]:
    return [mapping(each) for each in value] if isinstance(value, list) else []


def error_text(error: object) -> str:
    """A tool's error is text, and a reply's is an object."""
    fields = mapping(error)
    said = mapping(fields.get("data")).get("message") or fields.get("message")
    return text(error) or text(said) or text(fields.get("name"))
