"""Values as the catalogue stores them: JSON behind a checksum, since SQLite keeps none."""

import sqlite3
import zlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import orjson
from msgspec.structs import astuple

from codex_browser.base.errors import UnusableIndexError
from codex_browser.base.settings import Price
from codex_browser.catalogue.prices import Rate
from codex_browser.catalogue.turn_stats import LedgerLine
from codex_browser.model import Cost, Goal, Passage, Session, Turn, Unit, Usage
from codex_browser.sources.protocol import Outline

_CHECKSUM_BYTES = 4
_ZLIB_MARK = b"x"  # with which no JSON starts
_SESSION_USAGE, _SESSION_COST = Session._fields.index("usage"), Session._fields.index("cost")
_PASSAGE_USAGE = Passage._fields.index("usage")
_PASSAGE_REQUESTS = Passage._fields.index("requests")
_PASSAGE_GOAL = Passage._fields.index("goal")


def encode(value: object) -> bytes:
    data = orjson.dumps(value, default=tuple)
    return _checksum(data) + data


def encode_compressed(value: object) -> bytes:
    """For the bulk of the catalogue, which is not read at each start."""
    data = zlib.compress(orjson.dumps(value, default=tuple), 1)
    return _checksum(data) + data


def decode(row: object) -> Any:
    if not isinstance(row, bytes) or row[:_CHECKSUM_BYTES] != _checksum(row[_CHECKSUM_BYTES:]):
        raise UnusableIndexError("The index is damaged: a row is not as it was written.")
    data = row[_CHECKSUM_BYTES:]
    return orjson.loads(zlib.decompress(data) if data.startswith(_ZLIB_MARK) else data)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data, 1).to_bytes(_CHECKSUM_BYTES)


def decode_session(row: object) -> Session:
    fields = decode(row)
    fields[_SESSION_USAGE] = [Usage(*usage) for usage in fields[_SESSION_USAGE]]
    fields[_SESSION_COST] = Cost(*fields[_SESSION_COST])
    return Session._make(fields)


def decode_passage(row: object) -> Passage:
    fields = decode(row)
    fields[_PASSAGE_USAGE] = [Usage(*usage) for usage in fields[_PASSAGE_USAGE]]
    fields[_PASSAGE_REQUESTS] = [Usage(*usage) for usage in fields[_PASSAGE_REQUESTS]]
    fields[_PASSAGE_GOAL] = fields[_PASSAGE_GOAL] and Goal(*fields[_PASSAGE_GOAL])
    return Passage._make(fields)


