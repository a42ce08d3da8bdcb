"""OpenClaw's memory: Markdown files in each of its agents' workspaces."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from codex_browser.errors import BrowserError
from codex_browser.model import Home, Session
from codex_browser.sources.base import UnableError
from codex_browser.sources.memories import Memories, MemoryFile, Survey, Verdict, memory_text
from codex_browser.sources.openclaw.listing import Lister, open_store
from codex_browser.sources.openclaw.scan import read_header

_KINDS = {"MEMORY.md": "memory", "USER.md": "user", "DREAMS.md": "dreams", "memory/*.md": "note"}
_SESSION_ID = re.compile(r"^- \*\*Session ID\*\*: *([\w-]+)", re.MULTILINE)
_NO_NOTE = "No note names it. With its session-memory hook on, OpenClaw writes one at /new."


class OpenClawMemories(Memories):
    def __init__(self, home: Home, lister: Lister) -> None:
        self._home, self._lister = Path(home.path), lister

    def files(self) -> Sequence[MemoryFile]:
        return [
            self._file(path, kind)
            for workspace in self._workspaces()
            for pattern, kind in _KINDS.items()
            for path in sorted(workspace.glob(pattern), reverse=True)
            if path.is_file()
        ]

    def survey(self, sessions: Iterable[Session], now: float, profile: str | None) -> Survey:
        files = self.files()
        notes = {each: file.name for file in reversed(files) for each in file.sessions}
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
        """The settings name them too, but beside credentials, so transcripts are asked instead."""
        listed = sorted(self._lister.transcripts([]), key=lambda each: each.modified)
        latest = {each.key.partition("/")[0]: each for each in listed}  # by agent
        found = sorted(self._home.glob("workspace*"))
        for transcript in latest.values():
            with suppress(OSError, BrowserError), open_store(transcript.as_unit()) as store:
                if (cwd := read_header(store).cwd) and os.path.isdir(cwd):
                    found.append(Path(cwd))
        return list({path.resolve(): path for path in found}.values())

    def _file(self, path: Path, kind: str) -> MemoryFile:
        text = memory_text(path)
        named = list(dict.fromkeys(_SESSION_ID.findall(text)))
        name = path.relative_to(self._home) if path.is_relative_to(self._home) else path
        return MemoryFile(name.as_posix(), kind, str(path), text, next(iter(named), None), named)


def _verdict(note: str | None) -> Verdict:
    if note:
        return Verdict("remembered", "A note was written of it.", summary_file=note)
    return Verdict("no_note", _NO_NOTE)
