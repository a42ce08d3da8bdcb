"""What an editing tool did to a file."""

from codex_browser.model import FileChange
from codex_browser.sources.line_diff import unified_hunks
from codex_browser.sources.patches import replacement_hunk
from codex_browser.sources.records import Json, text

EDITING_TOOLS = ("Edit", "MultiEdit", "Write")


def change_of(arguments: Json, result: Json) -> FileChange:
    """A subagent's transcript keeps no `result`, and a call that has not run has none yet."""
    path = text(result.get("filePath")) or text(arguments.get("file_path"))
    original = result.get("originalFile", result.get("originalFileContents"))
    edits = arguments.get("edits") or [arguments]
    if "content" in arguments:
        written: str | None = text(result.get("content", arguments["content"]))
    elif not original and not edits[0].get("old_string"):
        written = _edited("", edits)
    else:
        written = None
    patch = result.get("structuredPatch")
    if written is not None and not original and result.get("type") != "update":
        return FileChange(path, "A", written)
    if original:
        edited = _edited(original, edits) if written is None else written
        # Claude Code's own patch is made for display, and has spaces for tabs.
        has_tabs = "\t" in original or "\t" in edited
        if not patch or (has_tabs and edited != original):
            return FileChange(path, "M", unified_hunks(original, edited))
    if patch:
        return FileChange(path, "M", "".join(map(_recorded_hunk, patch)))
    if written is not None:
        return FileChange(path, "A", written)
    return FileChange(path, "M", "".join(map(_unplaced_hunk, edits)))


def _edited(content: str, edits: list[Json]) -> str:
    for edit in edits:
        count = -1 if edit.get("replace_all") else 1
        content = content.replace(text(edit.get("old_string")), text(edit.get("new_string")), count)
    return content


def _recorded_hunk(hunk: Json) -> str:
    old, new = f"{hunk['oldStart']},{hunk['oldLines']}", f"{hunk['newStart']},{hunk['newLines']}"
    return f"@@ -{old} +{new} @@\n" + "".join(f"{line}\n" for line in hunk["lines"])


def _unplaced_hunk(edit: Json) -> str:
    return replacement_hunk(text(edit.get("old_string")), text(edit.get("new_string")))
