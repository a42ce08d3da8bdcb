"""The files that Codex keeps its memories in."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import create_numbered, slug
from codex_browser.base.ids import UUID
from codex_browser.model import Home, Session
from codex_browser.sources.codex.memory_settings import Settings, memory_settings
from codex_browser.sources.codex.remembering import Remembering
from codex_browser.sources.codex.server import app_server
from codex_browser.sources.memories import Memories, MemoryFile, Survey, memory_text

_NOTES = "extensions/ad_hoc/notes"
_KINDS = {
    "memory_summary.md": "summary", "MEMORY.md": "memory", "raw_memories.md": "raw",
    "rollout_summaries/*.md": "rollout summary", "skills/*/SKILL.md": "skill",
    f"{_NOTES}/*.md": "note",
}  # fmt: skip
_FOLDER_AND_TIME = re.compile(r"^.*/(\d{4}-\d\d-\d\d)T[\d-]{8}|^skills/")
_NO_DATABASE = "Without Codex's memories database, this is what the files say."


class CodexMemories(Memories):
    note_remark = "Codex merges it into its memories at the next consolidation."

    def __init__(self, home: Home) -> None:
        self._home = home

    def files(self) -> list[MemoryFile]:
        return self._files(memory_settings(self._home))

    def survey(self, sessions: Iterable[Session], now: float, profile: str | None) -> Survey:
        settings = memory_settings(self._home, profile)
        files = self._files(settings)
        remembering = Remembering(self._home, settings, files, now)
        return Survey(
            settings.feature,
            settings.beside_defaults(),
            files,
            remembering.verdicts(sessions),
            remembering.has_database,
            caveat=_NO_DATABASE if settings.feature and not remembering.has_database else "",
        )

    def add_note(self, text: str) -> str:
        name = f"{time.strftime('%Y-%m-%dT%H-%M-%S')}-{slug(text, 'note', 'a-z0-9')}"
        stem = os.path.join(self._home / memory_settings(self._home).store, _NOTES, name)
        try:
            return create_numbered(stem, ".md", f"{text}\n".encode(errors="replace"))
        except OSError as error:
            raise BrowserError(f"Cannot write {stem}.md: {error.strerror}.") from error

    def allow(self, session: Session, allowed: bool) -> None:
        with app_server(self._home) as server:
            mode = "enabled" if allowed else "disabled"
            server.call("thread/memoryMode/set", threadId=session.id, mode=mode)

    def _files(self, settings: Settings) -> list[MemoryFile]:
        folder = Path(self._home / settings.store)
        return [
            _read(path, path.relative_to(folder).as_posix(), kind)
            for pattern, kind in _KINDS.items()
            for path in sorted(folder.glob(pattern), reverse=kind != "skill")
        ]


def _read(path: Path, name: str, kind: str) -> MemoryFile:
    text = memory_text(path)
    thread = re.search(r"(?m)^thread_id: *(\S+)", text[:2000])
    session = thread[1] if thread and kind == "rollout summary" else None
    named = list(dict.fromkeys(UUID.findall(text)))
    short_name = _FOLDER_AND_TIME.sub(lambda found: found[1] or "", name)
    header = text.partition("\n\n")[0] if session else ""
    return MemoryFile(name, kind, str(path), text, session, named, short_name, header)
