"""Paths as a session recorded them, on a machine that may not be this one."""

import os
import re
import unicodedata
from pathlib import PurePath, PurePosixPath, PureWindowsPath

from codex_browser.base import system, wsl


def pure_path(path: str) -> PurePath:
    path = wsl.local_path(path)
    return PureWindowsPath(path) if re.match(r"[A-Za-z]:|\\\\", path) else PurePosixPath(path)


def relative(path: str, root: str | None) -> str:
    """Return a path relative to the root, or unchanged if it is outside it."""
    pure = pure_path(path)
    root = root and wsl.local_path(root)
    return pure.relative_to(root).as_posix() if root and pure.is_relative_to(root) else path


def is_within(path: str, folder: str) -> bool:
    """Return whether a path is a folder or lies in it, going by their text alone."""
    return pure_path(path).is_relative_to(pure_path(folder))


def is_absolute(path: str) -> bool:
    return bool(pure_path(path).anchor)


def comparable_path(path: str) -> str:
    """Return one spelling for all the paths that name a place on this machine."""
    real = os.path.realpath(path)
    if system.IGNORES_CASE or wsl.is_on_windows(real):
        return unicodedata.normalize("NFC", real).casefold()
    return real
