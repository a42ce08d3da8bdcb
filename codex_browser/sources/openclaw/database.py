"""An agent's SQLite database. It also holds credentials, so only named tables are read."""

import io
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from codex_browser.display import plural
from codex_browser.errors import BrowserError
from codex_browser.ids import valid_id
from codex_browser.sources.base import BusyError
from codex_browser.sources.jsonl import decompressing, open_jsonl, parse_object, read_lines, zstd
from codex_browser.sources.openclaw.stored import Facts, Listed, Record, Store
from codex_browser.sources.records import MAX_RECORD_BYTES, mapping, seconds, text
from codex_browser.sources.sqlite import columns, reading, settled_version

FILE_NAME = "openclaw-agent.sqlite"
# Measuring a transcript would read all of it, so the listing guesses from its number of rows.
_BYTES_PER_ROW = 2000
_COLD = "session_transcript_cold_archives"
_TRACE = "trajectory_runtime_events"
_REWRITES = "transcript_rewrite_watermarks"


class Database:
    def __init__(self, folder: str, agent: str) -> None:
        self._path, self._agent = os.path.join(folder, "agent", FILE_NAME), agent
        self._listed: tuple[object, list[Listed]] = None, []  # with the file's version

    def transcripts(self, problems: list[str]) -> list[Listed]:
        known, listed = self._listed
        if (version := settled_version(self._path)) != known:
            try:
                listed = self._list() if os.path.exists(self._path) else []
            except BusyError:
                raise
            except BrowserError as error:
                problems.append(str(error))
                return []
            self._listed = version, listed
        valid = [each for each in listed if valid_id(each.facts.id)]
        if odd := len(listed) - len(valid):
            problems.append(f"Left out of {self._path}: {plural(odd, 'session')} with no valid id.")
        return valid

    def damaged_entries(self) -> list[str]:
        """Name the conversations whose entries are not JSON."""
        try:
            listed = self.transcripts([])
        except BusyError:
            listed = self._listed[1]
        keys = [each.facts.key for each in listed if each.facts.damaged_entry]
        return [f"{self._path}: the entry of {key!r:.120} is damaged." for key in keys]

    def _list(self) -> list[Listed]:
        with reading(self._path) as connection:
            if _predates_transcripts(connection):
                return []
            rows = connection.execute(_listing_query(connection))
            listed = [
                self._window(row) for row in rows if row["last_row"] is not None or row["cold"]
            ]
            copied = {each.facts.previous for each in listed if _is_copy(connection, each.facts)}
        return [_superseded(each) if each.facts.id in copied else each for each in listed]

    def _window(self, row: sqlite3.Row) -> Listed:
        key = text(row["session_key"])
        facts = Facts("", key=key, created_at=seconds(row["created_at"]))
        if row["entry_json"] is not None:
            entry = parse_object(row["entry_json"])
            facts = Facts.from_entry(key, entry or {})._replace(damaged_entry=entry is None)
        facts = facts._replace(
            id=text(row["session_id"]),
            previous=valid_id(row["previous_session_id"]),
            generation=f"{row['generation']} {row['cold']}",
            progress=f"{row['last_row']} {row['last_trace']} {row['transcript_updated_at']}",
        )
        size = ((row["last_row"] or 0) + 1) * _BYTES_PER_ROW
        modified = seconds(row["transcript_updated_at"]) or seconds(row["updated_at"]) or 0
        return Listed(f"{self._agent}/{facts.id}", facts, self._path, size, modified)


def _predates_transcripts(connection: sqlite3.Connection) -> bool:
    """The file was there, for other things, before sessions moved into it."""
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


def _is_copy(connection: sqlite3.Connection, facts: Facts) -> bool:
    """A rewind copies every record to the next window, where a reset starts it empty."""

    def first_record(session_id: str) -> object:
        bodies = (each.body or {} for each in _Rows(connection, Facts(session_id)).records())
        return next((body.get("id") for body in bodies if body.get("type") != "session"), None)

    if not facts.previous:
        return False
    first = first_record(facts.id)
    return first is not None and first == first_record(facts.previous)


def _superseded(listed: Listed) -> Listed:
    if listed.facts.standing == "current":
        return listed
    return listed._replace(facts=listed.facts._replace(standing="superseded"))


@contextmanager
def open_transcript(path: str, facts: Facts) -> Iterator[Store]:
    with reading(path) as connection:
        cold = None
        if columns(connection, _COLD):
            query = f"SELECT archive_name, archive_blob FROM {_COLD} WHERE session_id = ?"
            cold = connection.execute(query, [facts.id]).fetchone()
        if cold is None:
            yield _Rows(connection, facts)
            return
        name, blob = os.path.basename(cold["archive_name"]), cold["archive_blob"]
        file = os.path.join(os.path.dirname(os.path.dirname(path)), "sessions", "cold", name)
        with decompressing(io.BytesIO(blob)) if blob else open_jsonl(file) as stream:
            yield _ColdRows(connection, facts, stream)


class _Rows(Store):
    def __init__(self, connection: sqlite3.Connection, facts: Facts) -> None:
        self._connection, self._id = connection, facts.id
        # Copied turns have their trace under the id that they ran in.
        self._traced = [facts.id, facts.previous, facts.forked_from]

    def was_aborted(self, run: str) -> bool:
        if not columns(self._connection, _TRACE):
            return False
        query = f"""
            SELECT event_json FROM {_TRACE}
            WHERE session_id IN (?, ?, ?) AND run_id = ? AND instr(event_json, 'session.ended')
        """
        rows = self._connection.execute(query, [*self._traced, run])
        events = (parse_object(event) or {} for (event,) in rows)
        ends = (event for event in events if event.get("type") == "session.ended")
        return any(mapping(event.get("data")).get("aborted") for event in ends)

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        compresses = "event_zstd" in columns(self._connection, "transcript_events")
        query = f"""
            SELECT seq, {"event_zstd" if compresses else "NULL"}, CASE
                WHEN length(CAST(event_json AS BLOB)) < {MAX_RECORD_BYTES}
                THEN CAST(event_json AS BLOB)
            END
            FROM transcript_events WHERE session_id = ? AND seq >= ? AND seq < ? ORDER BY seq
        """
        for number, packed, plain in self._connection.execute(query, [self._id, start, end]):
            data = plain or _unpacked(packed)
            body = parse_object(data) if len(data) < MAX_RECORD_BYTES else None
            yield Record(number, number + 1, len(data), body)


def _unpacked(packed: bytes | None) -> bytes:
    with suppress(zstd.ZstdError):
        return zstd.ZstdDecompressor().decompress(packed or b"", MAX_RECORD_BYTES)
    return b""


class _ColdRows(_Rows):
    """Cold storage keeps a transcript's rows as lines, among those of other tables."""

    def __init__(self, connection: sqlite3.Connection, facts: Facts, stream: BinaryIO) -> None:
        super().__init__(connection, facts)
        self._stream = stream

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        for first, last, line in read_lines(self._stream, start, end):
            if line is None:
                yield Record(first, last, last - first, None)
            elif line.get("kind") == "event":
                event = text(mapping(line.get("row")).get("event_json"))
                yield Record(first, last, len(event), parse_object(event))
