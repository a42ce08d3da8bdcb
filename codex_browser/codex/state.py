"""What Codex knows of a session beyond its rollout: name, pin, goal and current file."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import orjson

from codex_browser.codex.databases import Row, database, desktop_database, read_rows, read_table
from codex_browser.codex.home import Home
from codex_browser.errors import BrowserError
from codex_browser.ids import valid_id
from codex_browser.model import Goal

NAMES_FILE = "session_index.jsonl"
IMPORTS_FILE = "external_agent_session_imports.json"
PINNED_SECTION = "01984de2-8f74-7c91-a3b2-5c5e937cf318"


class Labels(NamedTuple):
    names: dict[str, str]
    pinned: set[str]
    imported: set[str]
    unreadable: Sequence[str] = ()  # databases, each with the reason


def read_labels(home: Home) -> Labels:
    unreadable: list[str] = []
    desktop = _threads(desktop_database(home, "state"), unreadable)
    own = _threads(database(home, "state"), unreadable)
    # A later store wins. A rename of ours reaches the last two, and never Desktop's database.
    names = (
        _retitled(desktop) | _named(desktop) | _retitled(own) | _indexed_names(home) | _named(own)
    )
    sections = {row["id"]: row["thread_section_id"] for row in (*desktop, *own)}
    pinned = {each for each, section in sections.items() if section == PINNED_SECTION}
    imports = _read(home / IMPORTS_FILE).decode(errors="replace")
    imported = set(re.findall(r'thread_id"\s*:\s*"([\w-]+)"', imports))
    return Labels(names, pinned, imported, unreadable)


def _threads(path: str | None, unreadable: list[str]) -> list[Row]:
    columns = ("id", "name", "title", "first_user_message", "thread_section_id")
    try:
        rows = read_rows(path, "threads", columns) if path else None
    except BrowserError as error:
        unreadable.append(f"{error}, so its names and pins are missing")
        return []
    return [row for row in rows or () if valid_id(row["id"])]


def _named(rows: list[Row], column: str = "name") -> dict[str, str]:
    return {row["id"]: row[column] for row in rows if row[column] and isinstance(row[column], str)}


def _retitled(rows: list[Row]) -> dict[str, str]:
    """A legacy session keeps its name in `title`, which otherwise repeats the first prompt."""
    prompted = (row for row in rows if row["first_user_message"])
    return _named([row for row in prompted if row["title"] != row["first_user_message"]], "title")


def labels_version(home: Home) -> list[tuple[int, int]]:
    """Changes whenever `read_labels` might."""
    paths, version = [home / NAMES_FILE, home / IMPORTS_FILE], []
    for state in filter(None, (database(home, "state"), desktop_database(home, "state"))):
        paths += [state, f"{state}-wal"]
    for path in paths:
        with suppress(OSError):
            stat = os.stat(path)
            version.append((stat.st_size, stat.st_mtime_ns))
    return version


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read().removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return b""


def _indexed_names(home: Home) -> dict[str, str]:
    names = {}
    for line in _read(home / NAMES_FILE).split(b"\n"):
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            entry = orjson.loads(line)
            names[entry["id"]] = entry["thread_name"].strip()
    return {session_id: name for session_id, name in names.items() if name}


def thread_row(home: Home, session_id: str) -> Row:
    """Empty if Codex has no row for the session."""
    columns = ("rollout_path", "thread_section_id", "memory_mode")
    return (read_table(home, "state", "threads", columns, id=session_id) or [{}])[0]


def spawn_edges(home: Home) -> list[Row]:
    columns = ("parent_thread_id", "child_thread_id", "status")
    return read_table(home, "state", "thread_spawn_edges", columns) or []


def stored_goal(home: Home, session_id: str) -> Goal | None:
    columns = ("objective", "status", "token_budget", "tokens_used")
    rows = read_table(home, "goals", "thread_goals", columns, thread_id=session_id)
    return Goal(**rows[0]) if rows and rows[0]["objective"] else None
