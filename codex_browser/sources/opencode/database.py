"""Sessions in an SQLite database. It also holds credentials, so only named tables are read."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.ids import valid_id
from codex_browser.model import Unit
from codex_browser.sources.base import BusyError, Listing
from codex_browser.sources.opencode.second_engine import as_message
from codex_browser.sources.opencode.stored import (
    MESSAGE_BYTES,
    Header,
    StoredMessage,
    StoredSession,
    fingerprint,
    parse_object,
    stored_message,
)
from codex_browser.sources.records import MAX_RECORD_BYTES, Json, seconds, text
from codex_browser.sources.sqlite import columns, reading, settled_version

_HEADER_COLUMNS = (
    "id", "title", "directory", "project_id", "parent_id", "time_created", "time_updated",
    "time_archived", "revert",
)  # fmt: skip
# An undo has its ids, and then the diff of all that it took back, which may be of any size. SQL
# would load all of it, so a query gives only its row, for `_revert` to read the start.
_REVERT = "CASE typeof(revert) WHEN 'text' THEN rowid END"
_REVERT_HEAD_BYTES = 4096
_REVERT_ID = re.compile(r'"(messageID|partID)":\s*"([^"]+)"')
_COUNT = "(SELECT count(*) FROM {table} WHERE session_id = session.id)"
_SEQUENCE = "(SELECT seq FROM event_sequence WHERE aggregate_id = session.id)"
# Rows are rewritten while they are among the newest, which the session's own time misses.
_LATEST_WRITES = """(
    SELECT total(time_updated) FROM {table} WHERE rowid IN (
        SELECT rowid FROM {table} WHERE session_id = session.id ORDER BY rowid DESC LIMIT 8
    )
)"""


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        self._listed: tuple[object, Listing] | None = None

    def units(self) -> Listing:
        version = settled_version(self.path)
        if (listed := self._listed) and listed[0] == version:
            return listed[1]
        try:
            with reading(self.path) as connection:
                rows = connection.execute(_listing_query(connection)).fetchall()
                units = [self._unit(connection, row) for row in rows if valid_id(row["id"])]
        except BusyError:
            raise
        except BrowserError as error:
            return Listing([], [str(error)])
        problems = []
        if odd := len(rows) - len(units):
            problems.append(f"Left out of {self.path}: {plural(odd, 'session')} with no valid id.")
        listing = Listing(units, problems)
        self._listed = version, listing
        return listing

    def current(self, unit: Unit) -> Unit | None:
        if not os.path.exists(self.path):
            return None
        with reading(self.path) as connection:
            query = f"{_listing_query(connection)} WHERE id = ?"
            row = connection.execute(query, [unit.key]).fetchone()
            return self._unit(connection, row) if row else None

    def has_todos(self, unit: Unit) -> bool:
        with reading(self.path) as connection:
            if not columns(connection, "todo"):
                return False
            query = "SELECT 1 FROM todo WHERE session_id = ? LIMIT 1"
            return connection.execute(query, [unit.key]).fetchone() is not None

    def _unit(self, connection: sqlite3.Connection, row: sqlite3.Row) -> Unit:
        size, modified = row["messages"] * MESSAGE_BYTES, seconds(row["time_updated"]) or 0
        version = fingerprint([*row, *_revert(connection, row).values()])
        return Unit(row["id"], version, self.path, size, modified)

    @contextmanager
    def session(self, unit: Unit) -> Iterator[StoredSession]:
        with reading(self.path) as connection:
            query = f"SELECT {_header_columns(connection)} FROM session WHERE id = ?"
            row = connection.execute(query, [unit.key]).fetchone()
            if row is None:
                raise BrowserError(f"This session is no longer in {self.path}.")
            yield _Rows(connection, unit.key, _header(connection, row))


def _header_columns(connection: sqlite3.Connection) -> str:
    present = columns(connection, "session") | {"id"}
    values = {name: _REVERT if name == "revert" else name for name in present}
    return ", ".join(f"{values.get(name, 'NULL')} AS {name}" for name in _HEADER_COLUMNS)


def _listing_query(connection: sqlite3.Connection) -> str:
    tables = [name for name in ("message", "session_message") if columns(connection, name)]
    count = " + ".join(_COUNT.format(table=table) for table in tables or ["message"])
    tables += ["part"] if columns(connection, "part") else []
    changes = " || ".join(f"quote({_LATEST_WRITES.format(table=table)})" for table in tables)
    if columns(connection, "event_sequence"):  # an imported session has no row there at first
        changes = f"coalesce({_SEQUENCE}, {changes or 0})"
    return f"SELECT {_header_columns(connection)}, {count} AS messages, {changes or 0} FROM session"


def _revert(connection: sqlite3.Connection, row: sqlite3.Row) -> Json:
    if row["revert"] is None:
        return {}
    with connection.blobopen("session", "revert", row["revert"], readonly=True) as blob:
        return dict(_REVERT_ID.findall(blob.read(_REVERT_HEAD_BYTES).decode(errors="replace")))


def _header(connection: sqlite3.Connection, row: sqlite3.Row) -> Header:
    created = seconds(row["time_created"]) or 0
    return Header(
        title=text(row["title"]),
        directory=text(row["directory"]),
        project=text(row["project_id"]),
        parent=valid_id(row["parent_id"]),
        created_at=created,
        updated_at=seconds(row["time_updated"]) or created,
        archived=bool(row["time_archived"]),
        revert=_revert(connection, row),
    )


class _Rows:
    def __init__(self, connection: sqlite3.Connection, session_id: str, header: Header) -> None:
        self._connection, self._id, self.header = connection, session_id, header
        self._second_engine = self._has_rows("session_message") and not self._has_rows("message")

    def _all(self, query: str, value: str) -> list[Any]:
        return self._connection.execute(query, [value]).fetchall()

    def _has_rows(self, table: str) -> bool:
        query = f"SELECT 1 FROM {table} WHERE session_id = ? LIMIT 1"
        return bool(columns(self._connection, table) and self._all(query, self._id))

    def stamps(self) -> dict[str, object]:
        if self._second_engine:
            numbered = "seq" in columns(self._connection, "session_message")
            query = f"""
                SELECT id, time_updated FROM session_message
                WHERE session_id = ? AND type NOT LIKE '%-switched'
                ORDER BY {"seq" if numbered else "time_created, id"}
            """
        else:  # ids alone would misorder them, as their clock wraps every two years
            query = """
                SELECT id, time_updated || (
                    SELECT ' ' || count(*) || ' ' || quote(total(time_updated))
                    FROM part WHERE message_id = message.id
                )
                FROM message WHERE session_id = ? ORDER BY time_created, id
            """
        return dict(self._all(query, self._id))

    def message(self, message_id: str) -> StoredMessage | None:
        if self._second_engine:
            query = "SELECT rowid, type FROM session_message WHERE id = ?"
            for rowid, kind in self._all(query, message_id):
                return as_message(message_id, kind, *self._data("session_message", rowid))
            return None
        for (rowid,) in self._all("SELECT rowid FROM message WHERE id = ?", message_id):
            info, size = self._data("message", rowid)
            rows = self._all("SELECT rowid FROM part WHERE message_id = ? ORDER BY id", message_id)
            parts = (self._data("part", each) for (each,) in rows)
            return stored_message(message_id, info, size, parts)
        return None

    def _data(self, table: str, rowid: int) -> tuple[Json, int]:
        """With its size, which a blob tells without being loaded."""
        with self._connection.blobopen(table, "data", rowid, readonly=True) as blob:
            return parse_object(blob.read()) if len(blob) <= MAX_RECORD_BYTES else {}, len(blob)
