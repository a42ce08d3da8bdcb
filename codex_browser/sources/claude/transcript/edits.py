"""What an editing tool did to a file."""

from difflib import SequenceMatcher
from itertools import takewhile

from codex_browser.model import FileChange
from codex_browser.model.entries import lines_of
from codex_browser.sources.patches import replacement_hunk
from codex_browser.sources.records import Json, text

EDITING_TOOLS = ("Edit", "MultiEdit", "Write")
_CONTEXT_LINES = 3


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
            return FileChange(path, "M", _hunks(original, edited))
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


def _hunks(before: str, after: str) -> str:
    old, new = lines_of(before), lines_of(after)
    # Matching is slow, so it is spared the lines that both start and end with.
    start = max(0, _shared(old, new) - _CONTEXT_LINES)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - 2 * _CONTEXT_LINES)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    parts = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = group[0], group[-1]
        old_span = _span(start + old_from, old_to - old_from)
        parts.append(f"@@ -{old_span} +{_span(start + new_from, new_to - new_from)} @@\n")
        for tag, old_from, old_to, new_from, new_to in group:
            if tag == "equal":
                parts.append(_signed(" ", old[old_from:old_to]))
            else:
                parts += _signed("-", old[old_from:old_to]), _signed("+", new[new_from:new_to])
    return "".join(parts)


def _shared(old: list[str], new: list[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))


def _span(skipped: int, count: int) -> str:
    return f"{skipped + 1 if count else skipped},{count}"


def _signed(sign: str, lines: list[str]) -> str:
    return "".join(f"{sign}{line}\n" for line in lines)