SCHEMA = """
CREATE TABLE units (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT, shard INT, complete INT, passages INT,
    key TEXT UNIQUE, version TEXT, path TEXT, size INT, modified REAL
);
-- How many passages each shard must have, if it is whole.
CREATE VIEW shard_sizes AS SELECT shard, sum(passages) FROM units WHERE complete GROUP BY shard;
CREATE INDEX units_of_session ON units (session);
CREATE TABLE outlines (unit INTEGER PRIMARY KEY, outline BLOB, positions BLOB);
-- Why a unit could not be read, where it has no session to say so.
CREATE TABLE unreadable (unit INTEGER PRIMARY KEY, problem TEXT);
CREATE TABLE links (unit INT, name TEXT, offered INT, PRIMARY KEY (unit, name, offered))
    WITHOUT ROWID;
CREATE INDEX links_by_name ON links (name);
CREATE TABLE passages (unit INT, number INT, revision INT, passage BLOB, UNIQUE (unit, number));
CREATE INDEX passages_by_revision ON passages (unit, revision);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY, revision INT, summary BLOB, changed BLOB, commits BLOB, progress TEXT
);
-- What git says that a session changed, as of when it had got so far.
CREATE TABLE git_files (session TEXT PRIMARY KEY, progress TEXT, paths BLOB);
CREATE INDEX sessions_by_revision ON sessions (revision);
-- The directories that a session went to besides its own, one to a line.
CREATE TABLE visits (session TEXT PRIMARY KEY, directories BLOB);
CREATE TABLE ledgers (session TEXT PRIMARY KEY, ledger BLOB);
-- The prices of the models seen so far, since the whole list is slow to load.
CREATE TABLE rates (model TEXT, fast INT, rates BLOB, PRIMARY KEY (model, fast));
CREATE TABLE windows (model TEXT PRIMARY KEY, tokens INT);
-- The prices in the settings, as they were when the costs were worked out.
CREATE TABLE own_prices (model TEXT PRIMARY KEY, price BLOB);
-- Shards that may still have words of a unit, or of its passages, that are gone.
CREATE TABLE stale_shards (shard INTEGER PRIMARY KEY);
CREATE TABLE state (identity INT, revision INT, problems TEXT);
INSERT INTO state VALUES (random(), 0, '');
"""
# For a copy that goes on without the shards: it expects no more of them than they have now, and
# gives no unit an id that they may come to use.
DETACH_FROM_TEXTS = """
CREATE TABLE fixed_sizes AS SELECT * FROM shard_sizes;
DROP VIEW shard_sizes;
ALTER TABLE fixed_sizes RENAME TO shard_sizes;
UPDATE sqlite_sequence SET seq = seq + 1000000;
UPDATE state SET identity = random();
"""
# The passages of the last few long units stay in memory, so that an append decodes only its own.
_LONG_UNIT, _CACHED_UNITS = 200, 4
_passage_cache: OrderedDict[tuple[int, int], tuple[int, list[Passage]]] = OrderedDict()


class Revision(NamedTuple):
    identity: int  # changes with a rebuild
    number: int  # grows with every write


class Stored(NamedTuple):
    """A unit as it was last read."""

    id: int
    session: str | None
    shard: int
    complete: bool
    unit: Unit


class Position(NamedTuple):
    """Where a passage stands in its session."""

    turn: int
    inherited: bool
    undone: bool


