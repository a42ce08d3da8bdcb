"""Listing and opening OpenClaw's transcripts.

They are files up to 2026.7.1, and since then rows in a SQLite database for each agent. That
database also holds credentials, so only named tables are read.
"""

import io
import os
import re
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any, BinaryIO, Literal, NamedTuple

import orjson
from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.ids import UUID, id_from_name, valid_id
from codex_browser.model import Home, Unit
from codex_browser.sources.file_listing import find_files, list_folder
from codex_browser.sources.json_values import (
    MAX_RECORD_BYTES,
    Json,
    integer,
    mapping,
    parse_object,
    seconds,
    text,
)
from codex_browser.sources.jsonl import decompressing, open_jsonl, read_lines, zstd
from codex_browser.sources.logs import FileLog, Log, Record
from codex_browser.sources.protocol import BusyError, unknown_format
from codex_browser.sources.sqlite import columns, reading, settled_version

_NEWEST_SCHEMA = 23
_DATABASE_NAME = "openclaw-agent.sqlite"
# Measuring a transcript would read all of it, so the listing guesses from its number of rows.
_BYTES_PER_ROW = 2000
_COLD = "session_transcript_cold_archives"
_TRACE = "trajectory_runtime_events"
_REWRITES = "transcript_rewrite_watermarks"
# Traces (ID.trajectory.jsonl) and checkpoints (ID.checkpoint.ID.jsonl) are no sessions.
_FILE_NAME = re.compile(
    r"(?!.*\.(?:trajectory|checkpoint|acp-stream)\.)(?P<stem>.+?)\.jsonl"
    r"(?:\.(?P<suffix>reset|deleted)\.[\w.-]+)?"
)

# A key names a conversation and points to its "current" session. One that it has moved on from is
# "replaced", or "superseded" if a rewind copied all of it into the next.
TranscriptStatus = Literal["current", "replaced", "superseded", "deleted"]


class Metadata(NamedTuple):
    """What the listing knows of a transcript. It is the unit's version, so a change is noticed."""

    id: str
    status: TranscriptStatus = "replaced"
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
    backend_sessions: Sequence[str] = ()  # in which Claude Code or another program runs its turns
    generation: str = ""  # differs once its rows are rewritten, as opposed to appended to
    progress: str = ""  # differs once it is appended to
    damaged_entry: bool = False

    @classmethod
    def of(cls, unit: Unit) -> "Metadata":
        return cls(*orjson.loads(unit.version))

    @classmethod
    def from_entry(cls, key: str, entry: Json) -> "Metadata":
        # A group's display name is only a slug of its address.
        is_group = entry.get("chatType") in ("group", "channel")
        return cls(
            id=text(entry.get("sessionId")),
            status="current",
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
            backend_sessions=_backend_sessions(entry),
        )


def _backend_sessions(entry: Json) -> list[str]:
    """Return the ids of the sessions that an entry is bound to, in any of its three spellings."""
    ids = [entry.get("claudeCliSessionId"), *mapping(entry.get("cliSessionIds")).values()]
    for binding in mapping(entry.get("cliSessionBindings")).values():
        ids.append(mapping(binding).get("sessionId"))
    return sorted(set(filter(None, map(valid_id, ids))))


class StoredTranscript(Struct, frozen=True):
    key: str  # AGENT/NAME
    metadata: Metadata
    path: str
    size: int
    modified: float

    @property
    def agent(self) -> str:
        return self.key.partition("/")[0]

    def as_unit(self) -> Unit:
        version = orjson.dumps(tuple(self.metadata)).decode()
        return Unit(self.key, version, self.path, self.size, self.modified)

    def with_metadata(self, **changes: Any) -> "StoredTranscript":
        return replace(self, metadata=self.metadata._replace(**changes))


def in_database(path: str) -> bool:
    return os.path.basename(path) == _DATABASE_NAME


# Listing


