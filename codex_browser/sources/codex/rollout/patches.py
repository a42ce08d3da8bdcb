"""File changes, from Codex's record of them."""

import re

from codex_browser.model import ChangeStatus, FileChange
from codex_browser.sources.records import Json, text


def recorded_changes(changes: Json) -> list[FileChange]:
    found = []
    for path, change in sorted(changes.items()):
        if change["type"] != "update":
            status: ChangeStatus = "A" if change["type"] == "add" else "D"
            found.append(FileChange(path, status, text(change.get("content"))))
        elif target := text(change.get("move_path")):
            found.append(FileChange(target, "R", _moved_hunks(change), path))
        else:
            found.append(FileChange(path, "M", text(change.get("unified_diff"))))
    return found


def _moved_hunks(change: Json) -> str:
    """After a move's hunks, Codex says where the file went."""
    hunks = text(change.get("unified_diff"))
    return re.sub(r"(?<!\n)\n*+Moved to: .*\n?\Z", "\n", hunks).lstrip("\n")
