"""Models' context windows, from OpenCode's settings and its list of models."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from codex_browser.sources.opencode.layout import xdg_folder
from codex_browser.sources.opencode.levels import levels
from codex_browser.sources.opencode.stored import parse_object
from codex_browser.sources.records import Json, integer, mapping

Windows = dict[tuple[str, str], int]  # by provider and model


class Settings:
    """As they apply in one directory."""

    def __init__(self, directory: str) -> None:
        self._windows: Windows = {}
        for level in levels(directory, problems=[]):
            self._windows |= _windows(mapping(level.values.get("provider")))

    def window(self, provider: str | None, model: str | None) -> int | None:
        key = provider or "", model or ""
        path = os.path.join(xdg_folder("XDG_CACHE_HOME", "~/.cache"), "models.json")
        with suppress(OSError):
            return self._windows.get(key) or _read_models(path, os.stat(path).st_mtime).get(key)
        return None


@lru_cache(1)
def _read_models(path: str, modified: float) -> Windows:
    return _windows(parse_object(Path(path).read_bytes()))


def _windows(providers: Json) -> Windows:
    return {
        (provider, model): window
        for provider, fields in providers.items()
        for model, facts in mapping(mapping(fields).get("models")).items()
        if (window := integer(mapping(mapping(facts).get("limit")).get("context")))
    }
