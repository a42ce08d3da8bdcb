"""A home's cache folder: opening, locking and emptying it, and which of its files are sound."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from msgspec import Struct

from codex_browser.base import system
from codex_browser.base.errors import BrowserError, UnusableIndexError, UnwritableIndexError
from codex_browser.base.files import exclusively, private_folder
from codex_browser.catalogue.tables import DETACH_FROM_TEXTS, SCHEMA, Tables
from codex_browser.catalogue.version import code_version
from codex_browser.model import Home

LOCK_FILE = "lock"
_FILE = "catalogue.sqlite"
# Any other failure of SQLite's is taken for damage, which can show as almost anything.
_NO_WRITING = ("FULL", "READONLY", "CANTOPEN", "IOERR", "PERM")
_IN_USE = ("BUSY", "LOCKED", "PROTOCOL")
_SIGNATURES_FILE = "checked"
_DAY = 86_400


class _MemoryCopy(Struct, frozen=True):
    uri: str
    holder: sqlite3.Connection  # the copy lasts as long as this is open


_in_memory: dict[str, _MemoryCopy] = {}  # by the cache folder that each stands in for
_idle: ContextVar[dict[str, sqlite3.Connection]] = ContextVar("idle")  # by cache folder


def shard_folder(home: Home, shard: int) -> str:
    return os.path.join(home.cache, f"text-{shard}")


@contextmanager
def open_catalogue(home: Home, writing: bool = False) -> Iterator[Tables]:
    """Open one transaction. Keep it short, since a writer waits for readers."""
    stays_checked = writing and is_checked(home)  # our own write does no damage
    with _translating_errors(home), _borrowed_connection(home) as connection:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        if connection.execute("PRAGMA user_version").fetchone()[0] != code_version():
            raise UnusableIndexError("The index is from another release.")
        if writing:
            connection.execute("UPDATE state SET revision = revision + 1")
        yield Tables(connection)
        connection.execute("COMMIT")
    if stays_checked:
        note_checked(home)


@contextmanager
def reusing_connections() -> Iterator[None]:
    """Let this thread's transactions share connections, since opening one costs ten look-ups.

    No index may be rebuilt inside the block.
    """
    idle: dict[str, sqlite3.Connection] = {}
    token = _idle.set(idle)
    try:
        yield
    finally:
        _idle.reset(token)
        for connection in idle.values():
            connection.close()


@contextmanager
def _borrowed_connection(home: Home) -> Iterator[sqlite3.Connection]:
    """Lend a connection. It is closed afterwards, unless all went well and it is to be reused."""
    idle = _idle.get({})
    connection = idle.pop(home.cache, None) or _connect(home)
    try:
        yield connection
        if _idle.get(None) is idle:
            idle.setdefault(home.cache, connection)
    finally:
        if idle.get(home.cache) is not connection:
            connection.close()


def compact(home: Home) -> None:
    """Close the gaps that rewriting most rows has left in the catalogue. Hold the write lock."""
    stays_checked = is_checked(home)
    # It needs room for a copy, and a full disk can do without it.
    with (
        suppress(UnwritableIndexError),
        _translating_errors(home),
        closing(_connect(home)) as connection,
    ):
        connection.execute("VACUUM")
    if stays_checked:
        note_checked(home)


def is_checked(home: Home) -> bool:
    """Return whether the catalogue was found sound today, and only we have written it since."""
    if home.cache in _in_memory:
        return False
    with suppress(OSError):
        signature = file_signature(os.path.join(home.cache, _FILE))
        return signature in read_signatures(home.cache)
    return False


def note_checked(home: Home) -> None:
    with suppress(OSError):
        signature = file_signature(os.path.join(home.cache, _FILE))
        write_signatures(home.cache, [signature])


@contextmanager
def write_lock(home: Home, waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold the lock that lets one instance write the index. Call `waiting` if another has it."""
    leave_memory(home)
    try:
        with exclusively(os.path.join(private_folder(home.cache), LOCK_FILE), waiting):
            yield
    except OSError as error:
        message = f"Cannot write the index in {home.cache}: {error.strerror}."
        raise UnwritableIndexError(message) from error


