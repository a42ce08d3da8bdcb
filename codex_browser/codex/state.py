"""What Codex knows of a session beyond its rollout: name, pin, goal and current file."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

import orjson

from codex_browser.codex.databases import Row, database, read_table
from codex_browser.codex.home import Home
from codex_browser.model import Goal

NAMES_FILE = "session_index.jsonl"
IMPORTS_FILE = "external_agent_session_imports.json"
PINNED_SECTION = "01984de2-8f74-7c91-a3b2-5c5e937cf318"


class Labels(NamedTuple):
    names: dict[str, str]
    pinned: set[str]
    imported: set[str]


def read_labels(home: Home) -> Labels:
    names, pinned = _indexed_names(home), set()
    columns = ("id", "name", "title", "first_user_message", "thread_section_id")
    for row in read_table(home, "state", "threads", columns) or ():
        # A legacy session keeps its name in `title`, which otherwise repeats the first prompt.
        retitled = row["first_user_message"] and row["title"] != row["first_user_message"]
        name = row["name"] or names.get(row["id"]) or (retitled and row["title"])
        if name and isinstance(name, str):
            names[row["id"]] = name
        if row["thread_section_id"] == PINNED_SECTION:
            pinned.add(row["id"])
    imports = _read(home / IMPORTS_FILE).decode(errors="replace")
    return Labels(names, pinned, set(re.findall(r'thread_id"\s*:\s*"([\w-]+)"', imports)))


def labels_version(home: Home) -> list[tuple[int, int]]:
    """Changes whenever `read_labels` might."""
    state, version = database(home, "state"), []
    for path in (home / NAMES_FILE, home / IMPORTS_FILE, state or "", f"{state}-wal"):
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
