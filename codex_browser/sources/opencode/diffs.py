"""OpenCode's records of a changed file: a patch, or in older versions the text before and after."""

import re

from codex_browser.model import FileChange
from codex_browser.model.entries import hunks_in
from codex_browser.sources.line_diff import lines_with_ends, unified_hunks
from codex_browser.sources.records import Json, text


def file_change(path: str, kind: str, record: Json, old_path: str | None = None) -> FileChange:
    """`kind` is a tool's word for it, or that of a turn's summary."""
    hunks = hunks_in(text(record.get("patch")) or text(record.get("diff")))
    before, after = text(record.get("before")), text(record.get("after"))
    if kind in ("add", "added"):
        return FileChange(path, "A", after or _side(hunks, "+"))
    if kind in ("delete", "deleted"):
        return FileChange(path, "D", before or _side(hunks, "-"))
    hunks = hunks or unified_hunks(before, after)
    return FileChange(path, "R" if old_path else "M", hunks, old_path)


def summarised_change(record: Json) -> FileChange:
    """From a turn's summary, where a patch has the whole file as its context."""
    change = file_change(text(record.get("file")), text(record.get("status")), record)
    if change.status == "M" and change.text.startswith("@@ -1,") and "\n@@" not in change.text:
        hunks = unified_hunks(_side(change.text, "-"), _side(change.text, "+"))
        return change._replace(text=hunks)
    return change


def _side(hunks: str, sign: str) -> str:
    """The text that hunks cover: with "-" as it was, and with "+" as it became."""
    content = re.sub(r"\n\\ No newline.*\n?", "\0\n", hunks)
    lines = (line[1:] for line in lines_with_ends(content) if line[0] in (sign, " "))
    return "".join(lines).replace("\0\n", "")
