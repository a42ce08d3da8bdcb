"""A Codex home, and the folders that we keep for it."""

import os
import zlib
from typing import Any, NamedTuple

import platformdirs

from codex_browser.errors import BrowserError
from codex_browser.storage import APP_NAME


class Home(NamedTuple):
    path: str
    cache: str
    data: str
    codex: str = "codex"  # the program that works in it

    def __truediv__(self, name: str) -> str:
        return os.path.join(self.path, name)

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {"CODEX_HOME": self.path}

    def config(self, mentioning: str = "") -> dict[str, Any]:
        """Codex's config.toml. It is not parsed, and so empty, unless it has the word asked for."""
        try:
            with open(self / "config.toml", encoding="utf-8-sig") as file:
                source = file.read()
            if mentioning not in source:
                return {}
            import tomllib

            return tomllib.loads(source)
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise BrowserError(f"Cannot read {self / 'config.toml'}: {error}") from error


def locate_home(path: str | None = None, codex: str | None = None) -> Home:
    given = path or os.environ.get("CODEX_HOME") or "~/.codex"
    home = os.path.abspath(os.path.expanduser(given))
    if os.path.exists(home) and not os.path.isdir(home):
        raise BrowserError(f"{home} is not a folder, so it cannot be a Codex home.")
    real = os.path.realpath(home)
    # The trash is found by this name, so it must never change.
    name = f"{os.path.basename(real).lstrip('.')[:40]}-{zlib.crc32(os.fsencode(real)):08x}"
    cache, data = platformdirs.user_cache_dir(APP_NAME), platformdirs.user_data_dir(APP_NAME)
    program = os.path.abspath(codex) if codex and os.sep in codex else codex or "codex"
    return Home(home, os.path.join(cache, name), os.path.join(data, name), program)
