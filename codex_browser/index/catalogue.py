"""The SQLite file that lists a home's rollouts, passages, segments and sessions."""

import json
import os
import re
import sqlite3
import zlib
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson

from codex_browser import __version__
from codex_browser.errors import BrowserError
from codex_browser.index.segment import SegmentFile
from codex_browser.model import Passage, Session
from codex_browser.sources.codex.rollout.files import RolloutFile
from codex_browser.sources.codex.rollout.header import Header
from codex_browser.storage import staged

FILE_NAME = "catalogue.sqlite"
SCHEMA = """
CREATE TABLE rollouts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, session TEXT, base TEXT,
    path TEXT, size INT, modified_ns INT, inode INT, archived INT, diverged TEXT,
    done INT DEFAULT 0, read_to INT DEFAULT 0, fingerprint INT DEFAULT 0, problem TEXT,
    turns_before INT DEFAULT 0, header BLOB, preview TEXT
);
CREATE INDEX rollouts_of_session ON rollouts (session);
CREATE INDEX rollouts_of_base ON rollouts (base);
CREATE TABLE passages (
    rollout INT, number INT, segment TEXT, slot INT, place INT, outline BLOB,
    UNIQUE (rollout, number), UNIQUE (segment, slot)
);
CREATE TABLE segments (name TEXT PRIMARY KEY, size INT, modified_ns INT, slots INT, places BLOB);
CREATE TABLE sessions (id TEXT PRIMARY KEY, revision INT, summary BLOB, changed TEXT);
CREATE INDEX sessions_by_revision ON sessions (revision);
CREATE TABLE state (identity INT, revision INT, unreadable TEXT);
INSERT INTO state VALUES (random(), 0, '[]');
"""
# Any release, and any change of shape, starts afresh.
VERSION = zlib.crc32(f"{__version__}{SCHEMA}{Session._fields}{Passage._fields}".encode()) >> 1
# Failures of the disk or of other processes, which say nothing about the file or our code.
_OUTSIDE = re.compile("SQLITE_(BUSY|CANTOPEN|FULL|IOERR|LOCKED|NOLFS|NOMEM|PERM|PROTOCOL|READONLY)")
# A place is a rollout's id above these bits, then 1 for a turn copied from a fork's source,
# then the turn. A slot whose passage is gone has the place 0.
TURN_BITS = 31


class UnusableIndexError(BrowserError):
    """The index is missing, damaged or from another release, and has to be built again."""


class Rollout(NamedTuple):
    id: int
    key: str
    session: str
    base: str | None
    file: RolloutFile
    done: bool  # read to the end of `file`
    read_to: int
    fingerprint: int
    problem: str | None
    turns_before: int


class Slotted(NamedTuple):
    """A passage, ready to be stored."""

    number: int
    slot: int
    turn: int
    copied: bool
    outline: bytes


@contextmanager
def open_catalogue(folder: str, writing: bool = False) -> Iterator["Catalogue"]:
    """One transaction. Keep it short: a writer waits for readers."""
    path = os.path.join(folder, FILE_NAME)
    if not os.path.exists(path):
        raise UnusableIndexError("There is no index yet.")
    try:
        with _connect(path) as connection:
            if writing:
                connection.execute("PRAGMA secure_delete = ON")
            connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            if connection.execute("PRAGMA user_version").fetchone()[0] != VERSION:
                raise UnusableIndexError("The index is from another release.")
            yield Catalogue(connection)
            if writing:
                connection.execute("UPDATE state SET revision = revision + 1")
            connection.execute("COMMIT")
    except (sqlite3.Error, ValueError, TypeError) as error:  # the last two from decoding a row
        if _OUTSIDE.match(getattr(error, "sqlite_errorname", "")):
            raise BrowserError(f"Cannot use the index in {folder}: {error}.") from error
        _require_sound(path)
        raise  # the file is sound, so this is a bug


def _connect(path: str) -> closing[sqlite3.Connection]:
    address = f"{Path(path).absolute().as_uri()}?mode=rw"
    return closing(sqlite3.connect(address, uri=True, timeout=60, isolation_level=None))


def _require_sound(path: str) -> None:
    try:
        with _connect(path) as connection:
            connection.execute("BEGIN")
            Catalogue(connection).check()
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise UnusableIndexError(f"The index is damaged: {error}.") from error


