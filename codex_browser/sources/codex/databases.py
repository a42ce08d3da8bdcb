"""Reading Codex's SQLite files without changing them, whatever columns this version has."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

from codex_browser.base.errors import BrowserError
from codex_browser.base.ids import valid_id
from codex_browser.model import Home
from codex_browser.sources import sqlite
from codex_browser.sources.codex.config import read_config

Row = dict[str, Any]


def database(home: Home, name: str) -> str | None:
    """Return the path of a database that `codex` writes, such as `state_5.sqlite` for "state"."""
    return _newest(_database_folder(home), name)


def desktop_database(home: Home, name: str) -> str | None:
    """Return the path of a database that some builds of Codex Desktop keep apart."""
    return _newest(home / "sqlite", name)


def read_table(
    home: Home, name: str, table: str, columns: Sequence[str], **equal: str
) -> list[Row] | None:
    """Return the rows of a table, or None if it is absent or cannot be read."""
    if path := database(home, name) or desktop_database(home, name):
        with suppress(BrowserError):
            return read_rows(path, table, columns, **equal)
    return None


def read_rows(path: str, table: str, columns: Sequence[str], **equal: str) -> list[Row] | None:
    """Return the rows of a table, or None if there is none. A missing column reads as None."""
    try:
        with _connect(path) as connection:
            present = sqlite.columns(connection, table)
            if not present:
                return None
            fields = ", ".join(column if column in present else "NULL" for column in columns)
            where = " AND ".join(["1", *(f"{column} = ?" for column in equal)])
            query = f"SELECT {fields} FROM {table} WHERE {where}"
            cursor = connection.execute(query, list(equal.values()))
            rows = [dict(zip(columns, row, strict=True)) for row in cursor]
    except (sqlite3.Error, OSError) as error:
        raise BrowserError(f"{path}: {error}") from error
    for column in columns:
        if column.endswith("thread_id"):
            rows = [row for row in rows if row[column] is None or valid_id(row[column])]
    return rows


def _database_folder(home: Home) -> str:
    configured = None
    with suppress(BrowserError):  # Codex itself does not start then, and `doctor` says why
        configured = read_config(home).get("sqlite_home")
    given = str(configured or os.environ.get("CODEX_SQLITE_HOME") or "")
    return os.path.join(home.path, os.path.expanduser(given))


def unlistable_folders(home: Home) -> list[str]:
    """Return the folders that may hold databases but cannot be listed, each with the reason."""
    problems = []
    for folder in (_database_folder(home), home / "sqlite"):
        try:
            os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            problems.append(f"{folder}: {error.strerror}")
    return problems


def _newest(folder: str, name: str) -> str | None:
    try:
        matches = [re.fullmatch(rf"{name}_(\d+)\.sqlite", entry) for entry in os.listdir(folder)]
    except OSError:
        return None
    newest = max(filter(None, matches), key=lambda match: int(match[1]), default=None)
    return os.path.join(folder, newest[0]) if newest else None


@contextmanager
def _connect(path: str) -> Iterator[sqlite3.Connection]:
    with ExitStack() as stack:
        if os.path.exists(f"{path}-wal") and not os.path.exists(f"{path}-shm"):
            # SQLite has to create the -shm file, which a read-only home does not allow.
            copy = os.path.join(stack.enter_context(TemporaryDirectory()), "copy.sqlite")
            for suffix in ("", "-wal"):
                shutil.copyfile(path + suffix, copy + suffix)
            path = copy
        address = sqlite.read_only_uri(path, sqlite.is_at_rest(path))
        yield stack.enter_context(closing(sqlite3.connect(address, uri=True, timeout=1)))
