"""Which files of the index were found sound and have not changed since.

A command then needs only a `stat` where it would read a whole file. A note holds for one day, since
a failing disk changes a file without changing its times.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

_NOTES_FILE = "checked"
_DAY = 86_400


def signature(path: str) -> str:
    """Return what differs once a file is written to or replaced, or the day is over."""
    stat = os.stat(path)
    today = int(time.time() // _DAY)
    # No program can set ctime back. On Windows it is the time of creation, so mtime counts too.
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {today}"


def read_signatures(folder: str | os.PathLike[str]) -> set[str]:
    try:
        with open(os.path.join(folder, _NOTES_FILE), encoding="ascii") as notes:
            return set(notes.read().splitlines())
    except (OSError, ValueError):
        return set()


def write_signatures(folder: str | os.PathLike[str], signatures: Iterable[str]) -> None:
    """Note a folder's sound files. If this fails or is cut short, they are only checked again."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with suppress(OSError):
        descriptor = os.open(os.path.join(folder, _NOTES_FILE), flags, 0o600)
        with open(descriptor, "w", encoding="ascii") as notes:
            notes.write("\n".join(signatures))
