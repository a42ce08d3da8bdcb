"""Two things from OpenCode's settings: models' context windows, and what tools may do."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from codex_browser.sources.opencode.stored import parse_object
from codex_browser.sources.records import Json, integer, mapping

_NAMES = ("opencode.jsonc", "opencode.json")
_STRING = rb'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + rb"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + rb"|,(?=\s*[}\]])")

Windows = dict[tuple[str, str], int]  # by provider and model


class Settings:
    """As they apply in one directory."""

    def __init__(self, directory: str) -> None:
        self._windows: Windows = {}
        self._permissions: list[Json] = []
        for path in reversed(_settings_files(directory)):
            with suppress(OSError, ValueError):
                windows, permissions = _read_settings(path, os.stat(path).st_mtime)
                self._windows |= windows
                self._permissions.append(permissions)

    def window(self, provider: str | None, model: str | None) -> int | None:
        key = provider or "", model or ""
        path = os.path.join(_folder("XDG_CACHE_HOME", "~/.cache"), "models.json")
        with suppress(OSError):
            return self._windows.get(key) or _read_models(path, os.stat(path).st_mtime).get(key)
        return None

    def rules(self, tool: str) -> list[tuple[str, object]]:
        """Patterns with what is done when they match. The last that matches counts."""
        return [
            rule
            for permissions in self._permissions
            for name, rules in permissions.items()
            if name in ("*", tool)
            for rule in _by_pattern(rules).items()
        ]


def _by_pattern(rules: object) -> Json:
    return {"*": rules} if isinstance(rules, str) else mapping(rules)


def _folder(variable: str, default: str) -> str:
    return os.path.join(os.environ.get(variable) or os.path.expanduser(default), "opencode")


def config_folder() -> str:
    return _folder("XDG_CONFIG_HOME", "~/.config")


def _settings_files(directory: str) -> list[str]:
    """The one that wins comes first."""
    above = [Path(directory), *Path(directory).parents] if os.path.isabs(directory) else []
    folders = [os.environ.get("OPENCODE_CONFIG_DIR"), *(p / ".opencode" for p in above), *above]
    paths = [os.path.join(folder, name) for folder in folders if folder for name in _NAMES]
    paths += filter(None, [os.environ.get("OPENCODE_CONFIG")])
    return paths + global_files()


def global_files() -> list[str]:
    return [os.path.join(config_folder(), name) for name in _NAMES]


def parse_settings(content: bytes) -> Json:
    """JSON that may have comments and trailing commas. Empty if it is anything else."""
    return parse_object(plain_json(content))


def plain_json(content: bytes) -> bytes:
    return _TRAILING_COMMA.sub(rb"\1", _COMMENT.sub(rb"\1", content))


@lru_cache(64)
def _read_settings(path: str, modified: float) -> tuple[Windows, Json]:
    settings = parse_settings(Path(path).read_bytes())
    return _windows(mapping(settings.get("provider"))), _by_pattern(settings.get("permission"))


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
