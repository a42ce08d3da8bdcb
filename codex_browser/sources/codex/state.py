"""What Codex keeps beside its rollouts: names, pins, goals, and each session's current file."""

import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import orjson

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import read_text, same_file
from codex_browser.base.ids import valid_id
from codex_browser.model import Goal, Home
from codex_browser.sources.codex.databases import (
    Row,
    database,
    desktop_database,
    read_rows,
    read_table,
    unlistable_folders,
)
from codex_browser.sources.protocol import Labels

NAMES_FILE = "session_index.jsonl"
IMPORTS_FILE = "external_agent_session_imports.json"
PINNED_SECTION = "01984de2-8f74-7c91-a3b2-5c5e937cf318"
_IN_A_HOME = re.compile(r"(.*)/((?:sessions|archived_sessions)/.+)")
_EDGE_COLUMNS = ("parent_thread_id", "child_thread_id")
_GOAL_COLUMNS = ("objective", "status", "token_budget", "tokens_used")


def read_labels(home: Home) -> Labels:
    problems = [f"{why}, so its names and pins are missing" for why in unlistable_folders(home)]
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


def follow_home(home: Home) -> None:
    """Point Codex's rows at this home's files, if they name those of where it was copied from.

    Codex stores absolute paths and has no way to correct them. It would then find no session, or
    write into the original's. This is the only change that we make to its databases ourselves.
    """
    path = database(home, "state")
    if path is None:
        return
    is_shared = not Path(path).resolve().is_relative_to(Path(home.path).resolve())
    corrections = []
    for row in read_table(home, "state", "threads", ("id", "rollout_path")) or ():
        recorded = str(row["rollout_path"])
        match = _IN_A_HOME.fullmatch(recorded.replace("\\", "/"))
        if not match or match[1] == home.path:
            continue
        own = os.path.normpath(home / match[2])
        is_here = os.path.exists(own) or os.path.exists(f"{own}.zst")
        if is_here and not same_file(own, recorded) and not (is_shared and os.path.isdir(match[1])):
            corrections.append((own, row["id"], recorded))
    if corrections:
        _correct_paths(path, corrections)


def _correct_paths(path: str, corrections: Sequence[tuple[str, str, str]]) -> None:
    change = "UPDATE threads SET rollout_path = ? WHERE id = ? AND rollout_path = ?"
    try:
        with closing(sqlite3.connect(path, timeout=10)) as connection, connection:
            connection.executemany(change, corrections)
    except sqlite3.Error as error:
        raise BrowserError(f"Cannot tell Codex that its home has moved: {path}: {error}") from error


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
