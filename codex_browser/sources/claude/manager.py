"""Changing sessions. Claude Code can rename one; it has no pin, archive or delete, and no index."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import orjson

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import append_line, duplicate, replace_file
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import Family
from codex_browser.sources.claude.program import run_without_model, version_of
from codex_browser.sources.claude.session_files import LongOutputs, SessionFileFinder
from codex_browser.sources.file_manager import FileManager, require_transcript

_STREAMS = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
_LEFTOVERS = (
    "history.jsonl (prompts typed in its terminal), paste-cache, plans and its memory files; "
    "and in forks that copied it, and titles in other transcripts"
)


class ClaudeManager(FileManager):
    def __init__(self, home: Home) -> None:
        super().__init__(home, SessionFileFinder(home).of, _LEFTOVERS)
        self._long_outputs = LongOutputs()

    @cached_property
    def _program_renames(self) -> bool:
        return (version_of(self._home) or ()) >= (2, 1)

    def rename(self, session: Session, name: str) -> None:
        if session.subagent:
            raise BrowserError("Claude Code keeps no name for a subagent.")
        require_transcript(session)
        can_ask = name and session.cwd and os.path.isdir(session.cwd) and self._program_renames
        if not (can_ask and self._ask_to_rename(session, name)):
            _write_name(session, name)

    def _ask_to_rename(self, session: Session, name: str) -> bool:
        """Ask Claude Code to rename a session, and return whether it did. Early 2.1 cannot."""
        request = {"subtype": "rename_session", "title": name}
        line = orjson.dumps({"type": "control_request", "request_id": "name", "request": request})
        path = session.files[0]
        words = [*_STREAMS, "--resume", session.id]
        size = os.path.getsize(path)
        run_without_model(self._home, session.cwd or "", words, f"{line.decode()}\n")
        with open(path, "rb") as file:
            file.seek(size)
            return b'"customTitle":' + orjson.dumps(name) in file.read()

    def borrowed_files(self, session: Session) -> Sequence[tuple[Path, Path]]:
        return list(self._long_outputs.borrowed_by(session))

    def before_removal(self, family: Family) -> None:
        for session in family:
            for output, place in self._long_outputs.lent_by(session):
                duplicate(output, place)

    def put_back(self, copy: Path, place: Path) -> None:
        # Claude Code sweeps by the time of the last change, and would take an old file again.
        os.utime(place if place.exists() else copy)
        super().put_back(copy, place)


def _write_name(session: Session, name: str) -> None:
    """Write a name as Claude Code does: at the end of the transcript, and in a copy beside it."""
    record = {"type": "custom-title", "customTitle": name, "sessionId": session.id}
    transcript = Path(session.files[0])
    append_line(transcript, orjson.dumps(record))
    if (copy := transcript.with_suffix("") / "custom-title.json").exists():
        replace_file(str(copy), orjson.dumps({"customTitle": name}))