class Storage:
    """The transcripts of all of a home's agents. What it read is kept until its file changes."""

    def __init__(self, home: Home) -> None:
        self._root = home / "agents"
        self._stores: dict[str, tuple[_Database, _SessionsFolder]] = {}

    def agent_folders(self, problems: list[str]) -> list[str]:
        entries = list_folder(self._root, problems)
        return sorted(entry.path for entry in entries if entry.name.isprintable())

    def transcripts(self, problems: list[str]) -> list[StoredTranscript]:
        transcripts = []
        for database, folder in self._agents(problems):
            transcripts += database.transcripts(problems)
            transcripts += folder.transcripts(problems)
        return _with_parents(transcripts)

    def current_sessions(self) -> dict[str, Metadata]:
        """Return the session that each key points to. This is quicker than a listing."""
        known: list[Metadata] = []
        for database, folder in self._agents([]):
            known += folder.entries([]).values()
            known += [transcript.metadata for transcript in database.transcripts([])]
        return {metadata.key: metadata for metadata in known if metadata.status == "current"}

    def database_sessions(self) -> dict[str, Metadata]:
        """Return the transcripts that databases hold, by id."""
        rows = [stored.metadata for stored in self.transcripts([]) if in_database(stored.path)]
        return {metadata.id: metadata for metadata in rows}

    def unreadable_entries(self) -> list[str]:
        """Return why entries, which hold OpenClaw's own pins, cannot be read."""
        problems: list[str] = []
        for database, folder in self._agents([]):
            folder.entries(problems)
            problems += database.damaged_entries()
        return problems

    def _agents(self, problems: list[str]) -> Iterator[tuple["_Database", "_SessionsFolder"]]:
        for path in self.agent_folders(problems):
            if path not in self._stores:
                self._stores[path] = _Database(path), _SessionsFolder(path)
            yield self._stores[path]


def _with_parents(transcripts: Sequence[StoredTranscript]) -> list[StoredTranscript]:
    """Give each subagent its parent's id. It names only a key, which may have moved on since."""
    by_key = defaultdict(list)
    for transcript in transcripts:
        if transcript.metadata.status != "superseded":
            by_key[transcript.metadata.key].append(transcript)
    linked = []
    for child in transcripts:
        if key := child.metadata.spawned_by:
            child = child.with_metadata(
                parent=_open_at(child.metadata.created_at or 0, by_key[key])
            )
        linked.append(child)
    return linked


def _open_at(moment: float, transcripts: Sequence[StoredTranscript]) -> str | None:
    """Return the id of the first of a key's sessions that had not ended by a moment."""
    for transcript in sorted(transcripts, key=attrgetter("modified")):
        if transcript.metadata.status == "current" or transcript.modified >= moment:
            return transcript.metadata.id
    return None


class _SessionsFolder:
    """An agent's transcript files, with their entries in sessions.json."""

    def __init__(self, agent_folder: str) -> None:
        self._path = os.path.join(agent_folder, "sessions")
        self._agent = os.path.basename(agent_folder)
        self._entries: dict[str, Metadata] = {}
        self._entries_version: object = None

    def transcripts(self, problems: list[str]) -> list[StoredTranscript]:
        entries = self.entries(problems)
        transcripts = []
        for file in sorted(find_files(self._path, ["[!.]*.jsonl*"], problems)):
            name = _FILE_NAME.fullmatch(file.key)
            if not name:
                continue
            uuid = UUID.search(name["stem"])
            metadata = Metadata(uuid[0] if uuid else id_from_name(name["stem"]))
            if not name["suffix"]:
                metadata = entries.get(file.key) or entries.get(metadata.id) or metadata
            elif name["suffix"] == "deleted":
                metadata = metadata._replace(status="deleted")
            metadata = metadata._replace(progress=file.version)
            key = f"{self._agent}/{file.key}"
            transcripts.append(StoredTranscript(key, metadata, file.path, file.size, file.modified))
        return transcripts

    def entries(self, problems: list[str]) -> dict[str, Metadata]:
        """Return the entries, both by id and by the name of their transcript."""
        path = os.path.join(self._path, "sessions.json")
        version = settled_version(path)
        if version == self._entries_version:
            return self._entries
        try:
            self._entries = _read_entries(path)
        except (FileNotFoundError, NotADirectoryError):
            self._entries = {}
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            problems.append(f"{path}: {why}, so its sessions have no names and cannot be opened.")
            return {}
        self._entries_version = version
        return self._entries


def _read_entries(path: str) -> dict[str, Metadata]:
    with open(path, encoding="utf-8-sig") as file:
        stored = parse_object(file.read())
    if stored is None:
        raise ValueError("It is damaged")
    entries = {}
    for key, entry in stored.items():
        metadata = Metadata.from_entry(key, mapping(entry))
        if valid_id(metadata.id):
            file_name = re.split(r"[\\/]", text(entry.get("sessionFile")))[-1]
            entries[metadata.id] = entries[file_name] = metadata
    return entries


