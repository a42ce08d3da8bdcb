"""Finding rollout files, what their names say, and which of several copies is shown."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from codex_browser.base.ids import UUID, id_from_name
from codex_browser.model import Unit
from codex_browser.sources.jsonl import begins_with, open_jsonl

FOLDERS = ("sessions", "archived_sessions")
# The thread's id, then the rollout's own after a revert. Sync tools add words on either side.
_IDS = re.compile(rf"({UUID.pattern})(?:_({UUID.pattern}))?")
_CODEX_NAME = re.compile(rf"rollout-[\dT-]+{_IDS.pattern}\.jsonl(\.zst)?")
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_CHUNK_BYTES = 2**20


class RolloutFile(NamedTuple):
    path: str
    size: int
    modified_ns: int
    inode: int
    mode: int  # so that it is read again once it is made readable
    diverged: str = ""  # the path of a copy that holds something which this file does not

    @property
    def key(self) -> str:
        return rollout_key(self.path)

    @property
    def compressed(self) -> bool:
        return self.path.endswith(".zst")

    @classmethod
    def at(cls, path: str, stat: os.stat_result) -> "RolloutFile":
        return cls(path, stat.st_size, stat.st_mtime_ns, stat.st_ino, stat.st_mode)

    @classmethod
    def of(cls, unit: Unit) -> "RolloutFile":
        modified_ns, inode, mode, diverged = unit.version.split(" ", 3)
        return cls(unit.path, unit.size, int(modified_ns), int(inode), int(mode), diverged)

    def as_unit(self, key: str) -> Unit:
        version = f"{self.modified_ns} {self.inode} {self.mode} {self.diverged}"
        return Unit(key, version, self.path, self.size, self.modified_ns / 1e9)


def rollout_key(path: str) -> str:
    """What other files call this one. It survives archiving, compression and copying."""
    name = path.rpartition(os.sep)[2]
    if found := _IDS.search(name):
        return found[2] or found[1]
    return name.removesuffix(".zst").removesuffix(".jsonl")


def thread_in_name(path: str) -> str:
    """Always a valid id, whatever the file is called."""
    if found := _IDS.search(path.rpartition(os.sep)[2]):
        return found[1]
    return id_from_name(rollout_key(path))


def is_archived(home: str, path: str) -> bool:
    return path.startswith(os.path.join(home, "archived_sessions", ""))


def is_named_by_codex(path: str) -> bool:
    return bool(_CODEX_NAME.fullmatch(os.path.basename(path)))


def all_files(home: str, unreadable: list[str] | None = None) -> Iterator[RolloutFile]:
    """Every rollout, with its copies. What cannot be looked at is added to `unreadable`."""
    unreadable = [] if unreadable is None else unreadable
    visited: set[tuple[int, int | str]] = set()
    folders = [os.path.join(home, name) for name in reversed(FOLDERS)]
    while folders:
        for entry, stat in _entries(folders.pop(), unreadable):
            if not entry.is_dir():
                yield RolloutFile.at(entry.path, stat)
                continue
            # Links can form a loop, and some file systems have no inodes.
            identity = stat.st_dev, stat.st_ino or os.path.realpath(entry.path)
            if identity not in visited:
                visited.add(identity)
                folders.append(entry.path)


def _entries(
    folder: str, unreadable: list[str]
) -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
    """A folder's rollouts and subfolders."""
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        # A link that leads nowhere is what a disk that is not mounted looks like.
        if not isinstance(error, FileNotFoundError) or os.path.islink(folder):
            unreadable.append(f"{folder}: {error.strerror}")
        return
    for entry in entries:
        try:
            if not (entry.is_dir() or (_is_rollout(entry.name) and entry.is_file())):
                continue
            if _NOT_TEXT.search(entry.name):
                unreadable.append(f"{entry.path!r}: its name is not text")
            else:
                yield entry, os.stat(entry.path)  # on Windows the entry's own has no inode
        except FileNotFoundError:  # moved meanwhile
            continue
        except OSError as error:
            unreadable.append(f"{entry.path}: {error.strerror}")


def _is_rollout(name: str) -> bool:
    if name.startswith("._"):  # where macOS keeps a file's attributes on a foreign disk
        return False
    # A copy of a compressed one is called "….jsonl (1).zst".
    return name.endswith(".jsonl") or (name.endswith(".zst") and ".jsonl" in name)


def find_rollouts(home: str, unreadable: list[str] | None = None) -> dict[str, RolloutFile]:
    """One file for each key: the fullest of its copies."""
    copies = defaultdict(list)
    for file in all_files(home, unreadable):
        copies[file.key].append(file)
    return {key: _fullest(home, files) for key, files in copies.items()}


def divergence(files: Iterable[RolloutFile]) -> str | None:
    return next((differs(file.diverged, file.path) for file in files if file.diverged), None)


def differs(copy: str, shown: str) -> str:
    return f"The copy {copy} differs from {shown}, and is not shown."


def _fullest(home: str, copies: Sequence[RolloutFile]) -> RolloutFile:
    if len(copies) == 1:
        return copies[0]
    best, *others = sorted(copies, key=partial(_preference, home), reverse=True)
    return best._replace(diverged=next((c.path for c in others if not _contains(best, c)), ""))


def _preference(home: str, file: RolloutFile) -> tuple[bool, int, bool, bool, bool, str]:
    """Between equals, the one that Codex would open."""
    readable, named = os.access(file.path, os.R_OK), is_named_by_codex(file.path)
    length = _unpacked_size(file) if file.compressed else file.size
    active = not is_archived(home, file.path)
    return readable, length, named, active, not file.compressed, file.path


# The home is looked over several times a second, and a RolloutFile changes when its file does.
@lru_cache(4096)
def _unpacked_size(file: RolloutFile) -> int:
    size = 0
    try:
        with open_jsonl(file.path) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                size += len(chunk)
    except OSError:
        return 0
    return size


@lru_cache(4096)
def _contains(whole: RolloutFile, start: RolloutFile) -> bool:
    """A copy that cannot be read may hold anything."""
    try:
        with open_jsonl(whole.path) as longer, open_jsonl(start.path) as shorter:
            return begins_with(longer, shorter)
    except OSError:
        return False
