"""Listing the files in which an agent keeps its sessions."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase, translate
from functools import cache

from codex_browser.model import Unit
from codex_browser.sources.protocol import unknown_format

_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_MACOS_ATTRIBUTES = "._"  # the prefix of the file in which macOS keeps them on a foreign disk
# Such a file among the sessions, if we do not read it, shows that the agent has a new format.
_STORE_SUFFIXES = (
    ".db", ".sqlite", ".sqlite3", ".ndjson", ".pb", ".cbor", ".msgpack", ".jsonl.gz", ".jsonl.zst",
    ".jsonl.br", ".jsonl.enc",
)  # fmt: skip


def find_files(
    folder: str,
    patterns: Sequence[str],
    problems: list[str],
    other_files: Sequence[str] = (),
    key_of: Callable[[str], str] = str,
) -> Iterator[Unit]:
    """Yield the files below `folder` that match a glob pattern.

    A file's key is its path within the folder, or what `key_of` makes of that.

    Unlike `glob`, this adds whatever it cannot read to `problems`, and any file beside the matches
    that looks like a store of sessions, unless its name is in `other_files`.
    """
    unknown = []
    split_patterns = [pattern.split("/") for pattern in patterns]
    for matches, stores in _walk(folder, split_patterns, problems, set()):
        unknown += [path for path in stores if os.path.basename(path) not in other_files]
        for path in matches:
            within = path[len(folder) + 1 :]
            if _NOT_TEXT.search(within):
                problems.append(f"{path!r}: its name is not text")
                continue
            try:
                yield file_unit(key_of(within), path)
            except FileNotFoundError:  # deleted meanwhile
                continue
            except OSError as error:
                problems.append(f"{path}: {error.strerror}")
    if unknown:
        others = f"and so are {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        problems.append(unknown_format(_NOT_TEXT.sub("?", min(unknown)), others))


def file_unit(key: str, path: str) -> Unit:
    stat = os.stat(path)
    # With the mode in its version, a file is read again once it is made readable.
    version = f"{stat.st_ino} {stat.st_mode} {stat.st_mtime_ns}"
    return Unit(key, version, path, stat.st_size, stat.st_mtime)


def current_file(unit: Unit) -> Unit | None:
    """Return a file's unit as it is now, or None if the file is gone."""
    try:
        return file_unit(unit.key, unit.path)
    except OSError:
        return None


def list_folder(folder: str, problems: list[str]) -> list[os.DirEntry[str]]:
    """Return a folder's entries. One that does not exist is empty, and no problem."""
    try:
        return list(os.scandir(folder))
    except OSError as error:
        is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
        # A link that leads nowhere is what a disk that is not mounted looks like.
        is_broken_link = os.path.islink(folder) and not os.path.exists(folder)
        if is_broken_link or not is_absent:
            problems.append(f"{folder}: {error.strerror}")
        return []


def _walk(
    folder: str, patterns: list[list[str]], problems: list[str], visited: set[object]
) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each folder's matching paths, with those of the other stores beside them.

    Each pattern is a list of its parts, and `**` is any depth.
    """
    any_depth = [parts for parts in patterns if parts[0] == "**"]
    if any_depth and not _is_first_visit(folder, visited):  # links can lead in a circle
        return
    here = [parts[1:] if parts[0] == "**" else parts for parts in patterns]
    file_names = tuple(parts[0] for parts in here if len(parts) == 1)
    wanted = _any_of(file_names)
    folders = [parts for parts in here if len(parts) > 1]
    matches = []
    stores = []
    for entry in list_folder(folder, problems):
        if entry.name.startswith(_MACOS_ATTRIBUTES):
            continue
        if _is_file(entry):
            if file_names and wanted.match(entry.name):
                matches.append(entry.path)
            elif file_names and entry.name.endswith(_STORE_SUFFIXES):
                stores.append(entry.path)
            continue
        below = [parts[1:] for parts in folders if fnmatchcase(entry.name, parts[0])]
        if any_depth and os.path.isdir(entry.path):
            below += any_depth
        if below:
            yield from _walk(entry.path, below, problems, visited)
    yield matches, stores


@cache
def _any_of(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)))


def _is_first_visit(folder: str, visited: set[object]) -> bool:
    try:
        stat = os.stat(folder)
    except OSError:
        return True  # listing it says what is wrong
    # Some file systems have no inodes.
    identity = stat.st_dev, stat.st_ino or os.path.realpath(folder)
    is_first = identity not in visited
    visited.add(identity)
    return is_first


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a link that cannot be followed
        return False
