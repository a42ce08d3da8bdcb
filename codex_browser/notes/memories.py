"""The files that Codex keeps its memories in. We add notes, and never edit the rest."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from codex_browser.errors import BrowserError
from codex_browser.index.words import fold
from codex_browser.model import Home
from codex_browser.sources.codex.memory_settings import Settings, memory_settings
from codex_browser.storage import create_numbered, slug

_NOTES = "extensions/ad_hoc/notes"
_KINDS = {
    "memory_summary.md": "summary", "MEMORY.md": "memory", "raw_memories.md": "raw",
    "rollout_summaries/*.md": "rollout summary", "skills/*/SKILL.md": "skill",
    f"{_NOTES}/*.md": "note",
}  # fmt: skip
SESSION_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class MemoryFile(NamedTuple):
    name: str
    kind: str
    path: str
    text: str

    @property
    def session(self) -> str | None:
        """The one that a rollout summary is of."""
        found = re.search(r"(?m)^thread_id: *(\S+)", self.text[:2000])
        return found[1] if found and self.kind == "rollout summary" else None

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(re.findall(SESSION_ID, self.text)))

    def lines_with(self, query: str) -> Iterator[tuple[int, str]]:
        """Nothing unless the file has every word."""
        words, whole = fold(query).split(), fold(f"{self.name}\n{self.text}")
        if all(word in whole for word in words):
            lines = enumerate(self.text.split("\n"), 1)
            found = [(n, line) for n, line in lines if any(word in fold(line) for word in words)]
            yield from found or [(1, self.text.partition("\n")[0])]


def memory_files(home: Home, settings: Settings) -> list[MemoryFile]:
    folder, files = Path(home / settings.store), []
    for pattern, kind in _KINDS.items():
        for path in sorted(folder.glob(pattern), reverse=kind != "skill"):
            try:
                text = path.read_text("utf-8-sig", errors="replace")
            except OSError as error:
                text = f"Cannot read this file: {error.strerror}."
            files.append(MemoryFile(path.relative_to(folder).as_posix(), kind, str(path), text))
    return files


def add_note(home: Home, text: str) -> str:
    """Codex merges it into its memories at the next consolidation."""
    if not text.strip():
        raise BrowserError("A note needs some text.")
    name = f"{time.strftime('%Y-%m-%dT%H-%M-%S')}-{slug(text, 'note', 'a-z0-9')}"
    stem = os.path.join(home / memory_settings(home).store, _NOTES, name)
    try:
        return create_numbered(stem, ".md", f"{text.strip()}\n".encode(errors="replace"))
    except OSError as error:
        raise BrowserError(f"Cannot write {stem}.md: {error.strerror}.") from error
