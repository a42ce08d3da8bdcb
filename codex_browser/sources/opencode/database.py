"""Sessions in an SQLite database. It also holds credentials, so only named tables are read.

Version 2 copies each row of `session` to `session_v2` once, and leaves the old tables behind.
"""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from msgspec import Struct

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.ids import valid_id
from codex_browser.model import Unit
from codex_browser.sources.json_values import (
    MAX_RECORD_BYTES,
    Json,
    integer,
    mapping,
    seconds,
    text,
)
from codex_browser.sources.opencode.storage_layout import (
    MESSAGE_BYTES,
    Format,
    Header,
    StoredSession,
    Windows,
    checksum,
    context_windows,
    parse_object,
    session_id_of,
    unit_key,
    with_parts,
)
from codex_browser.sources.protocol import BusyError, unknown_format
from codex_browser.sources.sqlite import columns, reading, settled_version

_OLD = "session"
_NEW = "session_v2"
_HEADER_COLUMNS = (
    "id", "title", "directory", "path", "project_id", "parent_id", "fork_session_id", "version",
    "time_created", "time_updated", "time_archived", "revert",
)  # fmt: skip
# An undo has its ids, and then the diff of all that it took back, which may be of any size. SQL
# would load all of it, so a query gives only its row, for `_revert` to read the start.
_REVERT = "CASE typeof(revert) WHEN 'text' THEN rowid END"
_REVERT_HEAD_BYTES = 4096
_REVERT_ID = re.compile(r'"(messageID|partID)":\s*"([^"]+)"')
_COUNT = "(SELECT count(*) FROM {table} WHERE session_id = session.id)"
_SEQUENCE = "(SELECT seq FROM event_sequence WHERE aggregate_id = session.id)"
# Rows are rewritten while they are among the newest, which the session's own time misses.
_LATEST_WRITES = """quote((
    SELECT total(time_updated) FROM {table} WHERE rowid IN (
        SELECT rowid FROM {table} WHERE session_id = session.id ORDER BY rowid DESC LIMIT 8
    )
))"""
_PARTS_STAMP = """(
    SELECT count(*) || ' ' || quote(total(time_updated)) FROM {table} WHERE message_id = message.id
)"""
# Only the first tells the size of a text without loading it.
_DATA_BYTES = (
    "octet_length(data)" if sqlite3.sqlite_version_info >= (3, 43) else "length(CAST(data AS BLOB))"
)
_TABLES_READ = (_OLD, _NEW, "message", "part", "session_message", "session_part")
_CONVERSATION_TABLE = re.compile(r"session|message|part|thread|conversation|turn")
_LATER_VERSION = re.compile(r"([3-9]|\d\d+)\.\d")


class Contents(Struct, frozen=True):
    units: Sequence[Unit] = ()
    deleted: Sequence[str] = ()  # the ids of sessions of which only the old rows are left
    problems: Sequence[str] = ()