class _Database:
    """An agent's transcripts in its database, where each is called a window."""

    def __init__(self, agent_folder: str) -> None:
        self._path = os.path.join(agent_folder, "agent", _DATABASE_NAME)
        self._agent = os.path.basename(agent_folder)
        self._transcripts: list[StoredTranscript] = []
        self._version: object = None
        self._schema = 0

    def transcripts(self, problems: list[str]) -> list[StoredTranscript]:
        version = settled_version(self._path)
        if version != self._version:
            try:
                self._transcripts = self._list() if os.path.exists(self._path) else []
            except BusyError:
                raise
            except BrowserError as error:
                is_newer = self._schema > _NEWEST_SCHEMA
                problems.append(unknown_format(self._path, str(error)) if is_newer else str(error))
                return []
            self._version = version
        if self._schema > _NEWEST_SCHEMA:
            problems.append(unknown_format(self._path, f"schema {self._schema}"))
        listed = self._transcripts
        valid = [transcript for transcript in listed if valid_id(transcript.metadata.id)]
        if odd := len(listed) - len(valid):
            problems.append(f"Left out of {self._path}: {plural(odd, 'session')} with no valid id.")
        return valid

    def damaged_entries(self) -> list[str]:
        """Name the conversations whose entries are not JSON."""
        try:
            transcripts = self.transcripts([])
        except BusyError:
            transcripts = self._transcripts
        keys = [stored.metadata.key for stored in transcripts if stored.metadata.damaged_entry]
        return [f"{self._path}: the entry of {key!r:.120} is damaged." for key in keys]

    def _list(self) -> list[StoredTranscript]:
        transcripts = []
        copied = set()
        with reading(self._path) as connection:
            (self._schema,) = connection.execute("PRAGMA user_version").fetchone()
            if _predates_transcripts(connection):
                return []
            for row in connection.execute(_listing_query(connection)).fetchall():
                if row["last_row"] is None and not row["cold"]:
                    continue
                transcript = self._transcript(row)
                transcripts.append(transcript)
                if _copies_previous(connection, transcript.metadata):
                    copied.add(transcript.metadata.previous)
        for position, transcript in enumerate(transcripts):
            if transcript.metadata.id in copied and transcript.metadata.status != "current":
                transcripts[position] = transcript.with_metadata(status="superseded")
        return transcripts

    def _transcript(self, row: sqlite3.Row) -> StoredTranscript:
        key = text(row["session_key"])
        metadata = Metadata("", key=key, created_at=seconds(row["created_at"]))
        if row["entry_json"] is not None:
            entry = parse_object(row["entry_json"])
            metadata = Metadata.from_entry(key, entry or {})._replace(damaged_entry=entry is None)
        metadata = metadata._replace(
            id=text(row["session_id"]),
            previous=valid_id(row["previous_session_id"]),
            generation=f"{row['generation']} {row['cold']}",
            progress=f"{row['last_row']} {row['last_trace']} {row['transcript_updated_at']}",
        )
        size = ((row["last_row"] or 0) + 1) * _BYTES_PER_ROW
        modified = seconds(row["transcript_updated_at"]) or seconds(row["updated_at"]) or 0
        return StoredTranscript(
            f"{self._agent}/{metadata.id}", metadata, self._path, size, modified
        )


