"""Which sessions a running Codex has open."""

import os
import time
from typing import BinaryIO

from codex_browser.model import Home

_GUARD_ATTEMPTS = 100
_GUARD_PAUSE_SECONDS = 0.005


def live_sessions(home: Home) -> set[str]:
    """A lock file outlives a crash, so each one is tried. One that cannot be counts as held."""
    folder = home / "thread-writer-locks"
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
