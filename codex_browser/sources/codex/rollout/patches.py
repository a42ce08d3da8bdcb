"""File changes, from Codex's record of them."""

from codex_browser.model import ChangeStatus, FileChange
from codex_browser.sources.records import Json, text


def recorded_changes(changes: Json) -> list[FileChange]:
    found = []
    for path, change in sorted(changes.items()):
        if change["type"] != "update":
            status: ChangeStatus = "A" if change["type"] == "add" else "D"
            found.append(FileChange(path, status, text(change.get("content"))))
        elif target := text(change.get("move_path")):
            found.append(FileChange(target, "R", text(change.get("unified_diff")), path))
        else:
            found.append(FileChange(path, "M", text(change.get("unified_diff"))))
    return found
