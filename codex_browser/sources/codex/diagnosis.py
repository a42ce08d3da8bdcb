"""What `doctor` says of Codex: its version, its database, and why a session is not listed."""

import os
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.model import Home, Session
from codex_browser.sources.base import Diagnosis
from codex_browser.sources.codex.config import read_config
from codex_browser.sources.codex.databases import database, desktop_database
from codex_browser.sources.codex.program import FEATURES, codex_version
from codex_browser.sources.codex.rollout.files import all_files
from codex_browser.sources.codex.state import thread_row


def diagnose(home: Home) -> Diagnosis:
    unreadable: list[str] = []
    problems, version, supports = [], None, {}
    if not os.path.isdir(home.path):
        problems.append(f"{home.path} does not exist. Name the home with --home or CODEX_HOME.")
    try:
        version = codex_version(home)
        supports = {name: version >= first if version else None for name, first in FEATURES.items()}
    except BrowserError as error:
        problems.append(str(error))
    try:
        read_config(home)
    except BrowserError as error:
        problems.append(str(error))
    return Diagnosis(
        files={file.path: file.size for file in all_files(home.path, unreadable)},
        version=".".join(map(str, version)) if version else None,
        supports=supports,
        database=database(home, "state") or desktop_database(home, "state"),
        without_database="sessions are archived and deleted as files",
        unreadable=unreadable,
        problems=problems,
    )


def why_hidden(session: Session) -> str | None:
    if not session.resumable:
        return "Codex itself no longer lists its format."
    if session.source == "exec":
        return "Codex's own picker hides it, as it came from `codex exec`."
    return None


def why_absent(home: Home, reference: str) -> str | None:
    if path := thread_row(home, reference).get("rollout_path"):
        return f"Codex's database has it, but its file {path} is gone or outside this home."
    strays = (p for p in Path(home.path).rglob("*.jsonl*") if reference.strip() in p.name)
    if stray := Path(reference) if os.path.isfile(reference) else next(strays, None):
        folders = "sessions/ or archived_sessions/"
        return f"{stray} is not a .jsonl or .jsonl.zst file of its own in {home.path}/{folders}."
    return None
