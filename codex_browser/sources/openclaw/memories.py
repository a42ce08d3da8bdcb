"""OpenClaw's memory: Markdown files in each of its agents' workspaces."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import Memories, MemoryFile, Survey, Verdict, memory_text
from codex_browser.sources.json_values import mapping, text
from codex_browser.sources.openclaw.storage import Storage, StoredTranscript, open_transcript
from codex_browser.sources.protocol import UnableError

_KINDS = {"MEMORY.md": "memory", "USER.md": "user", "DREAMS.md": "dreams", "memory/*.md": "note"}
_SESSION_ID = re.compile(r"^- \*\*Session ID\*\*: *([\w-]+)", re.MULTILINE)
_NO_NOTE = "No note names it. With its session-memory hook on, OpenClaw writes one at /new."


class OpenClawMemories(Memories):
    def __init__(self, home: Home, storage: Storage) -> None:
        self._home = Path(home.path)
        self._storage = storage

    def files(self) -> Sequence[MemoryFile]:
        files = []
        for workspace in self._workspaces():
            for pattern, kind in _KINDS.items():
                paths = sorted(workspace.glob(pattern), reverse=True)
                files += [self._file(path, kind) for path in paths if path.is_file()]
        return files

    def survey(self, sessions: Iterable[Session], now: float, profile: str | None) -> Survey:
        files = self.files()
        notes = {session: file.name for file in reversed(files) for session in file.sessions}
        verdicts = {
            session.id: _verdict(notes.get(session.id))
            for session in sorted(sessions, key=lambda session: -session.updated_at)
        }
        return Survey(enabled=True, settings=(), files=files, verdicts=verdicts)

    def add_note(self, text: str) -> str:
        raise UnableError("OpenClaw writes its own notes. Ask it to remember this.")

    def allow(self, session: Session, allowed: bool) -> None:
        raise UnableError("OpenClaw has no switch for remembering a single session.")

    def _workspaces(self) -> list[Path]:
        """Find the workspaces through transcripts, since the settings also hold credentials."""
        transcripts = sorted(self._storage.transcripts([]), key=attrgetter("modified"))
        latest = {transcript.agent: transcript for transcript in transcripts}
        workspaces = sorted(self._home.glob("workspace*"))
        for transcript in latest.values():
            cwd = _cwd_of(transcript)
            if os.path.isdir(cwd):
                workspaces.append(Path(cwd))
        return list({path.resolve(): path for path in workspaces}.values())

    def _file(self, path: Path, kind: str) -> MemoryFile:
        text = memory_text(path)
        named = list(dict.fromkeys(_SESSION_ID.findall(text)))
        name = path.relative_to(self._home) if path.is_relative_to(self._home) else path
        return MemoryFile(name.as_posix(), kind, str(path), text, next(iter(named), None), named)


def _cwd_of(transcript: StoredTranscript) -> str:
    with suppress(OSError, BrowserError), open_transcript(transcript.as_unit()) as log:
        if header := next(log.records(), None):
            return text(mapping(header.body).get("cwd"))
    return ""


def _verdict(note: str | None) -> Verdict:
    if note:
        return Verdict("remembered", "A note was written of it.", summary_file=note)
    return Verdict("no_note", _NO_NOTE)
