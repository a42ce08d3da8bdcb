"""A small log of what went wrong, for the owner alone, and what to tell them of a failure."""

import os
import time
from contextlib import suppress
from io import TextIOWrapper

import platformdirs

from codex_browser import __version__
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import APP_NAME, private_folder

MAX_BYTES = 2**18


def log_path() -> str:
    return os.path.join(platformdirs.user_state_dir(APP_NAME), "errors.log")


def open_log() -> TextIOWrapper:
    private_folder(os.path.dirname(log_path()))
    descriptor = os.open(log_path(), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    return open(descriptor, "a", encoding="utf-8", errors="backslashreplace")


def record(error: BaseException) -> None:
    """Append an error and its traceback to the log. Several processes share the file."""
    import traceback  # every command loads this module, and few fail

    level = "ERROR" if isinstance(error, BrowserError | OSError) else "CRITICAL"
    heading = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {__version__} [{os.getpid()}] {level}"
    entry = f"{heading} {error!s:.500}\n{''.join(traceback.format_exception(error))}"
    with suppress(OSError):
        if os.path.getsize(log_path()) + len(entry.encode(errors="replace")) >= MAX_BYTES:
            os.replace(log_path(), f"{log_path()}.1")
    with suppress(OSError), open_log() as file:
        file.write(entry)


def describe(error: BaseException) -> str:
    if isinstance(error, BrowserError):
        return str(error)
    if isinstance(error, FileNotFoundError) and _is_directory_gone():
        return f"The folder that codex-browser was started in is gone ({error})."
    if isinstance(error, OSError):
        reason = error.strerror or str(error)
        return f"{error.filename}: {reason}." if error.filename else f"{reason}."
    what = f"{type(error).__name__}: {error!s:.200}"
    return f"This is a bug in codex-browser ({what}). The details are in {log_path()}."


def _is_directory_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False


def report(error: BaseException) -> str:
    """Return the message for a failure, and log it if no code foresaw it."""
    if not isinstance(error, BrowserError):
        record(error)
    return describe(error)
