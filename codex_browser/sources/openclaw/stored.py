"""What both generations keep of a session: facts from its entry, and a row of records."""

import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

import orjson

from codex_browser.ids import valid_id
from codex_browser.model import Unit
from codex_browser.sources.records import Json, integer, mapping, seconds, text

# A key names a conversation and points to its "current" session. One that it has moved on from is
# "replaced", or "superseded" if a rewind copied all of it into the next.
Standing = Literal["current", "replaced", "superseded", "deleted"]


class Facts(NamedTuple):
    """What the listing knows. It is the unit's version, so any change to it is noticed."""

    id: str
    standing: Standing = "replaced"
    key: str = ""
    name: str = ""
    title: str = ""
    window: int | None = None
    created_at: float | None = None
    running: bool = False
    archived: bool = False
    pinned: bool = False
    forked_from: str | None = None
    previous: str | None = None  # the session that its key pointed to before
    spawned_by: str = ""  # a key
    parent: str | None = None
    generation: str = ""  # differs once the transcript is rewritten, as opposed to appended to
    progress: str = ""  # differs once it is appended to
    damaged_entry: bool = False

    @classmethod
    def of(cls, unit: Unit) -> "Facts":
        return cls(*orjson.loads(unit.version))

    @classmethod
    def from_entry(cls, key: str, entry: Json) -> "Facts":
        # A group's display name is only a slug of its address.
        is_group = entry.get("chatType") in ("group", "channel")
        return cls(
            id=text(entry.get("sessionId")),
            standing="current",
            key=key,
            name=text(entry.get("label")),
            title="" if is_group else text(entry.get("displayName")),
            window=integer(entry.get("contextTokens")),
            created_at=seconds(entry.get("createdAt") or entry.get("startedAt")),
            running=entry.get("status") == "running",
            archived=bool(entry.get("archivedAt")),
            pinned=bool(entry.get("pinnedAt")),
            forked_from=valid_id(mapping(entry.get("forkSource")).get("sessionId")),
            spawned_by=text(entry.get("spawnedBy")),
        )


class Listed(NamedTuple):
    """A transcript, before the sessions of all agents are linked to each other."""

    key: str
    facts: Facts
    path: str
    size: int
    modified: float

    def as_unit(self) -> Unit:
        version = orjson.dumps(tuple(self.facts)).decode()
        return Unit(self.key, version, self.path, self.size, self.modified)


class Record(NamedTuple):
    start: int  # an offset in a file, or the number of a row
    end: int
    size: int
    body: Json | None  # None if it is damaged or too long


class Store(Protocol):
    """One transcript, open for reading."""

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]: ...

    def was_aborted(self, run: str) -> bool:
        """Whether the trace says so. Newer versions write no message for that."""
        return False
