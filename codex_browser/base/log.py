"""A small log of what went wrong, for the owner alone, and what to tell them of a failure."""

import logging
import os
from contextlib import closing, suppress
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

import platformdirs

from codex_browser import __version__
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import APP_NAME, private_folder

MAX_BYTES = 2**18
_FORMAT = logging.Formatter(f"%(asctime)s {__version__} [%(process)d] %(levelname)s %(message)s")


def log_path() -> str:
    return os.path.join(platformdirs.user_state_dir(APP_NAME), "errors.log")


def open_log() -> TextIOWrapper:
    private_folder(os.path.dirname(log_path()))
    descriptor = os.open(log_path(), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    return open(descriptor, "a", encoding="utf-8", errors="backslashreplace")


class _PrivateFileHandler(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return open_log()

    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, the default would print a traceback over the screen."""


def record(error: BaseException) -> None:
    """Several processes share the file, so it is open only while an entry is written."""
    level = logging.ERROR if isinstance(error, BrowserError | OSError) else logging.CRITICAL
    details = (type(error), error, error.__traceback__)
    entry = logging.LogRecord(APP_NAME, level, "", 0, "%.500s", (error,), details)
    with suppress(OSError), closing(_PrivateFileHandler(log_path(), "a", MAX_BYTES, 1)) as handler:
        handler.setFormatter(_FORMAT)
        handler.handle(entry)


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
    """The message for a failure. One that no code foresaw is also logged."""
    if not isinstance(error, BrowserError):
        record(error)
    return describe(error)