class _Migration(Struct, frozen=True):
    """How far version 2 has copied the old sessions. It goes from the highest id down."""

    cursor: str | None = None  # the last id that it copied, or "" when it is done
    time: int = 0

    def has_passed(self, session_id: str) -> bool:
        return self.cursor is not None and session_id >= self.cursor

    def is_before(self, row: sqlite3.Row) -> bool:
        """Return True if version 1 has written to an old session since."""
        return self.cursor is not None and (integer(row["time_updated"]) or 0) > self.time


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        self._listed: tuple[object, Contents] | None = None

    def contents(self) -> Contents:
        version = settled_version(self.path)
        if (listed := self._listed) and listed[0] == version:
            return listed[1]
        try:
            with reading(self.path) as connection:
                contents = self._list(connection)
        except BusyError:
            raise
        except BrowserError as error:
            return Contents(problems=[str(error)])
        self._listed = version, contents
        return contents

    def _list(self, connection: sqlite3.Connection) -> Contents:
        rows, deleted, continued = _current_rows(connection)
        units = [self._unit(connection, table, row) for table, row in rows if valid_id(row["id"])]
        problems = []
        if odd := len(rows) - len(units):
            problems.append(f"Left out of {self.path}: {plural(odd, 'session')} with no valid id.")
        if continued:
            problems.append(
                f"{self.path}: OpenCode 1 wrote to {plural(len(continued), 'session')} that "
                f"OpenCode 2 had copied, such as {continued[0]}. Only version 2's copy is shown."
            )
        if sign := _sign_of_newer_format(connection, [row for _, row in rows]):
            problems.append(unknown_format(self.path, sign))
        return Contents(units, deleted, problems)

    def current(self, unit: Unit) -> Unit | None:
        if not os.path.exists(self.path):
            return None
        with reading(self.path) as connection:
            rows, _, _ = _current_rows(connection, session_id_of(unit))
            return self._unit(connection, *rows[0]) if rows else None

    def _unit(self, connection: sqlite3.Connection, table: str, row: sqlite3.Row) -> Unit:
        version = checksum([table, *row, _revert(connection, table, row)])
        size = row["messages"] * MESSAGE_BYTES
        modified = seconds(row["time_updated"]) or 0
        return Unit(unit_key(row["id"], self.path), version, self.path, size, modified)

    @contextmanager
    def open(self, unit: Unit) -> Iterator[StoredSession]:
        session_id = session_id_of(unit)
        with reading(self.path) as connection:
            for table in _session_tables(connection):
                query = f"SELECT {_header_columns(connection, table)} FROM {table} WHERE id = ?"
                if row := connection.execute(query, [session_id]).fetchone():
                    yield _Rows(connection, table, row, self.path)
                    return
            raise BrowserError(f"This session is no longer in {self.path}.")

    def has_rows(self, table: str, session_id: str) -> bool:
        with reading(self.path) as connection:
            return _has_rows(connection, table, session_id)

    def major_version(self) -> int:
        """Return 2 if that version of OpenCode has taken the database over, and otherwise 1."""
        if not os.path.exists(self.path) or self.awaits_migration():
            return 1
        with reading(self.path) as connection:
            return 2 if columns(connection, _NEW) else 1

    def awaits_migration(self) -> bool:
        """Return True if any server of version 2 would begin, or go on with, copying sessions."""
        if not os.path.exists(self.path):
            return False
        with reading(self.path) as connection:
            return bool(columns(connection, _OLD)) and _migration(connection).cursor != ""


def _session_tables(connection: sqlite3.Connection) -> list[str]:
    """Return the tables of sessions, the one that wins first. Without any, a query will fail."""
    return [table for table in (_NEW, _OLD) if columns(connection, table)] or [_OLD]


def _current_rows(
    connection: sqlite3.Connection, session_id: str | None = None
) -> tuple[list[tuple[str, sqlite3.Row]], list[str], list[str]]:
    """Return the rows of all sessions or of one, each with its table.

    Also return the ids of old sessions that version 2 has deleted, and of those that went on in
    version 1 after they were copied.
    """
    tables = _session_tables(connection)
    migration = _migration(connection) if len(tables) > 1 else _Migration()
    rows = []
    copied = set()
    deleted = []
    continued = []
    for table in tables:
        query = _listing_query(connection, table)
        if session_id:
            session_rows = connection.execute(f"{query} WHERE id = ?", [session_id]).fetchall()
        else:
            session_rows = connection.execute(query).fetchall()
        for row in session_rows:
            if table == _NEW:
                copied.add(row["id"])
                rows.append((table, row))
            elif row["id"] in copied:
                if migration.is_before(row):
                    continued.append(row["id"])
            elif migration.has_passed(text(row["id"])) and not migration.is_before(row):
                deleted.append(row["id"])
            else:
                rows.append((table, row))
    return rows, deleted, continued


def _migration(connection: sqlite3.Connection) -> _Migration:
    if not columns(connection, "kv"):
        return _Migration()
    query = "SELECT value, time_updated FROM kv WHERE key = 'migration.v1-v2'"
    for value, time in connection.execute(query):
        state = parse_object(text(value))
        if state.get("phase") == "completed":
            return _Migration("", integer(time) or 0)
        return _Migration(text(state.get("cursor")) or None, integer(time) or 0)
    return _Migration()


