"""Erasures that have begun, kept on disk so that the next run can finish a killed one."""

from collections.abc import Sequence
from pathlib import Path

import orjson
from msgspec import Struct, to_builtins

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import replace_file
from codex_browser.model import Home

FORMAT = 1


class Erasure(Struct, frozen=True):
    """These fields are a stored format. None holds a session's text."""

    ids: list[str]  # a session, then its subagents and any copies of them
    directories: list[str]  # where they ran, which leads to their checkpoints


def record_path(home: Home) -> Path:
    return Path(home.data, "erasing.json")


def read_erasures(home: Home) -> list[Erasure]:
    path = record_path(home)
    try:
        record = orjson.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise ValueError("it is from a newer release")
        return [Erasure(**erasure) for erasure in record["erasures"]]
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError) as error:
        raise BrowserError(f"Cannot read {path}: {error}. Remove it to go on.") from error


def write_erasures(home: Home, erasures: Sequence[Erasure]) -> None:
    if erasures:
        record = {"format": FORMAT, "erasures": to_builtins(erasures)}
        replace_file(str(record_path(home)), orjson.dumps(record))
    else:
        record_path(home).unlink(missing_ok=True)
