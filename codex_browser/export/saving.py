"""Putting an export where the person asked."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import create_file, replace_file


class FileInTheWayError(BrowserError):
    """The caller can ask whether to overwrite it."""


def save(pieces: Iterable[str], path: str, overwrite: bool = False) -> str:
    data = map(str.encode, pieces)
    try:
        if not (overwrite and os.path.lexists(path)):
            create_file(path, data)
        elif _is_only_name(path):
            replace_file(path, data)
        else:
            _write_through(path, data)
    except FileExistsError:
        raise FileInTheWayError(f"{path} already exists.") from None
    except OSError as error:
        raise BrowserError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def _is_only_name(path: str) -> bool:
    """Renaming over anything else would cut a link, or make a plain file of a pipe or device."""
    found = os.lstat(path)
    return stat.S_ISREG(found.st_mode) and found.st_nlink == 1


def _write_through(path: str, data: Iterable[bytes]) -> None:
    # The export is finished first, so that a failure to read the session leaves the target whole.
    with tempfile.TemporaryFile() as finished:
        finished.writelines(data)
        finished.seek(0)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as target:
            shutil.copyfileobj(finished, target)