def _sign_of_newer_format(connection: sqlite3.Connection, rows: Sequence[sqlite3.Row]) -> str:
    """Name a table of conversations that is not read, or a later major version of OpenCode."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"
    for (table,) in connection.execute(query).fetchall():
        is_unread = table not in _TABLES_READ and re.fullmatch(r"\w+", table)
        if not (is_unread and _CONVERSATION_TABLE.search(table)):
            continue
        has_text = columns(connection, table) & {"data", "title", "content"}
        if has_text and connection.execute(f'SELECT 1 FROM "{table}" LIMIT 1').fetchone():
            return f"it has the table {table}"
    for row in rows:
        if match := _LATER_VERSION.match(text(row["version"])):
            return f"OpenCode {match[1]} wrote to it"
    return ""


def _header_columns(connection: sqlite3.Connection, table: str) -> str:
    """Return what to select for a header. A column that this version lacks is NULL."""
    values = {name: name for name in columns(connection, table) | {"id"}}
    if "revert" in values:
        values["revert"] = _REVERT
    return ", ".join(f"{values.get(name, 'NULL')} AS {name}" for name in _HEADER_COLUMNS)


def _listing_query(connection: sqlite3.Connection, table: str) -> str:
    """Return a query for each session's header, its number of messages and a mark of changes."""
    counted = ["session_message"] if table == _NEW else ["message", "session_message"]
    counted = [name for name in counted if columns(connection, name)] or counted[:1]
    count = " + ".join(_COUNT.format(table=name) for name in counted)
    parts = "session_part" if table == _NEW else "part"
    written = [*counted, parts] if columns(connection, parts) else counted
    changes = " || ".join(_LATEST_WRITES.format(table=name) for name in written)
    if columns(connection, "event_sequence"):  # an imported session has no row there at first
        changes = f"coalesce({_SEQUENCE}, {changes})"
    header = _header_columns(connection, table)
    return f"SELECT {header}, {count} AS messages, {changes} FROM {table} AS session"


def _revert(connection: sqlite3.Connection, table: str, row: sqlite3.Row) -> Json:
    if row["revert"] is None:
        return {}
    with connection.blobopen(table, "revert", row["revert"], readonly=True) as blob:
        return dict(_REVERT_ID.findall(blob.read(_REVERT_HEAD_BYTES).decode(errors="replace")))


def _has_rows(connection: sqlite3.Connection, table: str, session_id: str) -> bool:
    if "session_id" not in columns(connection, table):
        return False
    query = f"SELECT 1 FROM {table} WHERE session_id = ? LIMIT 1"
    return connection.execute(query, [session_id]).fetchone() is not None


# By database: when its list of models was written, and their windows. The list has megabytes.
_windows: dict[str, tuple[object, Windows]] = {}


