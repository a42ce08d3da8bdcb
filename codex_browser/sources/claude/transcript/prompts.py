"""What a `user` record is. Claude Code writes much under that name that nobody typed."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from codex_browser.display import size
from codex_browser.sources.claude.transcript.records import Record
from codex_browser.sources.records import Json, mapping, text

Kind = Literal[
    "prompt", "command", "shell", "shell output", "results", "summary", "interrupt", "notification",
    "injected",
]  # fmt: skip

INTERRUPTED = "[Request interrupted by user"
_SUMMARY = "This session is being continued from a previous conversation"
_OPENINGS: dict[Kind, re.Pattern[str]] = {
    "interrupt": re.compile(re.escape(INTERRUPTED)),
    "command": re.compile(r"<command-(name|message|args)>|/compact(\s|$)"),
    "shell": re.compile("<bash-input>"),
    "shell output": re.compile("<bash-std(out|err)>"),
    "notification": re.compile("<(task|bash|agent)-notification>"),
    "injected": re.compile(
        r"<local-command-|<[a-z-]+-hook>|<user-memory-input>|\w+ hook feedback:\n"
        r"|Caveat: The messages below were generated|Unknown (slash command|skill): \S+$"
    ),
}
_WRAPPER = r"<(system-reminder|ide_opened_file|ide_selection|ide_diagnostics)>.*?</\1>"
# Only on lines of its own at either end: in the middle of a text, it is being quoted.
_LEADING_WRAPPER = re.compile(rf"(?s)\s*{_WRAPPER}\s*")
_REMINDER_START, _REMINDER_END = "\n<system-reminder>", "</system-reminder>"


class Said(Struct, frozen=True):
    kind: Kind
    text: str = ""
    injected: str = ""  # what Claude Code put around it
    images: Sequence[str] = ()

    @property
    def opens_turn(self) -> bool:
        return self.kind in ("prompt", "command", "shell")


def said_in(record: Record) -> Said:
    blocks = record.blocks
    if any(block.get("type") == "tool_result" for block in blocks):
        return Said("results")
    said = said_by(blocks)
    is_meta = record.body.get("isMeta") or record.body.get("isVisibleInTranscriptOnly")
    if record.body.get("isCompactSummary") or (is_meta and said.text.startswith(_SUMMARY)):
        return Said("summary", said.text)
    if is_meta and said.kind in ("prompt", "command"):
        return Said("injected", said.text, said.injected)
    return said


def said_by(blocks: Sequence[Json]) -> Said:
    parts = [unwrap(text(block.get("text"))) for block in blocks]
    words = "\n".join(own for own, _ in parts if own)
    injected = "\n".join(wrapper for _, wrappers in parts for wrapper in wrappers)
    images = [placeholder(block) for block in blocks if "source" in block]
    for kind, opening in _OPENINGS.items():
        if opening.match(words):
            return Said(kind, _command_line(words) if kind == "command" else words, injected)
    return Said("prompt" if words or images else "injected", words, injected, images)


def unwrap(words: str) -> tuple[str, list[str]]:
    """A text without what Claude Code put before and after it, and those parts."""
    before, after = [], []
    while found := _LEADING_WRAPPER.match(words):
        before.append(found[0].strip())
        words = words[found.end() :]
    while words.rstrip().endswith(_REMINDER_END) and _REMINDER_START in words:
        words, start, rest = words.rpartition(_REMINDER_START)
        after.append((start + rest).strip())
    return words, [*before, *reversed(after)]


def placeholder(block: Json) -> str:
    """For an image or a document."""
    source = mapping(block.get("source"))
    kind = text(source.get("media_type")) or text(block.get("type"))
    return f"{kind}, {size(len(text(source.get('data'))) * 3 // 4)}"


def tagged(words: str, tag: str) -> str:
    return words.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]


def _command_line(words: str) -> str:
    name = tagged(words, "command-name").strip() or tagged(words, "command-message").strip()
    if not name:
        return words
    return f"/{name.removeprefix('/')} {tagged(words, 'command-args')}".strip()
