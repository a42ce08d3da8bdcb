"""An agent's memories, and why a session is left out of them."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from codex_browser.base.display import iso
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.model import Session
from codex_browser.model.public_json import Json
from codex_browser.search.tokenizer import fold
from codex_browser.sources.abilities import MemoryFile, Survey, Verdict
from codex_browser.sources.protocol import require_home


def survey(index: IndexedHome, now: float | None = None, profile: str | None = None) -> Survey:
    moment = time.time() if now is None else now
    return index.source.memories().survey(index.sessions.values(), moment, profile)


def about(whole: Survey, session: Session) -> Survey:
    files = [file for file in whole.files if session.id in file.sessions]
    return replace(whole, files=files, verdicts={session.id: whole.verdicts[session.id]})


def find_file(index: IndexedHome, name: str) -> MemoryFile:
    """Find a memory file by its name, or by a part that only it has."""
    files = index.source.memories().files()
    matches = [file for file in files if file.name == name] or [f for f in files if name in f.name]
    if len(matches) != 1:
        names = "".join(f"\n  {file.name}" for file in matches or files)
        raise BrowserError(f"“{name}” does not name one memory file.{names}")
    return matches[0]


def lines_with(file: MemoryFile, query: str) -> list[tuple[int, str]]:
    """Return the numbered lines that match, or none unless the file has every word."""
    words = fold(query).split()
    whole = fold(f"{file.name}\n{file.text}")
    if not all(word in whole for word in words):
        return []
    lines = list(enumerate(file.text.split("\n"), 1))
    having = [(n, line) for n, line in lines if any(word in fold(line) for word in words)]
    return having or lines[:1]


def search(index: IndexedHome, query: str) -> list[tuple[MemoryFile, int, str]]:
    files = index.source.memories().files()
    return [(file, number, line) for file in files for number, line in lines_with(file, query)]


def add_note(index: IndexedHome, text: str) -> str:
    require_home(index.home)
    if not text.strip():
        raise BrowserError("A note needs some text.")
    return index.source.memories().add_note(text.strip())


def allow(index: IndexedHome, session: Session, allowed: bool) -> None:
    index.source.memories().allow(session, allowed)


def survey_json(result: Survey, sessions: Mapping[str, Session]) -> Json:
    return {
        "settings": {s.name: {"value": s.value, "default": s.default} for s in result.settings},
        "files": [
            {"name": file.name, "kind": file.kind, "path": file.path, "session": file.session}
            for file in result.files
        ],
        "sessions": [
            _verdict(sessions[session_id], verdict)
            for session_id, verdict in result.verdicts.items()
        ],
        "database": result.has_database,
    }


def _verdict(session: Session, verdict: Verdict) -> Json:
    return {
        "id": session.id,
        "title": session.title,
        "state": verdict.state,
        "reason": verdict.reason,
        "eligible_at": iso(verdict.eligible_at),
        "uses": verdict.uses,
        "summary_file": verdict.summary_file,
    }


def file_json(file: MemoryFile) -> Json:
    return {"name": file.name, "kind": file.kind, "path": file.path, "text": file.text}


def line_json(file: MemoryFile, number: int, text: str) -> Json:
    return {"name": file.name, "line": number, "text": text, "session": file.session}
