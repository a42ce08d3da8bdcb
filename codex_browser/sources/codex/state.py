"""What Codex keeps beside its rollouts: names, pins, goals, and each session's current file.

Most of it is in SQLite files, which are read without changing them, whatever columns they have.
"""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import read_text
from codex_browser.base.ids import valid_id
from codex_browser.model import Goal, Home
from codex_browser.sources import sqlite
from codex_browser.sources.base import Labels
from codex_browser.sources.codex.config import read_config

Row = dict[str, Any]
NAMES_FILE = "session_index.jsonl"
IMPORTS_FILE = "external_agent_session_imports.json"
PINNED_SECTION = "01984de2-8f74-7c91-a3b2-5c5e937cf318"
_EDGE_COLUMNS = ("parent_thread_id", "child_thread_id")
_GOAL_COLUMNS = ("objective", "status", "token_budget", "tokens_used")


def read_labels(home: Home) -> Labels:
    problems = [f"{why}, so its names and pins are missing" for why in _unlistable_folders(home)]
    desktop = _threads(desktop_database(home, "state"), problems)
    own = _threads(database(home, "state"), problems)
    # A later store wins. A rename of ours reaches the last two, and never Desktop's database.
    names = _retitled(desktop) | _named(desktop) | _retitled(own)
    names |= _indexed_names(home) | _named(own)
    sections = {row["id"]: row["thread_section_id"] for row in (*desktop, *own)}
    imports = _read(home / IMPORTS_FILE)
    edges = read_table(home, "state", "thread_spawn_edges", _EDGE_COLUMNS) or []
    goals = read_table(home, "goals", "thread_goals", ("thread_id", *_GOAL_COLUMNS)) or []
    return Labels(
        names=names,
        pinned={thread for thread, section in sections.items() if section == PINNED_SECTION},
        imported=set(re.findall(r'thread_id"\s*:\s*"([\w-]+)"', imports)),
        parents={edge["child_thread_id"]: edge["parent_thread_id"] for edge in edges},
        # A goal's completion is not in the rollout.
        goals={row["thread_id"]: _goal(row) for row in goals if row["objective"]},
        problems=problems,
    )


def labels_version(home: Home) -> list[tuple[int, int, int]]:
    """Return a cheap fingerprint of the files that `read_labels` reads."""
    paths = [home / NAMES_FILE, home / IMPORTS_FILE]
    databases = database(home, "state"), desktop_database(home, "state"), database(home, "goals")
    for path in filter(None, databases):
        paths += [path, f"{path}-wal"]
    version = []
    for path in paths:
        with suppress(OSError):
            stat = os.stat(path)
            version.append((stat.st_size, stat.st_mtime_ns, stat.st_mode))
    return version


def thread_row(home: Home, session_id: str) -> Row:
    """Return Codex's row for a session, which is empty if it has none."""
    columns = ("rollout_path", "thread_section_id", "memory_mode")
    return (read_table(home, "state", "threads", columns, id=session_id) or [{}])[0]


def _goal(row: Row) -> Goal:
    return Goal(*(row[column] for column in _GOAL_COLUMNS))


def _threads(path: str | None, unreadable: list[str]) -> list[Row]:
    columns = ("id", "name", "title", "first_user_message", "thread_section_id")
    try:
        rows = read_rows(path, "threads", columns) if path else None
        if path and rows is None:
            raise BrowserError(f"{path}: it has no list of sessions")
    except BrowserError as error:
        unreadable.append(f"{error}, so its names and pins are missing")
        return []
    return [row for row in rows or () if valid_id(row["id"])]


def _named(rows: list[Row], column: str = "name") -> dict[str, str]:
    return {row["id"]: row[column] for row in rows if row[column] and isinstance(row[column], str)}


def _retitled(rows: list[Row]) -> dict[str, str]:
    """Return the names of legacy sessions: a `title` that does not repeat the first prompt."""
    prompted = (row for row in rows if row["first_user_message"])
    return _named([row for row in prompted if row["title"] != row["first_user_message"]], "title")


def _read(path: str) -> str:
    try:
        return read_text(path, errors="replace")
    except OSError:
        return ""


def _indexed_names(home: Home) -> dict[str, str]:
    names = {}
    for line in _read(home / NAMES_FILE).split("\n"):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            entry = orjson.loads(line)
            names[entry["id"]] = entry["thread_name"].strip()
    return {session_id: name for session_id, name in names.items() if name}


# The databases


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
            found = connection.execute(query, list(equal.values()))
            rows = [dict(zip(columns, row, strict=True)) for row in found]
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


def _unlistable_folders(home: Home) -> list[str]:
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
        found = [re.fullmatch(rf"{name}_(\d+)\.sqlite", entry) for entry in os.listdir(folder)]
    except OSError:
        return None
    newest = max(filter(None, found), key=lambda match: int(match[1]), default=None)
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
