"""Which sessions a running Codex has open."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from codex_browser.base import processes, system, wsl
from codex_browser.base.files import is_locked
from codex_browser.model import Home, Presence

LOCKS_FOLDER = "thread-writer-locks"
_GUARD_ATTEMPTS = 100
_GUARD_PAUSE_SECONDS = 0.005


class LockHolders:
    """Finds the process that holds each lock, once, since that means looking at every process."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._known: Mapping[str, Presence] = {}

    def presences(self) -> Mapping[str, Presence]:
        held = live_sessions(self._home)
        folder = self._home / LOCKS_FOLDER
        known = {}
        new = {}  # session ids, by the path of their lock
        for session_id in held:
            presence = self._known.get(session_id)
            if presence and (presence.pid is None or processes.started_at(presence.pid)):
                known[session_id] = presence
            else:
                new[os.path.join(folder, f"{session_id}.lock")] = session_id
        if new:
            pids = processes.holders(self._home.agent.program, new)
            for lock, session_id in new.items():
                known[session_id] = _presence(lock, pids.get(lock))
        self._known = known
        return known


def _presence(lock: str, pid: int | None) -> Presence:
    # The file may be left from a crash, and the process may be a daemon: the later one counts.
    opened_at = (processes.started_at(pid) if pid else None) or 0
    with suppress(OSError):
        opened_at = max(opened_at, os.stat(lock).st_mtime)
    return Presence(certain=bool(pid) or not wsl.is_on_windows(lock), pid=pid, opened_at=opened_at)


def live_sessions(home: Home) -> set[str]:
    """Return the ids of the sessions whose lock is held, or cannot be tried."""
    folder = home / LOCKS_FOLDER
    try:
        names = [name for name in os.listdir(folder) if name.endswith(".lock") and name[0] != "."]
    except OSError:
        return set()
    if names and not wsl.is_on_windows(folder):
        with suppress(OSError), _guarded(folder):
            names = [name for name in names if _is_held(os.path.join(folder, name))]
    return {name.removesuffix(".lock") for name in names}


@contextmanager
def _guarded(folder: str) -> Iterator[None]:
    """Hold the lock that Codex shares while it opens a session, which our probe would fail."""
    path = os.path.join(folder, ".coordination.lock")
    if not os.path.exists(path):
        yield
        return
    with open(path, "rb") as guard:
        for _ in range(_GUARD_ATTEMPTS):
            if system.lock(guard.fileno()):  # raises on NFS, where only a writer may
                break
            time.sleep(_GUARD_PAUSE_SECONDS)
        else:
            raise TimeoutError
        try:
            yield
        finally:
            system.unlock(guard.fileno())


def _is_held(path: str) -> bool:
    try:
        return is_locked(path)
    except OSError:  # a lock that cannot be tested counts as held
        return True