class Tables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql, self._sql_many = connection.execute, connection.executemany

    def revision(self) -> Revision:
        return Revision(*self._one("SELECT identity, revision FROM state"))

    def check(self) -> None:
        """SQLite can read past a damaged page and find no row. Passages, the bulk, are counted."""
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'passages'"
        for (table,) in self._sql(query).fetchall():
            if self._one(f"PRAGMA integrity_check({table})")[0] != "ok":
                raise UnusableIndexError(f"The index is damaged: its {table} are not whole.")

    def _one(self, query: str, *values: object) -> sqlite3.Row:
        row: sqlite3.Row | None = self._sql(query, values).fetchone()
        if row is None:
            raise UnusableIndexError("The index is damaged: a row is missing.")
        return row

    def problems(self) -> list[str]:
        """What the home's last listing could not reach."""
        return str(self._one("SELECT problems FROM state")[0]).splitlines()

    def unreadable(self) -> list[str]:
        return [problem for (problem,) in self._sql("SELECT problem FROM unreadable")]

    def put_problems(self, problems: Iterable[str]) -> None:
        self._sql("UPDATE state SET problems = ?", ["\n".join(problems)])

    # Units

    def units(self, **equal: str | int) -> list[Stored]:
        where = " AND ".join(["1", *(f"{column} = ?" for column in equal)])
        rows = self._sql(f"SELECT * FROM units WHERE {where}", [*equal.values()])
        return [Stored._make((*row[:4], Unit._make(row[5:]))) for row in rows]

    def unit_sessions(self) -> dict[int, str]:
        return dict(self._sql("SELECT id, session FROM units WHERE session NOT NULL"))

    def passages_by_shard(self) -> dict[int, int]:
        return dict(self._sql("SELECT * FROM shard_sizes"))

    def passage_counts(self, shard: int) -> dict[int, int]:
        """Return how many passages each unit has in a shard, for the units that have any."""
        query = "SELECT id, passages FROM units WHERE shard = ? AND complete AND passages"
        return dict(self._sql(query, [shard]))

    def offering(self, name: str) -> list[Stored]:
        rows = self._sql("SELECT unit FROM links WHERE name = ? AND offered", [name]).fetchall()
        return self.units(key=name) + [each for (unit,) in rows for each in self.units(id=unit)]

    def needing(self, stored: Stored) -> list[Stored]:
        """The units that need a name which this one offers."""
        rows = self._sql(
            "SELECT DISTINCT unit FROM links WHERE NOT offered AND name IN "
            "(SELECT ? UNION SELECT name FROM links WHERE unit = ? AND offered)",
            [stored.unit.key, stored.id],
        ).fetchall()
        return [each for (unit,) in rows for each in self.units(id=unit)]

    def links(self, offered: bool) -> dict[int, list[str]]:
        """By unit, the names that it offers besides its key, or else those that it needs."""
        names: dict[int, list[str]] = {}
        for unit, name in self._sql("SELECT unit, name FROM links WHERE offered = ?", [offered]):
            names.setdefault(unit, []).append(name)
        return names

    def outline(self, stored: Stored) -> Outline:
        row = self._one("SELECT outline FROM outlines WHERE unit = ?", stored.id)
        notes, count, needs, offers, problem = decode(row[0])
        passages = self._passages(stored.id, count)
        complete = bool(stored.complete)
        return Outline(
            stored.unit, stored.session, notes, passages, complete, needs, offers, problem
        )

    def put_outline(self, outline: Outline, count: int, shard: int) -> Stored:
        """Stores all of it but its passages, of which it has `count`."""
        self._sql(
            "INSERT OR REPLACE INTO units VALUES "
            "((SELECT id FROM units WHERE key = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [outline.unit.key, outline.session, shard, outline.complete, count, *outline.unit],
        )
        (stored,) = self.units(key=outline.unit.key)
        rest = outline.notes, count, outline.needs, outline.offers, outline.problem
        self._sql("REPLACE INTO outlines VALUES (?, ?, ?)", [stored.id, encode(rest), encode([])])
        cut = self._sql("DELETE FROM passages WHERE unit = ? AND number >= ?", [stored.id, count])
        if cut.rowcount:
            self._sql("REPLACE INTO stale_shards VALUES (?)", [shard])
        self._sql("DELETE FROM unreadable WHERE unit = ?", [stored.id])
        if outline.problem and not outline.session:
            self._sql("INSERT INTO unreadable VALUES (?, ?)", [stored.id, outline.problem])
        self._sql("DELETE FROM links WHERE unit = ?", [stored.id])
        links = [(name, False) for name in outline.needs] + [
            (name, True) for name in outline.offers
        ]
        self._sql_many("REPLACE INTO links VALUES (?, ?, ?)", [(stored.id, *at) for at in links])
        return stored

    def remove_unit(self, stored: Stored) -> None:
        self._sql("DELETE FROM units WHERE id = ?", [stored.id])
        for table in ("outlines", "unreadable", "links", "passages"):
            self._sql(f"DELETE FROM {table} WHERE unit = ?", [stored.id])
        self._sql("REPLACE INTO stale_shards VALUES (?)", [stored.shard])

    def stale_shards(self) -> list[int]:
        return [shard for (shard,) in self._sql("SELECT shard FROM stale_shards")]

    def mark_unread(self, shard: int) -> None:
        self._sql("UPDATE units SET complete = 0 WHERE shard = ?", [shard])

    def mark_clean(self, shard: int) -> None:
        self._sql("DELETE FROM stale_shards WHERE shard = ?", [shard])

    # Passages

    def _passages(self, unit_id: int, count: int) -> list[Passage]:
        identity, revision = self.revision()
        since, known = _passage_cache.pop((identity, unit_id), (-1, []))
        by_number = dict(enumerate(known[:count]))
        query = "SELECT passage FROM passages WHERE unit = ? AND revision >= ?"
        for (row,) in self._sql(query, [unit_id, since]):
            passage = decode_passage(row)
            by_number[passage.number] = passage
        if sorted(by_number) != list(range(count)):
            raise UnusableIndexError("The index is damaged: a passage is missing.")
        passages = [by_number[number] for number in range(count)]
        if count >= _LONG_UNIT:
            _passage_cache[identity, unit_id] = revision, passages
            if len(_passage_cache) > _CACHED_UNITS:
                _passage_cache.popitem(last=False)
        return passages

    def passage(self, unit_id: int, number: int) -> Passage | None:
        query = "SELECT passage FROM passages WHERE unit = ? AND number = ?"
        row = self._sql(query, [unit_id, number]).fetchone()
        passage = decode_passage(row[0]) if row else None
        counted = self._sql("SELECT 1 FROM units WHERE id = ? AND passages > ?", [unit_id, number])
        if counted.fetchone() and not (passage and passage.number == number):
            raise UnusableIndexError("The index is damaged: a passage is missing.")
        return passage

    def put_passages(self, unit_id: int, encoded: Mapping[int, bytes]) -> None:
        self._sql_many(
            "REPLACE INTO passages SELECT ?, ?, revision, ? FROM state",
            [(unit_id, number, passage) for number, passage in encoded.items()],
        )

    def positions(self, unit_id: int) -> list[Position | None]:
        """By the number of the passage. One that is in no turn has None."""
        row = self._sql("SELECT positions FROM outlines WHERE unit = ?", [unit_id]).fetchone()
        return [each and Position(*each) for each in decode(row[0])] if row else []

    def place(self, unit_id: int, number: int) -> tuple[Passage, Position | None] | None:
        """One passage, with its position. None if its session is not arranged that far."""
        row = self._sql("SELECT positions FROM outlines WHERE unit = ?", [unit_id]).fetchone()
        positions, passage = decode(row[0]) if row else [], self.passage(unit_id, number)
        if not passage or number >= len(positions):
            return None
        return passage, positions[number] and Position(*positions[number])

    def put_positions(self, unit_id: int, positions: Sequence[Position | None]) -> None:
        self._sql("UPDATE outlines SET positions = ? WHERE unit = ?", [encode(positions), unit_id])

    def turns(self, **equal: str | int) -> Iterator[tuple[str, Turn]]:
        """The turns that are stored in some units, or in all, each after its session's id."""
        for stored in self.units(**equal):
            placed = zip(self.positions(stored.id), self.outline(stored).passages, strict=False)
            for position, group in groupby(placed, key=lambda pair: pair[0]):
                if position and stored.session:
                    passages = [passage for _, passage in group]
                    yield stored.session, Turn(position.turn, stored.unit, passages, *position[1:])

    # Sessions

    def sessions(self, since: int = -1) -> list[Session]:
        """Those written after a revision."""
        rows = self._sql("SELECT summary FROM sessions WHERE revision > ?", [since])
        return [decode_session(summary) for (summary,) in rows]

    def session_ids(self) -> set[str]:
        query = "SELECT DISTINCT session FROM units WHERE session NOT NULL"
        return {session for (session,) in self._sql(query)}

    def changed_files(self) -> dict[str, str]:
        """For each session, the paths that it changed, one to a line."""
        changed = self.patched_files()
        for session, paths in self.git_files().items():
            changed[session] = f"{changed.get(session, '')}\n{paths}".lstrip("\n")
        return changed

    def patched_files(self) -> dict[str, str]:
        return self._texts("SELECT id, changed FROM sessions")

    def git_files(self) -> dict[str, str]:
        return self._texts("SELECT session, paths FROM git_files")

    def visited_directories(self) -> dict[str, str]:
        return self._texts("SELECT session, directories FROM visits")

    def put_visits(self, session_id: str, directories: Iterable[str]) -> None:
        row = encode_compressed("\n".join(sorted(directories)))
        self._sql("REPLACE INTO visits VALUES (?, ?)", [session_id, row])

    def _texts(self, query: str) -> dict[str, str]:
        """By session, where it has one."""
        return {session: text for session, row in self._sql(query) if (text := decode(row))}

    def announced_commits(self) -> dict[str, list[str]]:
        rows = self._texts("SELECT id, commits FROM sessions")
        return {session: commits.split() for session, commits in rows.items()}

    def unasked_of_git(self) -> list[tuple[Session, Sequence[str]]]:
        """The sessions that have got further since git was asked, each with its commits."""
        rows = self._sql(
            "SELECT summary, commits FROM sessions LEFT JOIN git_files ON session = id "
            "WHERE sessions.progress != coalesce(git_files.progress, '')"
        )
        return [(decode_session(summary), decode(commits).split()) for summary, commits in rows]

    def put_git_files(self, session_id: str, paths: Iterable[str]) -> None:
        self._sql(
            "REPLACE INTO git_files SELECT id, progress, ? FROM sessions WHERE id = ?",
            [encode("\n".join(sorted(paths))), session_id],
        )

    def put_session(self, session: Session, own_turns: Sequence[Turn]) -> None:
        changed = sorted({path for turn in own_turns for path in turn.changed})
        commits = [commit for turn in own_turns for commit in turn.commits]
        ended = sum(turn.status != "unfinished" for turn in own_turns)
        progress = f"{ended} {len(commits)}" if ended or commits else ""
        self._sql(
            "REPLACE INTO sessions SELECT ?, revision, ?, ?, ?, ? FROM state",
            [
                session.id,
                encode(session),
                encode_compressed("\n".join(changed)),
                encode(" ".join(commits)),
                progress,
            ],
        )

    def remove_session(self, session_id: str) -> None:
        self._sql("DELETE FROM sessions WHERE id = ?", [session_id])
        self._sql("DELETE FROM git_files WHERE session = ?", [session_id])
        self._sql("DELETE FROM ledgers WHERE session = ?", [session_id])
        self._sql("DELETE FROM visits WHERE session = ?", [session_id])

    # Costs

    def ledgers(self) -> dict[str, list[LedgerLine]]:
        rows = self._sql("SELECT session, ledger FROM ledgers")
        return {session: list(map(LedgerLine._make, decode(row))) for session, row in rows}

    def put_ledger(self, session_id: str, ledger: Sequence[LedgerLine]) -> None:
        self._sql("REPLACE INTO ledgers VALUES (?, ?)", [session_id, encode_compressed(ledger)])

    def own_prices(self) -> dict[str, Price]:
        rows = self._sql("SELECT model, price FROM own_prices")
        return {model: Price(*decode(row)) for model, row in rows}

    def put_own_prices(self, prices: Mapping[str, Price]) -> None:
        self._sql("DELETE FROM own_prices")
        for model, price in prices.items():
            self._sql("INSERT INTO own_prices VALUES (?, ?)", [model, encode(astuple(price))])

    def rates(self, model: str, fast: bool) -> list[Rate] | None:
        query = "SELECT rates FROM rates WHERE model = ? AND fast = ?"
        row = self._sql(query, [model, fast]).fetchone()
        return list(map(Rate._make, decode(row[0]))) if row else None

    def window(self, model: str) -> int | None:
        row = self._sql("SELECT tokens FROM windows WHERE model = ?", [model]).fetchone()
        return row[0] if row else None

    def put_window(self, model: str, tokens: int) -> None:
        self._sql("REPLACE INTO windows VALUES (?, ?)", [model, tokens])

    def put_rates(self, model: str, fast: bool, rates: Sequence[Rate]) -> None:
        self._sql("REPLACE INTO rates VALUES (?, ?, ?)", [model, fast, encode(rates)])