def _connect(home: Home) -> sqlite3.Connection:
    if copy := _in_memory.get(home.cache):
        return sqlite3.connect(copy.uri, uri=True, isolation_level=None)
    path = os.path.join(home.cache, _FILE)
    if not os.path.exists(path):
        raise UnusableIndexError("There is no index yet.")
    return sqlite3.connect(path, timeout=60, isolation_level=None)


@contextmanager
def _translating_errors(home: Home) -> Iterator[None]:
    """Turn SQLite's errors into ours, which say whether to repair, to wait or to give up."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):  # bugs of ours, to be logged as such
        raise
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if name.startswith(_NO_WRITING):
            raise _unwritable(home, error) from error
        if name.startswith(_IN_USE):
            raise BrowserError(f"Cannot use the index in {home.cache}: {error}.") from error
        raise UnusableIndexError(f"The index is damaged: {error!s:.80}.") from error


def _unwritable(home: Home, error: Exception) -> UnwritableIndexError:
    return UnwritableIndexError(f"Cannot write the index in {home.cache}: {error}.")


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.executescript(f"BEGIN; {SCHEMA} PRAGMA user_version = {code_version()}; COMMIT;")


def keep_in_memory(home: Home, afresh: bool) -> None:
    """Make this process use a copy of the catalogue in memory, or an empty one if `afresh`."""
    leave_memory(home)
    uri = f"file:{os.urandom(8).hex()}?mode=memory&cache=shared"
    holder = sqlite3.connect(uri, uri=True, check_same_thread=False)
    if afresh:
        _create_tables(holder)
    else:
        try:
            with open_catalogue(home) as tables, closing(_connect(home)) as stored:
                tables.check()
                stored.backup(holder)
        except UnwritableIndexError as error:  # such as a write that was cut short, to undo
            raise UnusableIndexError(str(error)) from error
    holder.executescript(DETACH_FROM_TEXTS)
    _in_memory[home.cache] = _MemoryCopy(uri, holder)


def leave_memory(home: Home) -> None:
    """Go back to the stored catalogue."""
    if copy := _in_memory.pop(home.cache, None):
        copy.holder.close()


def start_afresh(home: Home) -> None:
    """Replace the whole index with an empty catalogue. Call it inside `write_lock`."""
    folder = Path(home.cache)
    (folder / _FILE).unlink(missing_ok=True)  # first, so that a kill leaves no half of an index
    for path in folder.iterdir():
        if path.is_dir():
            system.remove_mapped(path, aside=str(folder.parent))
        elif path.name != LOCK_FILE:
            path.unlink()
    draft = folder / f"{_FILE}.tmp"
    draft.touch(0o600)
    try:
        with closing(sqlite3.connect(draft)) as connection:
            _create_tables(connection)
    except sqlite3.OperationalError as error:
        raise _unwritable(home, error) from error
    draft.rename(folder / _FILE)
    note_checked(home)


def file_signature(path: str) -> str:
    """Return a value that changes when a file is written to or replaced, and every day.

    A file that was found sound then needs only a `stat`. It is checked again daily, since a failing
    disk changes a file without changing its times.
    """
    stat = os.stat(path)
    today = int(time.time() // _DAY)
    # No program can set ctime back. On Windows it is the time of creation, so mtime counts too.
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {today}"


def read_signatures(folder: str | os.PathLike[str]) -> set[str]:
    try:
        with open(os.path.join(folder, _SIGNATURES_FILE), encoding="ascii") as file:
            return set(file.read().splitlines())
    except (OSError, ValueError):
        return set()


def write_signatures(folder: str | os.PathLike[str], signatures: Iterable[str]) -> None:
    """Record a folder's sound files. If this fails or is cut short, they are only checked again."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with suppress(OSError):
        descriptor = os.open(os.path.join(folder, _SIGNATURES_FILE), flags, 0o600)
        with open(descriptor, "w", encoding="ascii") as file:
            file.write("\n".join(signatures))