def create_catalogue(folder: str) -> None:
    """An empty one takes the place of any that is there."""
    path = os.path.join(folder, FILE_NAME)
    with staged(path, b"") as draft:
        try:
            with _connect(draft) as connection:
                connection.execute("PRAGMA journal_mode = OFF")
                connection.executescript(f"BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; END")
        except sqlite3.OperationalError as error:
            raise BrowserError(f"Cannot write the index in {folder}: {error}.") from error
        os.replace(draft, path)


def encode(value: Header | Passage | Session) -> bytes:
    return orjson.dumps(tuple(value))


def _decode(rows: Iterable[tuple[bytes]]) -> list[list[object]]:
    values: list[list[object]] = orjson.loads(b"[%b]" % b",".join([row[0] for row in rows]))
    return values


class Catalogue:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._sql = connection.execute

    def state(self) -> tuple[int, int]:
        """A number that changes with a rebuild, and one that grows with every write."""
        identity, revision = self._sql("SELECT identity, revision FROM state").fetchone()
        return identity, revision

    def unreadable(self) -> list[str]:
        """The parts of the home that could not be listed, each with the reason."""
        return list(json.loads(self._sql("SELECT unreadable FROM state").fetchone()[0]))

    def set_unreadable(self, parts: list[str]) -> None:
        self._sql("UPDATE state SET unreadable = ?", [json.dumps(parts)])

    def check(self) -> None:
        """SQLite verifies its own structure, and decoding verifies what it holds."""
        if (verdict := self._sql("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise UnusableIndexError(f"The index is damaged: {verdict}.")
        self.state()
        self.unreadable()
        self.sessions()
        for rollout in self.rollouts():
            self.head(rollout.id)
            self.passages(rollout.id)
        for file, places in self.segments():
            if places != self._places(file.name, file.slots).tobytes():
                raise UnusableIndexError(f"The index is damaged: {file.name} is not as listed.")

    # Rollouts

    def rollouts(self, **equal: str | int) -> list[Rollout]:
        where = " AND ".join(["1", *(f"{column} = ?" for column in equal)])
        rows = self._sql(
            "SELECT id, key, session, base, path, size, modified_ns, inode, archived, diverged, "
            f"done, read_to, fingerprint, problem, turns_before FROM rollouts WHERE {where}",
            [*equal.values()],
        )
        return [Rollout._make((*row[:4], RolloutFile(*row[4:10]), *row[10:])) for row in rows]

    def finished_files(self) -> tuple[set[tuple[str, int, int, int, bool, str]] | None, list[str]]:
        """What was read of each file, or None if any reading is left; and the unreadable paths."""
        unreadable = [
            row[0] for row in self._sql("SELECT path FROM rollouts WHERE problem NOT NULL")
        ]
        if self._sql("SELECT 1 FROM rollouts WHERE NOT done").fetchone():
            return None, unreadable
        files = self._sql("SELECT path, size, modified_ns, inode, archived, diverged FROM rollouts")
        return set(files), unreadable

    def owners(self) -> dict[int, str]:
        return dict(self._sql("SELECT id, session FROM rollouts"))

    def head(self, rollout: int) -> tuple[Header, str]:
        """Its header, and the first prompt to show until it is read."""
        query = "SELECT header, preview FROM rollouts WHERE id = ?"
        header, preview = self._sql(query, [rollout]).fetchone()
        return Header(*orjson.loads(header)), preview

    def add_rollout(self, file: RolloutFile, header: Header, preview: str) -> None:
        self._sql(
            "INSERT INTO rollouts (key, session, base, path, size, modified_ns, inode, archived, "
            "diverged, header, preview) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [file.key, header.id, header.base, *file, encode(header), preview],
        )

    def update_rollout(self, rollout: int, **values: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in values)
        self._sql(f"UPDATE rollouts SET {assignments} WHERE id = ?", [*values.values(), rollout])

    def remove_rollout(self, rollout: int) -> set[str]:
        """Returns the segments that lost passages."""
        segments = self._segments_of(rollout, 0)
        self._sql("DELETE FROM passages WHERE rollout = ?", [rollout])
        self._sql("DELETE FROM rollouts WHERE id = ?", [rollout])
        return segments

    # Passages

    def passages(self, rollout: int, first: int = 0) -> list[Passage]:
        query = "SELECT outline FROM passages WHERE rollout = ? AND number >= ? ORDER BY number"
        return list(map(Passage._make, _decode(self._sql(query, [rollout, first]))))

    def passage_count(self, rollout: int) -> int:
        query = "SELECT count(*) FROM passages WHERE rollout = ?"
        return int(self._sql(query, [rollout]).fetchone()[0])

    def passage_in(self, segment: str, slot: int) -> tuple[str, int, Passage] | None:
        """Its file, how many turns of its session come before that file, and the passage."""
        row = self._sql(
            "SELECT path, turns_before, outline FROM passages JOIN rollouts ON rollout = id "
            "WHERE segment = ? AND slot = ?",
            [segment, slot],
        ).fetchone()
        return (row[0], row[1], Passage(*orjson.loads(row[2]))) if row else None

    def slots_of(self, rollout: int) -> list[tuple[str, int]]:
        """The segment and slot of each passage, in order."""
        query = "SELECT segment, slot FROM passages WHERE rollout = ? ORDER BY number"
        return self._sql(query, [rollout]).fetchall()

    def put_passages(self, rollout: int, segment: str, passages: list[Slotted]) -> set[str]:
        """Returns the segments that lost passages to these newer copies."""
        segments = self._segments_of(rollout, min((p.number for p in passages), default=2**62))
        places = ((rollout << 1 | p.copied) << TURN_BITS | p.turn for p in passages)
        self._connection.executemany(
            "INSERT OR REPLACE INTO passages VALUES (?, ?, ?, ?, ?, ?)",
            [
                (rollout, p.number, segment, p.slot, place, p.outline)
                for p, place in zip(passages, places, strict=True)
            ],
        )
        return segments

    def _segments_of(self, rollout: int, first: int) -> set[str]:
        query = "SELECT DISTINCT segment FROM passages WHERE rollout = ? AND number >= ?"
        return {row[0] for row in self._sql(query, [rollout, first])}

    # Segments

    def segments(self) -> list[tuple[SegmentFile, bytes]]:
        """Each with the place of each of its slots (uint64)."""
        return [(SegmentFile(*row[:4]), row[4]) for row in self._sql("SELECT * FROM segments")]

    def add_segment(self, file: SegmentFile) -> None:
        self._sql("INSERT INTO segments VALUES (?, ?, ?, ?, x'')", file)

    def move_slots(self, source: str, target: str, moved: dict[int, int]) -> None:
        self._connection.executemany(
            "UPDATE passages SET segment = ?, slot = ? WHERE segment = ? AND slot = ?",
            [(target, new, source, old) for old, new in moved.items()],
        )

    def recount(self, segments: Iterable[str]) -> None:
        """Bring segments' places up to date, and drop those with no passage left."""
        for name in segments:
            (count,) = self._sql("SELECT slots FROM segments WHERE name = ?", [name]).fetchone()
            if any(places := self._places(name, count)):
                self._sql("UPDATE segments SET places = ? WHERE name = ?", [places, name])
            else:
                self._sql("DELETE FROM segments WHERE name = ?", [name])

    def _places(self, segment: str, count: int) -> "array[int]":
        found = dict(self._sql("SELECT slot, place FROM passages WHERE segment = ?", [segment]))
        return array("Q", [found.get(slot, 0) for slot in range(count)])

    # Sessions

    def sessions(self, since: int = -1) -> list[Session]:
        """Those written after a revision."""
        rows = self._sql("SELECT summary FROM sessions WHERE revision > ?", [since])
        return list(map(Session._make, _decode(rows)))

    def session_ids(self) -> set[str]:
        return {row[0] for row in self._sql("SELECT id FROM sessions")}

    def changed_files(self) -> dict[str, str]:
        """For each session, the paths that it changed, one to a line."""
        return dict(self._sql("SELECT id, changed FROM sessions WHERE changed != ''"))

    def put_session(self, session: Session, changed: Iterable[str]) -> None:
        self._sql(
            "INSERT OR REPLACE INTO sessions SELECT ?, revision + 1, ?, ? FROM state",
            [session.id, encode(session), "\n".join(changed)],
        )

    def remove_session(self, session_id: str) -> None:
        self._sql("DELETE FROM sessions WHERE id = ?", [session_id])
