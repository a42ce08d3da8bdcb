"""Reading another program's SQLite file while that program may be writing it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from codex_browser.base import wsl
from codex_browser.base.errors import BrowserError
from codex_browser.sources.protocol import BusyError

BUSY_SECONDS = 2
# A file's time is too coarse to show a second write that follows the first closely.
_SETTLED_SECONDS = 2


@contextmanager
def reading(path: str) -> Iterator[sqlite3.Connection]:
    """Open one read transaction. Raise BusyError if it is worth retrying, or else BrowserError."""
    at_rest = is_at_rest(path)
    uri = read_only_uri(path, at_rest)
    before = _mark(path)
    failure = None
    try:
        with closing(sqlite3.connect(uri, timeout=BUSY_SECONDS, uri=True)) as connection:
            connection.row_factory = sqlite3.Row
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.execute("BEGIN")
            yield connection
    except sqlite3.Error as error:
        failure = error
    if at_rest and _mark(path) != before:
        raise BusyError(f"{path} changed while it was being read. Try again.")
    if failure:
        raise _explained(path, failure) from failure


def is_at_rest(path: str) -> bool:
    return not any(os.path.exists(path + end) for end in ("-wal", "-journal"))


def read_only_uri(path: str, at_rest: bool) -> str:
    """Return the URI that opens a database without writing anything.

    Even a read-only connection would leave two files beside one that is at rest, so that is read as
    a plain file.
    """
    uri = f"{Path(path).as_uri()}?{'immutable=1' if at_rest else 'mode=ro'}"
    # A writer's locks on Windows do not show here, so SQLite would reset its file.
    return f"{uri}&readonly_shm=1" if wsl.is_on_windows(path) else uri


def columns(connection: sqlite3.Connection, table: str) -> set[str]:
    """Return a table's columns, or none if this version has no such table."""
    rows = connection.execute("SELECT name FROM pragma_table_info(?)", [table])
    return {name for (name,) in rows}


def settled_version(path: str) -> object:
    """Return a value that equals an earlier one only if the file and its log are unchanged."""
    marks = [_mark(path), _mark(f"{path}-wal")]
    settled = all(abs(time.time() - written) > _SETTLED_SECONDS for written, _ in marks)
    return marks if settled else object()


def _mark(path: str) -> tuple[float, int]:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime, status.st_size
    return 0, 0


def _explained(path: str, error: sqlite3.Error) -> BrowserError:
    if "locked" in str(error):
        return BusyError(f"Another program has locked {path}. Try again in a moment.")
    if str(error).startswith(("no such", "malformed database schema")):
        return BrowserError(
            f"Cannot read {path} ({error}). If it is in a newer format, update codex-browser."
        )
    return BrowserError(f"Cannot read {path}: {error}.")
