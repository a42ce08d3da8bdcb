"""The catalogue's schema, and every query and change that runs against it."""

import sqlite3
import zlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import orjson
from msgspec import Struct
from msgspec.structs import astuple

from codex_browser.base.errors import UnusableIndexError
from codex_browser.base.moves import Move, Moves
from codex_browser.base.settings import Price
from codex_browser.catalogue.prices import Rate
from codex_browser.catalogue.row_encoding import (
    decode,
    decode_passage,
    decode_passages,
    decode_session,
    decode_sessions,
    encode,
    encode_compressed,
)
from codex_browser.catalogue.turn_stats import TURN_STATS_SCHEMA, TurnStatsTable
from codex_browser.model import Passage, Session, Turn, Unit
from codex_browser.sources.protocol import CACHED_UNITS, LONG_UNIT, Outline


def _unit_checksum(unit: Unit) -> int:
    text = f"{unit.key} {unit.version} {unit.path} {unit.size} {unit.modified:f}"
    return zlib.crc32(text.encode(errors="replace"))


_EMPTY_TEXTS = (encode(""), encode_compressed(""))

SCHEMA = f"""
CREATE TABLE units (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT, shard INT, complete INT, passages INT,
    key TEXT UNIQUE, version TEXT, path TEXT, size INT, modified REAL, checksum INT
);
-- How many passages each shard must have, if it is whole.
CREATE VIEW shard_sizes AS SELECT shard, sum(passages * complete) FROM units
    WHERE complete OR id IN prose_only GROUP BY shard;
-- Units that are not scanned yet, but whose shard has their prose, a stretch for each passage.
CREATE TABLE prose_only (unit INTEGER PRIMARY KEY);
CREATE INDEX units_of_session ON units (session);
CREATE TABLE outlines (unit INTEGER PRIMARY KEY, outline BLOB);
CREATE TABLE positions (unit INT, number INT, position BLOB, PRIMARY KEY (unit, number))
    WITHOUT ROWID;
-- Why a unit could not be read, where it has no session to say so.
CREATE TABLE unreadable (unit INTEGER PRIMARY KEY, problem TEXT);
CREATE TABLE links (unit INT, name TEXT, offered INT, PRIMARY KEY (unit, name, offered))
    WITHOUT ROWID;
CREATE INDEX links_by_name ON links (name);
CREATE TABLE passages (unit INT, number INT, revision INT, passage BLOB, UNIQUE (unit, number));
CREATE INDEX passages_by_revision ON passages (unit, revision);
CREATE TABLE sessions (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, revision INT, progress TEXT, summary BLOB,
    commits BLOB, changed BLOB
);
-- What decides a session's place in the list, by its number. It is much quicker to search.
CREATE TABLE list_order (session INTEGER PRIMARY KEY, updated_at REAL, pinned INT, origin TEXT);
CREATE INDEX list_order_by_origin ON list_order (origin) WHERE origin NOT NULL;
-- What git says that a session changed, as of when it had got so far.
CREATE TABLE git_files (session TEXT PRIMARY KEY, progress TEXT, paths BLOB);
-- The sessions that have got further than that. Every command asks whether there are any.
CREATE TABLE unasked (session TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE INDEX sessions_by_revision ON sessions (revision);
-- The directories that a session went to besides its own, one to a line.
CREATE TABLE visits (session TEXT PRIMARY KEY, directories BLOB);
{TURN_STATS_SCHEMA}
-- The prices of the models seen so far, since the whole list is slow to load.
CREATE TABLE rates (model TEXT, fast INT, rates BLOB, PRIMARY KEY (model, fast));
CREATE TABLE windows (model TEXT PRIMARY KEY, tokens INT);
-- The prices in the settings, as they were when the costs were worked out.
CREATE TABLE own_prices (model TEXT PRIMARY KEY, price BLOB);
-- The moves that the sessions' directories follow.
CREATE TABLE moves (old TEXT, new TEXT, time REAL);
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
# The sessions that are pinned, asked for, or as recent as the latest trees, with their whole trees.
_TOP_OF_LIST = """
WITH RECURSIVE latest (time) AS (
    SELECT updated_at FROM list_order WHERE origin IS NULL ORDER BY updated_at DESC LIMIT :trees
), chosen (number) AS (
    SELECT session FROM list_order WHERE pinned OR updated_at >= (SELECT min(time) FROM latest)
    UNION SELECT number FROM sessions WHERE id IN (SELECT value FROM json_each(:also))
    UNION SELECT sessions.number FROM chosen
        JOIN list_order ON session = chosen.number JOIN sessions ON id = origin
    UNION SELECT session FROM chosen JOIN sessions USING (number) JOIN list_order ON origin = id
)
SELECT summary FROM sessions WHERE number IN chosen ORDER BY revision, number
"""
# The passages of the last few long units stay in memory, so that an append decodes only its own.
_passage_cache: OrderedDict[tuple[int, int], tuple[int, list[Passage]]] = OrderedDict()


class Revision(Struct, frozen=True):
    identity: int  # changes with a rebuild
    number: int  # grows with every write


class StoredUnit(Struct, frozen=True):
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
        self._connection = connection
        self._sql = connection.execute
        self._sql_many = connection.executemany
        self.turn_stats = TurnStatsTable(connection)

    def revision(self) -> Revision:
        return Revision(*self._one("SELECT identity, revision FROM state"))

    def check(self) -> None:
        """Raise if a table is damaged. SQLite can read past a damaged page and find no row.

        Passages, the bulk, are left out: they are counted whenever they are read.
        """
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'passages'"
        for (table,) in self._sql(query).fetchall():
            if self._one(f"PRAGMA integrity_check({table})")[0] != "ok":
                raise UnusableIndexError(f"The index is damaged: its {table} are not whole.")
        checksums = sum(_unit_checksum(stored.unit) for stored in self.units())
        if checksums != self._one("SELECT coalesce(sum(checksum), 0) FROM units")[0]:
            raise UnusableIndexError("The index is damaged: a unit is not as it was written.")
        self.turn_stats.check()

    def _one(self, query: str, *values: object) -> sqlite3.Row:
        row: sqlite3.Row | None = self._sql(query, values).fetchone()
        if row is None:
            raise UnusableIndexError("The index is damaged: a row is missing.")
        return row

    def problems(self) -> list[str]:
        """Return what the home's last listing could not reach."""
        return str(self._one("SELECT problems FROM state")[0]).splitlines()

    def unreadable(self) -> list[str]:
        return [problem for (problem,) in self._sql("SELECT problem FROM unreadable")]

    def put_problems(self, problems: Iterable[str]) -> None:
        self._sql("UPDATE state SET problems = ?", ["\n".join(problems)])

    # Units

    def units(self, **equal: str | int) -> list[StoredUnit]:
        where = " AND ".join(["1", *(f"{column} = ?" for column in equal)])
        rows = self._sql(f"SELECT * FROM units WHERE {where}", [*equal.values()])
        return [
            StoredUnit(unit_id, session, shard, complete, Unit._make(unit))
            for unit_id, session, shard, complete, _, *unit, _ in rows
        ]

    def holds_exactly(self, units: Sequence[Unit]) -> bool:
        """Return whether these are all of its units, each read whole in this very version."""
        row = self._one("SELECT count(*), total(complete), coalesce(sum(checksum), 0) FROM units")
        return tuple(row) == (len(units), len(units), sum(map(_unit_checksum, units)))

    def unit_sessions(self) -> dict[int, str]:
        return dict(self._sql("SELECT id, session FROM units WHERE session NOT NULL"))

    def longest_unit(self) -> tuple[str, int] | None:
        """Return the session of the unit with the most passages, and how many those are."""
        query = (
            "SELECT session, passages FROM units WHERE complete AND session NOT NULL "
            "ORDER BY passages DESC LIMIT 1"
        )
        row: tuple[str, int] | None = self._sql(query).fetchone()
        return row

    def passages_by_shard(self) -> dict[int, int]:
        return dict(self._sql("SELECT * FROM shard_sizes"))

    def passage_counts(self, shard: int) -> dict[int, int]:
        """Return how many passages each unit has in a shard, for the units that have any."""
        query = "SELECT id, passages FROM units WHERE shard = ? AND complete AND passages"
        return dict(self._sql(query, [shard]))

    def offering(self, name: str) -> list[StoredUnit]:
        """Return the units that offer a name."""
        rows = self._sql("SELECT unit FROM links WHERE name = ? AND offered", [name]).fetchall()
        return self.units(key=name) + [stored for (unit,) in rows for stored in self.units(id=unit)]

    def needing(self, stored: StoredUnit) -> list[StoredUnit]:
        """Return the units that need a name which this one offers."""
        rows = self._sql(
            "SELECT DISTINCT unit FROM links WHERE NOT offered AND name IN "
            "(SELECT ? UNION SELECT name FROM links WHERE unit = ? AND offered)",
            [stored.unit.key, stored.id],
        ).fetchall()
        return [needy for (unit,) in rows for needy in self.units(id=unit)]

    def links(self, offered: bool) -> dict[int, list[str]]:
        """Return the names that each unit offers besides its key, or else those that it needs."""
        names: dict[int, list[str]] = {}
        for unit, name in self._sql("SELECT unit, name FROM links WHERE offered = ?", [offered]):
            names.setdefault(unit, []).append(name)
        return names

    def outline(self, stored: StoredUnit) -> Outline:
        row = self._one("SELECT outline FROM outlines WHERE unit = ?", stored.id)
        notes, count, needs, offers, problem = decode(row[0])
        passages = self._passages(stored.id, count)
        complete = bool(stored.complete)
        return Outline(
            stored.unit, stored.session, notes, passages, complete, needs, offers, problem
        )

    def put_outline(self, outline: Outline, count: int, shard: int) -> StoredUnit:
        """Store an outline without its passages, of which it has `count`."""
        unit = outline.unit
        checksum = _unit_checksum(unit)
        self._sql(
            "INSERT OR REPLACE INTO units VALUES "
            "((SELECT id FROM units WHERE key = ?), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [unit.key, outline.session, shard, outline.complete, count, *unit, checksum],
        )
        (stored,) = self.units(key=outline.unit.key)
        rest = outline.notes, count, outline.needs, outline.offers, outline.problem
        self._sql("REPLACE INTO outlines VALUES (?, ?)", [stored.id, encode(rest)])
        self._sql("DELETE FROM positions WHERE unit = ? AND number >= ?", [stored.id, count])
        cut = self._sql("DELETE FROM passages WHERE unit = ? AND number >= ?", [stored.id, count])
        if cut.rowcount:
            self.mark_stale(shard)
        self._sql("DELETE FROM prose_only WHERE unit = ?", [stored.id])
        self._sql("DELETE FROM unreadable WHERE unit = ?", [stored.id])
        if outline.problem and not outline.session:
            self._sql("INSERT INTO unreadable VALUES (?, ?)", [stored.id, outline.problem])
        self._sql("DELETE FROM links WHERE unit = ?", [stored.id])
        links = [(stored.id, name, False) for name in outline.needs]
        links += [(stored.id, name, True) for name in outline.offers]
        self._sql_many("REPLACE INTO links VALUES (?, ?, ?)", links)
        return stored

    def remove_unit(self, stored: StoredUnit) -> None:
        self._sql("DELETE FROM units WHERE id = ?", [stored.id])
        for table in ("outlines", "unreadable", "links", "passages", "positions", "prose_only"):
            self._sql(f"DELETE FROM {table} WHERE unit = ?", [stored.id])
        self.mark_stale(stored.shard)

    def prose_only(self) -> set[int]:
        """Return the units of which only the prompts and answers can be searched so far."""
        return {unit for (unit,) in self._sql("SELECT unit FROM prose_only")}

    def put_prose_only(self, unit_ids: Iterable[int]) -> None:
        query = "REPLACE INTO prose_only SELECT id FROM units WHERE id = ? AND NOT complete"
        self._sql_many(query, [(unit_id,) for unit_id in unit_ids])

    def sessions_without_text(self) -> set[str]:
        """Return the sessions with a unit that the text index has nothing of."""
        query = "SELECT session FROM units WHERE NOT complete AND id NOT IN prose_only"
        return {session for (session,) in self._sql(query) if session}

    def stale_shards(self) -> list[int]:
        return [shard for (shard,) in self._sql("SELECT shard FROM stale_shards")]

    def mark_stale(self, shard: int) -> None:
        self._sql("REPLACE INTO stale_shards VALUES (?)", [shard])

    def mark_unread(self, shard: int) -> None:
        self._sql("UPDATE units SET complete = 0 WHERE shard = ?", [shard])
        self._forget_prose(shard)

    def mark_clean(self, shard: int) -> None:
        self._sql("DELETE FROM stale_shards WHERE shard = ?", [shard])
        self._forget_prose(shard)

    def _forget_prose(self, shard: int) -> None:
        query = "DELETE FROM prose_only WHERE unit IN (SELECT id FROM units WHERE shard = ?)"
        self._sql(query, [shard])

    # Passages

    def _passages(self, unit_id: int, count: int) -> list[Passage]:
        revision = self.revision()
        since, known = _passage_cache.pop((revision.identity, unit_id), (-1, []))
        query = "SELECT passage FROM passages WHERE unit = ? AND revision >= ?"
        written = decode_passages(self._sql(query, [unit_id, since]))
        passages = known[:count]
        for passage in sorted(written, key=lambda passage: passage.number):
            if passage.number > len(passages):
                break
            passages[passage.number : passage.number + 1] = [passage]
        if len(passages) != count:
            raise UnusableIndexError("The index is damaged: a passage is missing.")
        if count >= LONG_UNIT:
            is_writing = self._connection.total_changes > 0  # so its revision may get more
            unseen = revision.number if is_writing else revision.number + 1
            _passage_cache[revision.identity, unit_id] = unseen, passages
            if len(_passage_cache) > CACHED_UNITS:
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

    def positions(self, unit_id: int) -> dict[int, Position]:
        """Return the position of each passage that is in a turn, by its number."""
        rows = self._sql("SELECT number, position FROM positions WHERE unit = ?", [unit_id])
        return {number: Position(*decode(row)) for number, row in rows}

    def place(self, unit_id: int, number: int) -> tuple[Passage, Position | None] | None:
        """Return one passage, with its position if it is in a turn."""
        passage = self.passage(unit_id, number)
        if passage is None:
            return None
        query = "SELECT position FROM positions WHERE unit = ? AND number = ?"
        row = self._sql(query, [unit_id, number]).fetchone()
        return passage, Position(*decode(row[0])) if row else None

    def put_positions(self, unit_id: int, turns: Iterable[Turn], first: int) -> None:
        """Replace the positions of a unit's passages from number `first` on, by its turns."""
        self._sql("DELETE FROM positions WHERE unit = ? AND number >= ?", [unit_id, first])
        for turn in turns:
            position = encode([turn.number, turn.inherited, turn.undone])
            rows = [(unit_id, passage.number, position) for passage in turn.passages]
            self._sql_many("REPLACE INTO positions VALUES (?, ?, ?)", rows)

    def turns(self, **equal: str | int) -> Iterator[tuple[str, Turn]]:
        """Yield the turns of some units, or of all, each after its session's id."""
        for stored in self.units(**equal):
            positions = self.positions(stored.id)
            placed = [(positions.get(p.number), p) for p in self.outline(stored).passages]
            for position, group in groupby(placed, key=lambda pair: pair[0]):
                if position and stored.session:
                    passages = [passage for _, passage in group]
                    yield stored.session, Turn(position.turn, stored.unit, passages, *position[1:])

    # Sessions

    def sessions(self, since: int = -1) -> list[Session]:
        """Return the sessions that were written after a revision."""
        rows = self._sql("SELECT summary FROM sessions WHERE revision > ?", [since])
        return list(decode_sessions(rows))

    def session(self, session_id: str) -> Session:
        return decode_session(self._one("SELECT summary FROM sessions WHERE id = ?", session_id)[0])

    def top_of_list(self, trees: int, also: Iterable[str]) -> list[Session]:
        """Return the latest trees of forks and subagents, the pinned ones and those of `also`."""
        values = {"trees": trees, "also": orjson.dumps(list(also)).decode()}
        return [decode_session(summary) for (summary,) in self._sql(_TOP_OF_LIST, values)]

    def session_count(self) -> int:
        return int(self._one("SELECT count(DISTINCT session) FROM units")[0])

    def session_ids(self) -> set[str]:
        query = "SELECT DISTINCT session FROM units WHERE session NOT NULL"
        return {session for (session,) in self._sql(query)}

    def changed_files(self) -> dict[str, str]:
        """Return the paths that each session changed, one to a line."""
        changed = self.patched_files()
        for session, paths in self.git_files().items():
            changed[session] = f"{changed.get(session, '')}\n{paths}".lstrip("\n")
        return changed

    def patched_files(self, ids: Sequence[str] | None = None) -> dict[str, str]:
        return self._texts("SELECT id, changed FROM sessions", ids)

    def git_files(self, ids: Sequence[str] | None = None) -> dict[str, str]:
        return self._texts("SELECT session AS id, paths FROM git_files", ids)

    def visited_directories(self) -> dict[str, str]:
        return self._texts("SELECT session, directories FROM visits")

    def put_visits(self, session_id: str, directories: Iterable[str]) -> None:
        self._sql("DELETE FROM visits WHERE session = ?", [session_id])
        if lines := "\n".join(sorted(directories)):
            self._sql("INSERT INTO visits VALUES (?, ?)", [session_id, encode_compressed(lines)])

    def _texts(self, query: str, ids: Sequence[str] | None = None) -> dict[str, str]:
        """Run a query for the texts of some sessions or of all, and leave out the empty ones."""
        if ids is None:
            rows = self._sql(query)
        else:
            chosen = f"{query} WHERE id IN (SELECT value FROM json_each(?))"
            rows = self._sql(chosen, [orjson.dumps(ids).decode()])
        return {session: decode(row) for session, row in rows if row not in _EMPTY_TEXTS}

    def announced_commits(self, ids: Sequence[str] | None = None) -> dict[str, list[str]]:
        rows = self._texts("SELECT id, commits FROM sessions", ids)
        return {session: commits.split() for session, commits in rows.items()}

    def sessions_to_ask_git(self) -> list[tuple[Session, Mapping[str, int]]]:
        """Return the sessions that have gone on since git was asked, each with its commits."""
        rows = self._sql("SELECT number, summary, commits FROM sessions WHERE id IN unasked")
        return [
            (decode_session(summary), self.turn_stats.commits(number) if decode(commits) else {})
            for number, summary, commits in rows
        ]

    def put_git_files(self, session_id: str, paths: Iterable[str]) -> None:
        self._sql(
            "REPLACE INTO git_files SELECT id, progress, ? FROM sessions WHERE id = ?",
            [encode("\n".join(sorted(paths))), session_id],
        )
        self._note_if_unasked(session_id)

    def forget_git_files(self, session_id: str) -> None:
        self._sql("DELETE FROM git_files WHERE session = ?", [session_id])
        self._note_if_unasked(session_id)

    def _note_if_unasked(self, session_id: str) -> None:
        self._sql("DELETE FROM unasked WHERE session = ?", [session_id])
        self._sql(
            "INSERT INTO unasked SELECT id FROM sessions LEFT JOIN git_files ON session = id "
            "WHERE id = ? AND sessions.progress != coalesce(git_files.progress, '')",
            [session_id],
        )

    def session_revision(self, session_id: str) -> Revision | None:
        """Return the revision in which a session was last written."""
        query = "SELECT identity, sessions.revision FROM state, sessions WHERE id = ?"
        row = self._sql(query, [session_id]).fetchone()
        return Revision(*row) if row else None

    def put_session(
        self, session: Session, changed: Iterable[str], commits: Sequence[str], ended_turns: int
    ) -> int:
        """Store a session with the paths and commits of its own turns. Return its number."""
        progress = f"{ended_turns} {len(commits)}" if ended_turns or commits else ""
        paths = encode_compressed("\n".join(changed))
        number = self._sql(
            "REPLACE INTO sessions "
            "SELECT (SELECT number FROM sessions WHERE id = ?), ?, revision, ?, ?, ?, ? FROM state",
            [session.id, session.id, progress, encode(session), encode(" ".join(commits)), paths],
        ).lastrowid
        assert number is not None
        place = [number, session.updated_at, session.pinned, session.origin or None]
        self._sql("REPLACE INTO list_order VALUES (?, ?, ?, ?)", place)
        self._note_if_unasked(session.id)
        return number

    def remove_session(self, session_id: str) -> None:
        for table in ("turn_stats", "list_order"):
            self._sql(
                f"DELETE FROM {table} WHERE session = (SELECT number FROM sessions WHERE id = ?)",
                [session_id],
            )
        self._sql("DELETE FROM sessions WHERE id = ?", [session_id])
        for table in ("git_files", "unasked", "visits"):
            self._sql(f"DELETE FROM {table} WHERE session = ?", [session_id])

    # Prices

    def own_prices(self) -> dict[str, Price]:
        rows = self._sql("SELECT model, price FROM own_prices")
        return {model: Price(*decode(row)) for model, row in rows}

    def put_own_prices(self, prices: Mapping[str, Price]) -> None:
        self._sql("DELETE FROM own_prices")
        for model, price in prices.items():
            self._sql("INSERT INTO own_prices VALUES (?, ?)", [model, encode(astuple(price))])

    def moves(self) -> Moves:
        """Return the moves that the sessions' directories follow."""
        rows = self._sql("SELECT old, new, time FROM moves ORDER BY rowid")
        return Moves(tuple(Move(*row) for row in rows))

    def put_moves(self, moves: Moves) -> None:
        self._sql("DELETE FROM moves")
        for move in moves.moves:
            self._sql("INSERT INTO moves VALUES (?, ?, ?)", astuple(move))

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