class _Rows(StoredSession):
    def __init__(
        self, connection: sqlite3.Connection, table: str, row: sqlite3.Row, path: str
    ) -> None:
        self._connection = connection
        self._path = path
        self._id = row["id"]
        self.header = Header(
            title=text(row["title"]),
            directory=text(row["directory"]),
            subfolder=text(row["path"]),
            project=text(row["project_id"]),
            parent=valid_id(row["parent_id"]),
            forked_from=valid_id(row["fork_session_id"]),
            created_at=seconds(row["time_created"]) or 0,
            updated_at=seconds(row["time_updated"]) or 0,
            archived=bool(row["time_archived"]),
            revert=_revert(connection, table, row),
        )
        self.format = "2" if table == _NEW else self._old_format()

    def _old_format(self) -> Format:
        if _has_rows(self._connection, "message", self._id):
            return "1"
        return "second engine" if _has_rows(self._connection, "session_message", self._id) else "1"

    def stamps(self) -> dict[str, object]:
        if self.format == "1":  # ids alone would misorder them, as their clock wraps
            query = f"""
                SELECT id, time_updated || ' ' || {_PARTS_STAMP.format(table="part")}
                FROM message WHERE session_id = ? ORDER BY time_created, id
            """
        else:
            parts = _PARTS_STAMP.format(table="session_part") if self._has_parts else "''"
            order = "seq" if self._is_numbered else "time_created, id"
            query = f"""
                SELECT id, type || time_updated || {parts}
                FROM session_message AS message WHERE session_id = ? ORDER BY {order}
            """
        return dict(self._select(query, self._id))

    def message(self, message_id: str) -> tuple[Json, int] | None:
        if self.format != "1":
            return self._typed_message(message_id)
        for (rowid,) in self._select("SELECT rowid FROM message WHERE id = ?", message_id):
            rows = self._select(
                "SELECT rowid FROM part WHERE message_id = ? ORDER BY id", message_id
            )
            parts = (self._data("part", row) for (row,) in rows)
            return with_parts(message_id, *self._data("message", rowid), parts)
        return None

    def _typed_message(self, message_id: str) -> tuple[Json, int] | None:
        """Return a row of `session_message`, with its `type` and the `cwd` of its time."""
        position = "seq" if self._is_numbered else "0"
        query = f"SELECT rowid, type, {position} FROM session_message WHERE id = ?"
        for rowid, kind, seq in self._select(query, message_id):
            data, size = self._data("session_message", rowid)
            earlier = (directory for moved_at, directory in self._moves if seq < moved_at)
            cwd = next(earlier, self.header.directory)
            message = data | {"id": message_id, "type": kind, "cwd": cwd, "damaged": not data}
            if parts := self._content_rows(message_id):
                message["content"] = [part for part, _ in parts]
                size += sum(part_size for _, part_size in parts)
            return message, size
        return None

    def _content_rows(self, message_id: str) -> list[tuple[Json, int]]:
        if not self._has_parts:
            return []
        query = "SELECT rowid FROM session_part WHERE message_id = ? ORDER BY ordinal"
        return [self._data("session_part", rowid) for (rowid,) in self._select(query, message_id)]

    @cached_property
    def _has_parts(self) -> bool:
        return _has_rows(self._connection, "session_part", self._id)

    @cached_property
    def _is_numbered(self) -> bool:
        return "seq" in columns(self._connection, "session_message")

    @cached_property
    def _moves(self) -> list[tuple[int, str]]:
        """Return the position of each move of the session, and the directory that it left."""
        if not self._is_numbered:
            return []
        query = """
            SELECT seq, data FROM session_message
            WHERE session_id = ? AND type = 'location-switched' ORDER BY seq
        """
        moves = []
        for seq, data in self._select(query, self._id):
            previous = mapping(parse_object(text(data)).get("previous"))
            if directory := text(mapping(previous.get("location")).get("directory")):
                moves.append((seq, directory))
        return moves

    def event_bytes(self, after: int) -> tuple[int, int]:
        if not columns(self._connection, "event") >= {"aggregate_id", "seq", "data"}:
            return 0, after
        query = f"SELECT sum({_DATA_BYTES}), max(seq) FROM event WHERE aggregate_id = ? AND seq > ?"
        size, last = self._connection.execute(query, [self._id, after]).fetchone()
        return size or 0, last if isinstance(last, int) else after

    def windows(self) -> Windows | None:
        if self.format != "2" or not columns(self._connection, "kv"):
            return None
        query = "SELECT rowid, time_updated FROM kv WHERE key = ?"
        for rowid, written in self._select(query, "models-dev:v2:catalog"):
            if self._path not in _windows or _windows[self._path][0] != written:
                body = self._data("kv", rowid, "value")[0].get("body")
                providers = mapping(body) or parse_object(text(body))
                _windows[self._path] = written, context_windows(providers)
            return _windows[self._path][1]
        return None

    def _select(self, query: str, value: str) -> list[Any]:
        return self._connection.execute(query, [value]).fetchall()

    def _data(self, table: str, rowid: int, column: str = "data") -> tuple[Json, int]:
        """Return a row's JSON and its size, which a blob tells without being loaded."""
        with self._connection.blobopen(table, column, rowid, readonly=True) as blob:
            size = len(blob)
            return parse_object(blob.read()) if size <= MAX_RECORD_BYTES else {}, size
