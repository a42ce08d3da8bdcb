"""Reading Codex's SQLite files without changing them, whatever columns this version has."""

import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from codex_browser.codex.home import Home
from codex_browser.errors import BrowserError

Row = dict[str, Any]


def database(home: Home, name: str) -> str | None:
    """The newest version of a database: `state_5.sqlite` for "state"."""
    configured = None
    with suppress(BrowserError):  # Codex itself does not start then, and `doctor` says why
        configured = home.config("sqlite_home").get("sqlite_home")
    given = str(configured or os.environ.get("CODEX_SQLITE_HOME") or "")
    folder = os.path.join(home.path, os.path.expanduser(given))
    try:
        found = [re.fullmatch(rf"{name}_(\d+)\.sqlite", entry) for entry in os.listdir(folder)]
    except OSError:
        return None
    newest = max(filter(None, found), key=lambda match: int(match[1]), default=None)
    return os.path.join(folder, newest[0]) if newest else None


def read_table(
    home: Home, name: str, table: str, columns: Sequence[str], **equal: str
) -> list[Row] | None:
    """The rows of a table, or None if it cannot be read. A missing column reads as None."""
    if (path := database(home, name)) is None:
        return None
    # Read-only mode creates a -wal file where there is none, and immutable mode ignores one.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    address = path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    try:
        with closing(sqlite3.connect(f"file:{address}?{mode}", uri=True, timeout=1)) as connection:
            present = {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}
            fields = ", ".join(column if column in present else "NULL" for column in columns)
            where = " AND ".join(["1", *(f"{column} = ?" for column in equal)])
            rows = connection.execute(
                f"SELECT {fields} FROM {table} WHERE {where}", [*equal.values()]
            )
            return [dict(zip(columns, row, strict=True)) for row in rows]
    except sqlite3.Error:
        return None
