"""Finding rollout files, and what their names say."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

FOLDERS = ("sessions", "archived_sessions")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class RolloutFile(NamedTuple):
    path: str
    size: int
    modified_ns: int
    inode: int
    archived: bool

    @property
    def key(self) -> str:
        return rollout_key(self.path)

    @property
    def compressed(self) -> bool:
        return self.path.endswith(".zst")


def rollout_key(path: str) -> str:
    """What other files call this one. It survives archiving and compression."""
    stem = path.rpartition(os.sep)[2].removesuffix(".zst").removesuffix(".jsonl")
    return stem[-36:] if _UUID.fullmatch(stem[-36:]) else stem


def thread_in_name(path: str) -> str:
    found = _UUID.search(path.rpartition(os.sep)[2])
    return found[0] if found else rollout_key(path)


def all_files(home: str, unreadable: list[str] | None = None) -> Iterator[RolloutFile]:
    """Every rollout, with duplicates. Folders that cannot be listed are added to `unreadable`."""
    visited: set[tuple[int, int]] = set()
    folders = [(f"{home}{os.sep}{name}", name != "sessions") for name in reversed(FOLDERS)]
    while folders:
        folder, archived = folders.pop()
        try:
            entries = list(os.scandir(folder))
        except FileNotFoundError:
            continue
        except OSError as error:
            if unreadable is not None:
                unreadable.append(f"{folder}: {error.strerror}")
            continue
        for entry in entries:
            try:
                stat = entry.stat()
            except OSError:  # moved meanwhile, or a dangling link
                continue
            if not entry.name.isprintable():
                if unreadable is not None:
                    unreadable.append(f"{entry.path!r}: its name is not text")
            elif entry.is_dir():
                if (stat.st_dev, stat.st_ino) not in visited:  # links can form a loop
                    visited.add((stat.st_dev, stat.st_ino))
                    folders.append((entry.path, archived))
            elif entry.name.endswith((".jsonl", ".jsonl.zst")) and entry.is_file():
                yield RolloutFile(entry.path, stat.st_size, stat.st_mtime_ns, stat.st_ino, archived)


def find_rollouts(home: str, unreadable: list[str] | None = None) -> dict[str, RolloutFile]:
    """One file for each key. Like Codex, prefer a plain file to its compressed twin."""
    found: dict[str, RolloutFile] = {}
    for file in all_files(home, unreadable):
        twin = found.setdefault(key := file.key, file)
        if twin is not file and twin.compressed and not file.compressed:
            found[key] = file
    return found
