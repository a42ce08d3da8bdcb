"""Which sessions a running Codex has open."""

import os

from codex_browser.codex.home import Home


def live_sessions(home: Home) -> set[str]:
    """A lock file outlives a crash, so each one is tried."""
    folder = home / "thread-writer-locks"
    try:
        names = [name for name in os.listdir(folder) if name.endswith(".lock") and name[0] != "."]
        if not names:
            return set()
        import fcntl  # absent on Windows

        # Codex takes this while it takes a session's lock, so our probe cannot make it fail.
        with open(os.path.join(folder, ".coordination.lock"), "rb") as guard:
            fcntl.flock(guard, fcntl.LOCK_SH)
            return {name.removesuffix(".lock") for name in names if _is_held(folder, name)}
    except (OSError, ImportError):
        return set()


def _is_held(folder: str, name: str) -> bool:
    import fcntl

    try:
        with open(os.path.join(folder, name), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
