"""The notes that Claude Code writes for itself in each project, and the person's own for all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import (
    Memories,
    MemoryFile,
    Setting,
    Survey,
    Verdict,
    memory_text,
)
from codex_browser.sources.claude import SETTINGS_FILE
from codex_browser.sources.json_file import JsonFile

_INDEX = "MEMORY.md"
_SWITCH = "autoMemoryEnabled"
_ORIGIN = re.compile(r"""(?m)^[ \t]*originSessionId: *["']?(\w[\w-]*)""")
_NOTHING = Verdict("nothing_kept", "No memory file says that it was written in this session.")


class ClaudeMemories(Memories):
    def __init__(self, home: Home) -> None:
        self._home = home
        self._root = Path(home.path)

    def files(self) -> list[MemoryFile]:
        instructions = [*self._root.glob("CLAUDE.md"), *sorted(self._root.glob("rules/**/*.md"))]
        written = self._root.glob("projects/*/memory/**/*.md")
        return [
            *(self._read(path, "instructions") for path in instructions),
            *(
                self._read(path, "memory" if path.name == _INDEX else "note")
                for path in sorted(written, key=lambda p: (p.parent, p.name != _INDEX, p.name))
            ),
        ]

    def _read(self, path: Path, kind: str) -> MemoryFile:
        text = memory_text(path)
        front_matter = text.partition("\n---")[0] if text.startswith("---") else ""
        origins = _ORIGIN.findall(front_matter)[:1]
        name = path.relative_to(self._root).as_posix()
        if not origins:
            return MemoryFile(name, kind, str(path), text)
        return MemoryFile(
            name, kind, str(path), text, origins[0], origins, header=f"{front_matter}\n---"
        )

    def survey(self, sessions: Iterable[Session], now: float, profile: str | None) -> Survey:
        if profile:
            raise BrowserError("Claude Code has no profiles.")
        settings = JsonFile(self._home / SETTINGS_FILE, self._home.agent.title).value
        enabled = settings.get(_SWITCH) is not False
        files = self.files()
        by_origin = defaultdict(list)
        for file in files:
            by_origin[file.session].append(file)
        newest_first = sorted(sessions, key=lambda session: -session.updated_at)
        verdicts = {session.id: _verdict(by_origin[session.id]) for session in newest_first}
        return Survey(enabled, [Setting(_SWITCH, enabled, True)], files, verdicts)

    def add_note(self, text: str) -> str:
        raise BrowserError(
            "Claude Code takes in no notes. Ask it to remember something, or edit CLAUDE.md."
        )

    def allow(self, session: Session, allowed: bool) -> None:
        raise BrowserError("Claude Code has no switch for remembering a single session.")


def _verdict(files: Sequence[MemoryFile]) -> Verdict:
    if not files:
        return _NOTHING
    reason = f"Claude Code wrote {plural(len(files), 'note')} in it."
    return Verdict("remembered", reason, summary_file=files[0].name)
