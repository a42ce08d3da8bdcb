"""What each turn did and cost: a table with a row for each, which `stats` adds up in SQL."""

import sqlite3
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from codex_browser.base.errors import UnusableIndexError
from codex_browser.model import Cost, Turn, Usage, total_cost

Pricing = Callable[[Usage, float], Cost]  # what some usage cost at a moment

TURN_STATS_SCHEMA = """
CREATE TABLE turn_stats (
    session INT, number INT,
    turn INT, time REAL, model TEXT, input INT, cached INT, output INT,
    dollars REAL, estimated INT, unpriced_tokens INT, added INT, removed INT, commits TEXT,
    doubtful_commits TEXT, inherited INT, shared INT, prompt_checksum INT, id_checksum INT,
    checksum INT, PRIMARY KEY (session, number)
) WITHOUT ROWID;
"""
_COLUMNS = """
    turn, time, model, input, cached, output, dollars, estimated, unpriced_tokens, added, removed,
    commits, doubtful_commits, inherited, shared, prompt_checksum, id_checksum
"""
_SUMS = """
    max(turn), min(time), model, sum(input), sum(cached), sum(output), sum(dollars), max(estimated),
    sum(unpriced_tokens), sum(added), sum(removed), group_concat(commits, ' '), doubtful_commits,
    0, shared, 0, 0, count(*)
"""
# No real count comes near this, and SQLite can add up millions of them.
_MOST_TOKENS = 2**40


class TurnStats(NamedTuple):
    """One model's part in one turn, or the sum of several turns' parts."""

    turn: int  # of a sum, the last
    time: float  # when the turn began; of a sum, the first
    model: str | None
    input: int
    cached: int
    output: int
    dollars: float | None
    estimated: bool
    unpriced_tokens: int
    # A turn's edits and commits are on the row of its last model.
    added: int = 0
    removed: int = 0
    commits: str = ""  # with spaces between them
    doubtful_commits: str = ""  # those of them that a script may only have printed
    inherited: bool = False
    shared: bool = False  # the turn has rows for other models too
    # These tell copies of one turn in several sessions.
    prompt_checksum: int = 0
    id_checksum: int = 0
    turns: int = 1

    @property
    def cost(self) -> Cost:
        return Cost(self.dollars, bool(self.estimated), self.unpriced_tokens)


def stats_of(turn: Turn, moment: float, usual: str | None, pricing: Pricing) -> Iterator[TurnStats]:
    """Yield a row for each model of a turn, or else for the `usual` one."""
    spent: defaultdict[str | None, list[Usage]] = defaultdict(list)
    for passage in turn.passages:
        for usage in passage.usage:
            spent[usage.model].append(usage)
    last = turn.passages[-1].model
    if last not in spent:
        last = next(reversed(spent), last or usual)
    doubtful = [sha for passage in turn.passages for sha in passage.doubtful_commits]
    for model in spent or [last]:
        parts = spent.get(model, ())
        cost = total_cost(pricing(part, moment) for part in parts)
        added, removed = turn.counts if model == last else (0, 0)
        yield TurnStats(
            turn=turn.number,
            time=float(moment),
            model=model,
            input=_bounded(sum(part.input for part in parts)),
            cached=_bounded(sum(part.cached for part in parts)),
            output=_bounded(sum(part.output for part in parts)),
            dollars=None if cost.dollars is None else float(cost.dollars),
            estimated=cost.estimated,
            unpriced_tokens=_bounded(cost.unpriced_tokens),
            added=added,
            removed=removed,
            commits=" ".join(turn.commits) if model == last else "",
            doubtful_commits=" ".join(doubtful) if model == last else "",
            inherited=turn.inherited,
            shared=len(spent) > 1,
            prompt_checksum=_text_checksum(turn.headline),
            id_checksum=_text_checksum(turn.id or ""),
        )


def _bounded(tokens: int) -> int:
    return int(max(-_MOST_TOKENS, min(tokens, _MOST_TOKENS)))


def _text_checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


class TurnStatsTable:
    """Queries on turn_stats. A row names its session by `number`, which is shorter than its id."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def put(self, session: int, first: int, rows: Iterable[TurnStats]) -> None:
        """Replace a session's rows, from the one numbered `first` on."""
        query = "DELETE FROM turn_stats WHERE session = ? AND number >= ?"
        self._connection.execute(query, [session, first])
        for number, row in enumerate(rows, first):
            fields = [int(field) if isinstance(field, bool) else field for field in row[:-1]]
            values = [session, number, *fields]
            values.append(_row_checksum(values))
            places = ", ".join("?" * len(values))
            self._connection.execute(f"INSERT INTO turn_stats VALUES ({places})", values)

    def check(self) -> None:
        for *values, checksum in self._connection.execute("SELECT * FROM turn_stats"):
            if checksum != _row_checksum(values):
                raise UnusableIndexError("The index is damaged: a turn is not as it was written.")

    def daily_sums(self, cuts: Sequence[float] = ()) -> dict[str, list[TurnStats]]:
        """Add up each session's own turns by local day and model. No sum spans one of `cuts`.

        A turn with several models is left apart, so that it can be counted once.
        """
        day = "date(CAST(time AS INT), 'unixepoch', 'localtime')"
        groups = ["session", day, "model", "shared * turn", "shared", "doubtful_commits"]
        groups += ["time >= ?"] * len(cuts)
        rows = f"""
            SELECT session, {_SUMS} FROM turn_stats WHERE NOT inherited
            GROUP BY {", ".join(groups)} ORDER BY session, max(number)
        """
        return self._by_session(rows, cuts)

    def inherited(self, session_ids: Iterable[str]) -> dict[str, list[TurnStats]]:
        """Return the rows of the turns that these sessions inherited."""
        rows = f"""
            SELECT session, {_COLUMNS} FROM turn_stats WHERE inherited AND session IN (
                SELECT number FROM sessions WHERE id IN (SELECT value FROM json_each(?))
            ) ORDER BY session, number
        """
        return self._by_session(rows, [orjson.dumps(list(session_ids)).decode()])

    def with_prompts(self, checksums: Iterable[int]) -> dict[str, list[TurnStats]]:
        """Return the rows of the sessions' own turns that have one of these prompts."""
        rows = f"""
            SELECT session, {_COLUMNS} FROM turn_stats
            WHERE NOT inherited AND prompt_checksum IN (SELECT value FROM json_each(?))
        """
        return self._by_session(rows, [orjson.dumps(list(checksums)).decode()])

    def commits(self, session: int) -> dict[str, int]:
        """Map the commits of a session's own turns to the earliest time that they can be its work.

        That is the start of the turn for a doubtful one, and 0 for any other.
        """
        query = """
            SELECT time, commits, doubtful_commits FROM turn_stats
            WHERE session = ? AND commits != '' AND NOT inherited
        """
        earliest: dict[str, int] = {}
        for time, commits, doubtful in self._connection.execute(query, [session]):
            certain = Counter(commits.split()) - Counter(doubtful.split())
            for sha in commits.split():
                since = 0 if sha in certain else int(time)
                earliest[sha] = min(since, earliest.get(sha, since))
        return earliest

    def _by_session(self, query: str, values: Sequence[object]) -> dict[str, list[TurnStats]]:
        ids = dict(self._connection.execute("SELECT number, id FROM sessions"))
        rows = defaultdict(list)
        for session, *fields in self._connection.execute(query, values):
            rows[ids[session]].append(TurnStats(*fields))
        return dict(rows)


def _row_checksum(values: Sequence[Any]) -> int:
    return zlib.crc32(orjson.dumps(values, default=repr))