def _predates_transcripts(connection: sqlite3.Connection) -> bool:
    """Return True for a database from before transcripts moved into it."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    return version < 19 and not columns(connection, "transcript_events")


def _listing_query(connection: sqlite3.Connection) -> str:
    def of_window(value: str, table: str) -> str:
        if not columns(connection, table):
            return "NULL"
        return f"(SELECT {value} FROM {table} WHERE session_id = w.session_id)"

    present = columns(connection, "session_windows")
    optional = ("previous_session_id", "created_at", "updated_at", "transcript_updated_at")
    fields = ", ".join(f"w.{name}" if name in present else f"NULL AS {name}" for name in optional)
    return f"""
        SELECT w.session_id, w.session_key, {fields}, n.entry_json,
            (SELECT max(seq) FROM transcript_events WHERE session_id = w.session_id) AS last_row,
            {of_window("max(seq)", _TRACE)} AS last_trace,
            {of_window("generation", _REWRITES)} AS generation,
            {of_window("archive_name", _COLD)} AS cold
        FROM session_windows w LEFT JOIN session_nodes n
            ON n.session_key = w.session_key AND n.current_session_id = w.session_id
    """


def _copies_previous(connection: sqlite3.Connection, metadata: Metadata) -> bool:
    """Return True if a rewind copied the window before into this one. A reset starts it empty."""
    if not metadata.previous:
        return False
    first = _first_id(RowLog(connection, metadata))
    return first is not None and first == _first_id(RowLog(connection, Metadata(metadata.previous)))


def _first_id(log: Log) -> object:
    for record in log.records():
        body = record.body or {}
        if body.get("type") != "session":
            return body.get("id")
    return None


# Opening


@contextmanager
def open_transcript(unit: Unit) -> Iterator[Log]:
    """Open a transcript's records, exactly as they are stored."""
    if not in_database(unit.path):
        with open_jsonl(unit.path) as stream:
            yield FileLog(stream, unit.path)
        return
    metadata = Metadata.of(unit)
    with reading(unit.path) as connection:
        cold = None
        if columns(connection, _COLD):
            query = f"SELECT archive_name, archive_blob FROM {_COLD} WHERE session_id = ?"
            cold = connection.execute(query, [metadata.id]).fetchone()
        if cold is None:
            yield RowLog(connection, metadata)
            return
        with _open_cold_archive(unit, cold) as stream:
            yield _ColdLog(connection, metadata, stream)


def agent_folder_of(unit: Unit) -> str:
    return os.path.dirname(os.path.dirname(unit.path))


def _open_cold_archive(unit: Unit, row: sqlite3.Row) -> BinaryIO:
    if row["archive_blob"]:
        return decompressing(io.BytesIO(row["archive_blob"]))
    name = os.path.basename(row["archive_name"])
    return open_jsonl(os.path.join(agent_folder_of(unit), "sessions", "cold", name))


class RowLog(Log):
    """A transcript in the database, with a row for each record."""

    def __init__(self, connection: sqlite3.Connection, metadata: Metadata) -> None:
        self._connection = connection
        self._metadata = metadata

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        compresses = "event_zstd" in columns(self._connection, "transcript_events")
        query = f"""
            SELECT seq, {"event_zstd" if compresses else "NULL"}, CASE
                WHEN length(CAST(event_json AS BLOB)) < {MAX_RECORD_BYTES}
                THEN CAST(event_json AS BLOB)
            END
            FROM transcript_events WHERE session_id = ? AND seq >= ? AND seq < ? ORDER BY seq
        """
        rows = self._connection.execute(query, [self._metadata.id, start, end])
        for number, compressed, plain in rows:
            data = plain or _decompress(compressed)
            body = parse_object(data) if len(data) < MAX_RECORD_BYTES else None
            yield Record(number, number + 1, len(data), body)

    def fingerprint(self, end: int) -> Any:
        last_ids = [mapping(record.body).get("id") for record in self.records(end - 1, end)]
        return [end, self._metadata.generation, last_ids]

    def was_aborted(self, run: str) -> bool:
        """Return True if the trace says that a run was aborted. No message says so."""
        if not columns(self._connection, _TRACE):
            return False
        query = f"""
            SELECT event_json FROM {_TRACE}
            WHERE session_id IN (?, ?, ?) AND run_id = ? AND instr(event_json, 'session.ended')
        """
        # Copied turns have their trace under the id that they ran in.
        ids = [self._metadata.id, self._metadata.previous, self._metadata.forked_from]
        for (stored,) in self._connection.execute(query, [*ids, run]):
            event = parse_object(stored) or {}
            if event.get("type") == "session.ended" and mapping(event.get("data")).get("aborted"):
                return True
        return False


def _decompress(data: bytes | None) -> bytes:
    with suppress(zstd.ZstdError):
        return zstd.ZstdDecompressor().decompress(data or b"", MAX_RECORD_BYTES)
    return b""


class _ColdLog(RowLog):
    """A transcript in cold storage, which keeps its rows as lines among those of other tables."""

    def __init__(
        self, connection: sqlite3.Connection, metadata: Metadata, stream: BinaryIO
    ) -> None:
        super().__init__(connection, metadata)
        self._stream = stream

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        for line in read_lines(self._stream, start, end):
            if line.record is None:
                yield Record(line.start, line.end, line.end - line.start, None)
            elif line.record.get("kind") == "event":
                event = text(mapping(line.record.get("row")).get("event_json"))
                yield Record(line.start, line.end, len(event), parse_object(event))

    def fingerprint(self, end: int) -> Any:
        return [end, self._metadata.generation]
