"""Ids end up in file names, git refs and command lines, so each is checked where it enters."""

import os
import re
import zlib

from codex_browser.base.errors import BrowserError

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ID = re.compile(r"\w[\w-]{0,99}")


def valid_id(value: object) -> str | None:
    """Return the value, unless it could pass for an option, a path or several words."""
    return value if isinstance(value, str) and _ID.fullmatch(value) else None


def require_id(value: object) -> str:
    if (checked := valid_id(value)) is None:
        raise BrowserError(f"{value!r:.120} is not an id.")
    return checked


def id_from_name(name: str) -> str:
    """Return a valid id for a file, whatever it is called."""
    return valid_id(name) or f"file-{zlib.crc32(os.fsencode(name)):08x}"
