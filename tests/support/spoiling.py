"""Spoiling the values in any agent's home, whether it keeps lines, files or rows of JSON."""

import json
import sqlite3
from contextlib import closing, suppress

TEXTS = [
    "\x1b]0;title\x07\x1b[2J", "\x9b31m\r\b", "[/bold][link=x]", "[@click=app.quit]", "\0",
    "\ud83d", "\udc80", "\u202e\u2028", "\n# <script>alert(1)</script>\n```", "{0} %s \\", "'\"$(",
    "/../..", "x" * 300,
]  # fmt: skip
NUMBERS = [-1, 0, 0.5, 2**31, 2**43 - 1, 2**53 - 1, 2**63 - 1, -(2**63), 2**70, 1e308, -1e308]
TIMES = ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2240-01-01T00:00:00Z", "9999-12-31"]
SHAPES = [None, True, -1, 1e308, "", "x", [], {}, [None], [[]], ["x"], [{}], {"type": "x"}]
# With these spoilt, little else of a record would be read.
STRUCTURE = ("type", "role", "id", "status", "name", "tool", "key", "kind")


def odd_text(value, key, dice):
    structural = key.lower().endswith(STRUCTURE) or key == "timestamp"
    if isinstance(value, str) and dice.random() < (0.01 if structural else 0.4):
        return value + "".join(dice.sample(TEXTS, 3))
    return value


def odd_number(value, key, dice):
    if type(value) in (int, float) and dice.random() < 0.4:
        return dice.choice(NUMBERS)
    if isinstance(value, str) and key == "timestamp" and dice.random() < 0.4:
        return dice.choice(TIMES)
    return value


def odd_shape(value, dice):
    return dice.choice(SHAPES) if dice.random() < 0.01 else value


def spoil(home, change):
    """`change` is given each value, at any depth, with the name of its field or column."""

    def spoilt(value, key=""):
        if isinstance(value, dict):
            value = {name: spoilt(each, name) for name, each in value.items()}
        elif isinstance(value, list):
            value = [spoilt(each, key) for each in value]
        return change(value, key)

    def rewritten(source):
        with suppress(ValueError):
            return json.dumps(spoilt(json.loads(source)), separators=(",", ":"))
        return source

    def cell(value, column):
        if isinstance(value, str) and value.startswith("{"):
            return rewritten(value)
        new = change(value, column)
        if isinstance(new, str):
            return new.encode(errors="replace").decode()
        if isinstance(new, list | dict):
            return json.dumps(new).encode()
        return float(new) if new == 2**70 else new

    for path in sorted(each for each in home.rglob("*") if each.is_file()):
        if ".jsonl" in path.name and path.suffix != ".zst":
            lines = path.read_text().split("\n")
            path.write_text("\n".join(map(rewritten, lines)))
        elif path.suffix == ".json":
            path.write_text(rewritten(path.read_text()))
        elif path.suffix in (".db", ".sqlite"):
            _spoil_rows(path, cell)


def _spoil_rows(path, cell):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA ignore_check_constraints = ON")
        connection.create_function("octet_length", 1, len, deterministic=True)
        connection.create_function("cell", 2, cell)
        query = """
            SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
            WHERE t.type = 'table' AND t.name NOT LIKE '%fts%' AND t.name NOT LIKE '%vec%'
        """
        for table, column in connection.execute(query).fetchall():
            # A strict table refuses a value of another type, as it would from the agent.
            with suppress(sqlite3.IntegrityError):
                update = f'UPDATE OR IGNORE "{table}" SET "{column}" = cell("{column}", ?)'
                connection.execute(update, [column])
