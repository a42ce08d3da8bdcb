"""Windows as it is seen from WSL. Anywhere else, nothing is found and no path is changed."""

import os
import re
import sys
from contextlib import suppress
from functools import cache

CONFIG = "/etc/wsl.conf"
_DRIVE = re.compile(r"(?:\\\\\?\\)?([A-Za-z]):(?=[\\/]|$)")
_DISTRIBUTION = re.compile(r"(?i)\\\\(?:\?\\UNC\\)?wsl(?:\$|\.localhost)\\([^\\]+)")


@cache
def drives_folder() -> str | None:
    """Return where the drives are mounted, with a slash at the end."""
    if sys.platform != "linux" or not _is_wsl(os.uname().release):
        return None
    import configparser  # only WSL pays for it

    config = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#")
    with suppress(configparser.Error, ValueError):
        config.read(CONFIG, "utf-8-sig")
    return os.path.join(config.get("automount", "root", fallback="/mnt").strip('"'), "")


def _is_wsl(kernel: str) -> bool:
    return "WSL_DISTRO_NAME" in os.environ or "microsoft" in kernel.lower()


def local_path(path: str) -> str:
    """Translate a path on a Windows drive, or in this distribution, to its path in WSL."""
    if not (drives := drives_folder()):
        return path
    if match := _DRIVE.match(path):
        return drives + match[1].lower() + path[match.end() :].replace("\\", "/")
    match = _DISTRIBUTION.match(path)
    if match and match[1].lower() == os.environ.get("WSL_DISTRO_NAME", "").lower():
        return path[match.end() :].replace("\\", "/") or "/"
    return path


def is_on_windows(path: str) -> bool:
    """Return whether a path is on a Windows drive, whose users cannot be seen from here."""
    if not (drives := drives_folder()):
        return False
    return bool(re.match(rf"{re.escape(drives)}[a-z](/|$)", os.path.realpath(path)))


def windows_profile() -> str | None:
    """Return the person's own folder on Windows, and never that of another account."""
    if not (drives := drives_folder()):
        return None
    # WSL appends Windows's PATH, which has folders in the profile, unless it is told not to.
    for folder in os.get_exec_path():
        if match := re.match(rf"(?i)({re.escape(drives)}[a-z]/.+?)/AppData/", folder):
            return match[1]
    user = os.environ.get("USER")
    return f"{drives}c/Users/{user}" if user else None
