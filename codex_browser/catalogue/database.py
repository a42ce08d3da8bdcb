"""A home's SQLite file: its tables, its version and its transactions."""

import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from codex_browser.catalogue.prices import prices_version
from codex_browser.catalogue.tables import SCHEMA, Tables
from codex_browser.errors import BrowserError, UnusableIndexError
from codex_browser.model import Home

LOCK_FILE = "lock"
_FILE = "catalogue.sqlite"
_FILLING_CODE = ("*.py", "model/*.py", "sources/**/*.py", "catalogue/*.py", "search/*.py")
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


@cache
def code_version() -> int:
    """Differs whenever the code or the prices that fill the index do, so that no row is stale."""
    package, version = Path(__file__).parents[1], zlib.crc32(prices_version().encode())
    for path in sorted(path for pattern in _FILLING_CODE for path in package.glob(pattern)):
        version = zlib.crc32(path.read_bytes(), version)
    return version >> 1  # SQLite keeps it signed


@contextmanager
def open_catalogue(home: Home, writing: bool = False) -> Iterator[Tables]:
    """One transaction. Keep it short: a writer waits for readers."""
    path = os.path.join(home.cache, _FILE)
    if not os.path.exists(path):
        raise UnusableIndexError("There is no index yet.")
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            if connection.execute("PRAGMA user_version").fetchone()[0] != code_version():
                raise UnusableIndexError("The index is from another release.")
            if writing:
                connection.execute("UPDATE state SET revision = revision + 1")
            yield Tables(connection)
            connection.execute("COMMIT")
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):  # bugs of ours, to be logged as such
        raise
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(_DAMAGE):
            raise UnusableIndexError(f"The index is damaged: {error}.") from error
        raise BrowserError(f"Cannot use the index in {home.cache}: {error}.") from error


def start_afresh(home: Home) -> None:
    """Leaves an empty catalogue, and nothing of an earlier index."""
    folder = Path(home.cache)
    (folder / _FILE).unlink(missing_ok=True)  # first, so that a kill leaves no half of an index
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != LOCK_FILE:
            path.unlink()
    draft = folder / f"{_FILE}.tmp"
    draft.touch(0o600)
    try:
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(
                f"BEGIN; {SCHEMA} PRAGMA user_version = {code_version()}; COMMIT;"
            )
    except sqlite3.OperationalError as error:
        raise BrowserError(f"Cannot write the index in {home.cache}: {error}.") from error
    draft.rename(folder / _FILE)
