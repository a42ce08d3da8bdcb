"""The index's version: a checksum of the code and the prices that fill it.

It follows the contents of the files and not their times, so that installing the same code again, or
in a second place, rebuilds nothing.
"""

import os
import zlib
from collections.abc import Iterator
from functools import cache

from codex_browser.catalogue.prices import prices_version

# Everything that indexing imports. A test holds this list to the real imports.
FILLING_CODE = (
    "base/display.py",
    "base/errors.py",
    "base/files.py",
    "base/ids.py",
    "base/log.py",
    "base/moves.py",
    "base/processes.py",
    "base/recorded_paths.py",
    "base/repos.py",
    "base/seen_marks.py",
    "base/settings.py",
    "base/stored_file.py",
    "base/system.py",
    "base/tmux.py",
    "base/wsl.py",
    "catalogue/cache_folder.py",
    "catalogue/indexing.py",
    "catalogue/kept.py",
    "catalogue/prices.py",
    "catalogue/repositories.py",
    "catalogue/row_encoding.py",
    "catalogue/summaries.py",
    "catalogue/tables.py",
    "catalogue/turn_stats.py",
    "catalogue/version.py",
    "changes/changed_files.py",
    "changes/checkpoints.py",
    "changes/git.py",
    "changes/snapshots.py",
    "model/",
    "search/schema.py",
    "search/shard.py",
    "search/shard_writer.py",
    "search/tokenizer.py",
    "sources/",
)
_PACKAGE = os.path.dirname(os.path.dirname(__file__))


@cache
def code_version() -> int:
    checksum = zlib.crc32(prices_version().encode())
    for path in sorted(filling_files()):
        with open(path, "rb", buffering=0) as file:
            checksum = zlib.crc32(file.read(), checksum)
    return checksum >> 1  # SQLite keeps it signed


def filling_files() -> Iterator[str]:
    for name in FILLING_CODE:
        path = os.path.join(_PACKAGE, name)
        if name.endswith("/"):
            yield from _modules_in(path)
        elif os.path.exists(path):
            yield path


def _modules_in(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _modules_in(entry.path)
