"""OpenCode's records of a changed file: a patch, or in older versions the text before and after."""

import difflib
import re

from codex_browser.model import FileChange
from codex_browser.model.entries import NO_NEWLINE, hunks_in
from codex_browser.sources.records import Json, text


def file_change(path: str, kind: str, record: Json, old_path: str | None = None) -> FileChange:
    """`kind` is a tool's word for it, or that of a turn's summary."""
    hunks = hunks_in(text(record.get("patch")) or text(record.get("diff")))
    before, after = text(record.get("before")), text(record.get("after"))
    if kind in ("add", "added"):
        return FileChange(path, "A", after or _side(hunks, "+"))
    if kind in ("delete", "deleted"):
        return FileChange(path, "D", before or _side(hunks, "-"))
    return FileChange(path, "R" if old_path else "M", hunks or _compare(before, after), old_path)


def summarised_change(record: Json) -> FileChange:
    """From a turn's summary, where a patch has the whole file as its context."""
    change = file_change(text(record.get("file")), text(record.get("status")), record)
    if change.status == "M" and change.text.startswith("@@ -1,") and "\n@@" not in change.text:
        return change._replace(text=_compare(_side(change.text, "-"), _side(change.text, "+")))
    return change


def _lines(content: str) -> list[str]:
    """Unlike `splitlines`, this ends a line only where git does."""
    return re.findall(r"[^\n]*\n|[^\n]+", content)


def _side(hunks: str, sign: str) -> str:
    """The text that hunks cover: with "-" as it was, and with "+" as it became."""
    content = re.sub(r"\n\\ No newline.*\n?", "\0\n", hunks)
    lines = (line[1:] for line in _lines(content) if line[0] in (sign, " "))
    return "".join(lines).replace("\0\n", "")


def _compare(before: str, after: str) -> str:
    lines = list(difflib.unified_diff(_lines(before), _lines(after)))[2:]
    return "".join(line if line.endswith("\n") else f"{line}\n{NO_NEWLINE}\n" for line in lines)
