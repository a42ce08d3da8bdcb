"""What is where and what works, and why a session is not in the list."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from codex_browser.changes.git import checked_git
from codex_browser.errors import BrowserError
from codex_browser.index.library import Library, resolve
from codex_browser.log import log_path
from codex_browser.manage.trash import Trash
from codex_browser.model import Home
from codex_browser.settings import read_config
from codex_browser.sources.codex.config import read_config
from codex_browser.sources.codex.databases import database, desktop_database
from codex_browser.sources.codex.hook_status import hook_status, last_hook_error
from codex_browser.sources.codex.program import FEATURES, codex_version, find_codex
from codex_browser.sources.codex.rollout.files import all_files
from codex_browser.sources.codex.state import thread_row

Json = dict[str, Any]


def examine(library: Library, problems: list[str]) -> Json:
    """`problems` are those met so far."""
    home, sessions, trash = library.home, library.sessions.values(), Trash(library.home)
    unlisted: list[str] = []  # known even when there is no index
    files, entries = list(all_files(home.path, unlisted)), trash.entries()
    if not os.path.isdir(home.path):
        problems.append(f"{home.path} does not exist. Name the home with --home or CODEX_HOME.")
    report: Json = {"codex": {"path": None, "version": None, "supports": {}}, "hooks": {}}
    for name, look in (("codex", _codex), ("hooks", hook_status), ("config", _config)):
        try:
            report[name] = look(home)
        except BrowserError as error:
            problems.append(str(error))
    if shutil.which("git"):
        try:
            checked_git()
        except BrowserError as error:
            problems.append(str(error))
    if error_text := last_hook_error(home):
        problems.append(f"A hook failed: {error_text}")
    return report | {
        "home": home.path,
        "database": database(home, "state") or desktop_database(home, "state"),
        "log": log_path(),
        "git": shutil.which("git"),
        "sessions": len(sessions),
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "index": {"path": home.cache, "bytes": folder_bytes(home.cache), "unread": library.unread},
        "trash": {
            "path": str(trash.folder),
            "sessions": len(entries),
            "bytes": sum(e.bytes for e in entries),
        },
        "unreadable": sorted({*unlisted, *library.unreadable})
        + trash.unreadable
        + [f"{s.id}: {s.problem}" for s in sessions if s.problem],
        "damaged": [
            {"files": s.files, "skipped_lines": s.skipped_lines}
            for s in sessions
            if s.skipped_lines
        ],
        "problems": problems,
    }


def folder_bytes(folder: str) -> int:
    return sum(path.stat().st_size for path in Path(folder).glob("*"))


def _config(home: Home) -> str:
    read_config(home)
    return read_config().path


def _codex(home: Home) -> Json:
    version = codex_version(home)
    supports = {feature: version and version >= needed for feature, needed in FEATURES.items()}
    name = ".".join(map(str, version)) if version else None
    return {"path": find_codex(home), "version": name, "supports": supports}


def explain(library: Library, reference: str) -> str:
    """Why a session is or is not listed."""
    home = library.home
    try:
        session = library.resolve(reference)
    except BrowserError as error:
        return in_trash(home, reference) or _explain_absence(home, reference) or str(error)
    said = []
    if session.archived:
        said.append(
            "It is archived: `list --all` has it, and so has the screen with archived shown."
        )
    if session.subagent:
        said.append(f"It is a subagent of {session.parent or 'a review'}: `list --all` has it.")
    if session.forked_from in library.sessions and not session.subagent:
        said.append(f"It is listed. On screen it is a fork, folded under {session.forked_from}.")
    said = said or ["It is listed, unless the screen's scope is another directory or repository."]
    if not session.resumable:
        said.append("Codex itself no longer lists its format.")
    elif session.source == "exec":
        said.append("Codex's own picker hides it, as it came from `codex exec`.")
    return " ".join([*said, session.problem or ""]).strip()


def in_trash(home: Home, reference: str) -> str | None:
    trashed = [member.session for entry in Trash(home).entries() for member in entry.members]
    with suppress(BrowserError):
        return f"It is in the trash. `restore {resolve(reference, trashed).id}` brings it back."
    return None


def _explain_absence(home: Home, reference: str) -> str | None:
    if path := thread_row(home, reference).get("rollout_path"):
        return f"Codex's database has it, but its file {path} is gone or outside this home."
    strays = (p for p in Path(home.path).rglob("*.jsonl*") if reference.strip() in p.name)
    if stray := Path(reference) if os.path.isfile(reference) else next(strays, None):
        folders = "sessions/ or archived_sessions/"
        return f"{stray} is not a .jsonl or .jsonl.zst file of its own in {home.path}/{folders}."
    return None
