"""Which sessions a running Codex has open."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO

from codex_browser import processes
from codex_browser.model import Home, Presence

LOCKS_FOLDER = "thread-writer-locks"
_GUARD_ATTEMPTS = 100
_GUARD_PAUSE_SECONDS = 0.005


class Holders:
    """Finding who holds a lock means going through every process, so each is looked for once."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._known: Mapping[str, Presence] = {}

    def presences(self) -> Mapping[str, Presence]:
        held, folder = live_sessions(self._home), self._home / LOCKS_FOLDER
        known = {
            each: presence
            for each, presence in self._known.items()
            if each in held and (presence.pid is None or processes.started_at(presence.pid))
        }
        if new := {os.path.join(folder, f"{each}.lock"): each for each in held - known.keys()}:
            pids = processes.holders(self._home.agent.program, new)
            known |= {each: _presence(lock, pids.get(lock)) for lock, each in new.items()}
        self._known = known
        return known


def _presence(lock: str, pid: int | None) -> Presence:
    """The file may be left from a crash, and the process may be a daemon: the later one counts."""
    opened_at = (processes.started_at(pid) if pid else None) or 0
    with suppress(OSError):
        opened_at = max(opened_at, os.stat(lock).st_mtime)
    return Presence(pid=pid, opened_at=opened_at)


def live_sessions(home: Home) -> set[str]:
    """A lock file outlives a crash, so each one is tried. One that cannot be counts as held."""
    folder = home / LOCKS_FOLDER
    try:
        names = [name for name in os.listdir(folder) if name.endswith(".lock") and name[0] != "."]
        if not names:
            return set()
        with open(os.path.join(folder, ".coordination.lock"), "rb") as guard:
            if _take_guard(guard):
                names = [name for name in names if _is_held(os.path.join(folder, name))]
    except (OSError, ImportError):
        return set()
    return {name.removesuffix(".lock") for name in names}


def _take_guard(guard: BinaryIO) -> bool:
    """Codex shares this while it takes a session's lock, and fails if it meets our probe there."""
    import fcntl  # absent on Windows

    for _ in range(_GUARD_ATTEMPTS):
        try:
            fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_GUARD_PAUSE_SECONDS)
        except OSError:  # NFS gives an exclusive lock to writers only
            return False
        else:
            return True
    return False


def _is_held(path: str) -> bool:
    import fcntl

    try:
        with open(path, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False
