"""Paths as a session recorded them, on a machine that may not be this one."""

import re
from pathlib import PurePath, PurePosixPath, PureWindowsPath


def pure_path(path: str) -> PurePath:
    return PureWindowsPath(path) if re.match(r"[A-Za-z]:|\\\\", path) else PurePosixPath(path)


def relative(path: str, root: str | None) -> str:
    """A path outside the root stays as it is."""
    pure = pure_path(path)
    return pure.relative_to(root).as_posix() if root and pure.is_relative_to(root) else path
