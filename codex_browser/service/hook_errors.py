"""A hook may not fail, so its last error is kept in the data folder of its home."""

import os
import time

from codex_browser.model import Home
from codex_browser.sources.registry import home_at
from codex_browser.storage import private_folder, read_text, replace_file

_FILE = "last-hook-error.txt"


def record_error(name: str, home: str, error: Exception) -> None:
    path = os.path.join(private_folder(home_at(home).data), _FILE)
    replace_file(path, f"{time.strftime('%F %R')} {name}: {error}".encode(errors="replace"))


def last_error(home: Home) -> str | None:
    path = os.path.join(home.data, _FILE)
    return read_text(path) if os.path.exists(path) else None
