"""The files that Codex keeps its memories in. We add notes, and never edit the rest."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from codex_browser.codex.home import Home
from codex_browser.errors import BrowserError
from codex_browser.index.words import fold
from codex_browser.storage import create_numbered, slug

DEFAULTS: dict[str, Any] = {
    "generate_memories": True, "use_memories": True, "disable_on_external_context": False,
    "min_rollout_idle_hours": 6, "max_rollout_age_days": 10, "max_rollouts_per_startup": 2,
    "max_unused_days": 30, "max_raw_memories_for_consolidation": 256,
    "min_rate_limit_remaining_percent": 25, "version": "v1",
}  # fmt: skip
_RANGES = {
    "min_rollout_idle_hours": (1, 48), "max_rollout_age_days": (0, 90),
    "max_rollouts_per_startup": (1, 128), "max_unused_days": (0, 365),
    "max_raw_memories_for_consolidation": (1, 4096), "min_rate_limit_remaining_percent": (0, 100),
}  # fmt: skip
_NOTES = "extensions/ad_hoc/notes"
_KINDS = {
    "memory_summary.md": "summary", "MEMORY.md": "memory", "raw_memories.md": "raw",
    "rollout_summaries/*.md": "rollout summary", "skills/*/SKILL.md": "skill",
    f"{_NOTES}/*.md": "note",
}  # fmt: skip
SESSION_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class Settings(NamedTuple):
    feature: bool
    values: dict[str, Any]  # as they take effect

    @property
    def store(self) -> str:
        """The name of both the folder and the database."""
        return "memories_v2" if self.values["version"] == "v2" else "memories"

    def beside_defaults(self) -> list[tuple[str, Any, Any]]:
        rest = [(name, value, DEFAULTS[name]) for name, value in self.values.items()]
        return [("features.memories", self.feature, False), *rest]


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


def memory_settings(home: Home) -> Settings:
    config = home.config()
    features, given = (
        v if isinstance(v := config.get(k), dict) else {} for k in ("features", "memories")
    )
    values = {k: given[k] if type(given.get(k)) is type(v) else v for k, v in DEFAULTS.items()}
    values |= {name: min(max(values[name], low), high) for name, (low, high) in _RANGES.items()}
    return Settings(features.get("memories") is True, values)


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
