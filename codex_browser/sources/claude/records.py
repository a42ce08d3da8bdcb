"""The records of a transcript, and who is speaking in each.

Claude Code writes much as a `user` record that nobody typed: tool results, other agents' messages,
scheduled runs and its own reminders. Later releases mark these, and earlier ones only wrap them.
"""

import re
import sys
from collections import deque
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from typing import BinaryIO, Literal

from msgspec import Struct

from codex_browser.sources.json_values import (
    Json,
    image_placeholder,
    mapping,
    objects,
    parse_time,
    text,
)
from codex_browser.sources.jsonl import read_lines
from codex_browser.sources.passages import digest

Kind = Literal[
    "prompt", "command", "shell", "mail", "notification", "scheduled",  # these may start a turn
    "shell output", "results", "summary", "interrupt", "injected",
]  # fmt: skip
TYPED_KINDS = ("prompt", "command", "shell")
TRIGGER_KINDS = ("mail", "notification", "scheduled")

DAMAGED = "(damaged)"
INTERRUPTED = "[Request interrupted by user"

# How far on a parent is looked for. Those that come late follow within a few lines.
_LOOKAHEAD_RECORDS = 200
_LOOKAHEAD_BYTES = 4 * 2**20

# By `origin.kind` or `turnOrigin`, which spell the same words differently.
_ORIGINS: dict[str, Kind] = {
    "peer": "mail",
    "coordinator": "mail",
    "observer": "mail",
    "observer-activity": "mail",
    "channel": "mail",
    "slack-ping": "mail",
    "plugin": "mail",
    "task-notification": "notification",
    "scheduled": "scheduled",
    "scheduled-trigger": "scheduled",
    "auto-continuation": "scheduled",
}
_MAIL_HEADER = (
    r"(?:Another Claude session|A peer session|The coordinator) sent a message"
    r"(?: while you were working)?:\n"
)
_ENVELOPE_TAG = "teammate-message|cross-session-message|agent-message|channel(?= source=)"
_OPENINGS: dict[Kind, re.Pattern[str]] = {
    "interrupt": re.compile(re.escape(INTERRUPTED)),
    "command": re.compile(r"<command-(name|message|args)>|/compact(\s|$)"),
    "shell": re.compile("<bash-input>"),
    "shell output": re.compile("<bash-std(out|err)>"),
    "notification": re.compile("<(task|bash|agent)-notification>"),
    "mail": re.compile(rf"{_MAIL_HEADER}|\s*<({_ENVELOPE_TAG})[ >]"),
    "injected": re.compile(
        r"<local-command-|<[a-z-]+-hook>|<user-memory-input>|\w+ hook feedback:\n"
        r"|Caveat: The messages below were generated|Unknown (slash command|skill): \S+$"
    ),
}
_ENVELOPE = re.compile(rf'(?s)<({_ENVELOPE_TAG})((?:\s+[\w-]+="[^"]*")*)\s*>(.*?)(?:</\1>|\Z)')
_SENDER = re.compile(r'\s(?:teammate_id|from|source)="([^"]+)"')
_PASTE = re.compile(r'(?s)<pasted_content( id="\w+"|)>\n?(.*?)\n?(</pasted_content\1>|\Z)')
# Only at either end of a text: in the middle, it is being quoted.
_LEADING_WRAPPER = re.compile(
    r"(?s)\s*<(system-reminder|ide_opened_file|ide_selection|ide_diagnostics)>.*?</\1>\s*"
)
_REMINDER_START = "\n<system-reminder>"
_REMINDER_END = "</system-reminder>"
_SUMMARY_START = "This session is being continued from a previous conversation"
_FORK_RULES_START = "<fork-boilerplate>"
_FORK_RULES_END = "</fork-boilerplate>"
_PLAN_START = "Implement the following plan:\n"
_PLAN_FOOTNOTE = re.compile(r"\n\nIf you need specific details from before exiting plan mode.*")

# A record's parent is nearly always the one just before it.
uuid_digest = lru_cache(maxsize=16)(digest)


class Record:
    """One line. Millions of these are made, so it is a plain class."""

    __slots__ = ("body", "end", "kind", "start", "uuid")

    def __init__(self, kind: str, body: Json, start: int, end: int) -> None:
        self.kind = kind
        self.body = body
        self.start = start
        self.end = end
        self.uuid = text(body.get("uuid"))

    @property
    def parent(self) -> str:
        return text(self.body.get("parentUuid"))

    @property
    def time(self) -> float | None:
        return parse_time(self.body.get("timestamp"))

    @property
    def message(self) -> Json:
        return mapping(self.body.get("message"))

    @property
    def blocks(self) -> list[Json]:
        return blocks_of(self.message.get("content"))

    @property
    def is_message(self) -> bool:
        return self.kind in ("user", "assistant")

    @property
    def in_sidechain(self) -> bool:
        return bool(self.body.get("isSidechain"))

    @property
    def is_compaction(self) -> bool:
        return self.kind == "system" and self.body.get("subtype") == "compact_boundary"


class Speech(Struct, frozen=True):
    """What a `user` record or a queued message says, without its wrappers."""

    kind: Kind
    text: str = ""
    injected: str = ""  # what Claude Code put around it
    images: Sequence[str] = ()
    headline: str = ""  # where the start of the text would make a poor one


_RESULTS = Speech("results")


def blocks_of(content: object) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return objects(content)


def read_records(stream: BinaryIO, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
    for line in read_lines(stream, start, end):
        kind = DAMAGED if line.record is None else text(line.record.get("type"))
        yield Record(kind, line.record or {}, line.start, line.end)


def parents_first(records: Iterator[Record], seen: Container[str]) -> Iterator[Record]:
    """Yield each record after its parent, which some releases write later.

    `seen` has the digests of the uuids that were yielded so far.
    """
    ahead: deque[Record] = deque()

    def may_look_further() -> bool:
        size = ahead[-1].end - ahead[0].start if ahead else 0
        return len(ahead) < _LOOKAHEAD_RECORDS and size < _LOOKAHEAD_BYTES

    def take(uuid: str) -> Record | None:
        for record in ahead:
            if record.uuid == uuid:
                ahead.remove(record)
                return record
        while may_look_further():
            following = next(records, None)
            if following is None or following.uuid == uuid:
                return following
            ahead.append(following)
        return None

    while record := ahead.popleft() if ahead else next(records, None):
        chain = [record]
        while (uuid := chain[-1].parent) and uuid_digest(uuid) not in seen:
            parent = take(uuid)
            if parent is None:
                break
            chain.append(parent)
        yield from reversed(chain)


def speech_in(blocks: Sequence[Json], marks: Json) -> Speech:
    """Tell who is speaking in a message. `marks` is the record or attachment that holds it."""
    has_results = False
    for block in blocks:
        if block.get("type") == "tool_result":
            has_results = True
        elif task := _fork_task(text(block.get("text"))):
            return Speech("prompt", task)
    if has_results:
        return _RESULTS
    words, injected = words_in(blocks)
    images = [placeholder(block) for block in blocks if "source" in block]
    is_meta = marks.get("isMeta") or marks.get("isVisibleInTranscriptOnly")
    if marks.get("isCompactSummary") or (is_meta and words.startswith(_SUMMARY_START)):
        return Speech("summary", words)
    is_typed = mapping(marks.get("origin")).get("kind") == "human"
    if marks.get("planContent") or (words.startswith(_PLAN_START) and not is_typed):
        return _accepted_plan(words, injected, images)
    kind = _kind_by_opening(words)
    if kind == "command":
        words = _command_line(words)
    if is_typed and kind in TRIGGER_KINDS:  # the person is quoting one
        kind = "prompt"
    elif not is_typed and kind in ("prompt", "command", *TRIGGER_KINDS):
        kind = _kind_by_marks(marks) or kind
    if (is_meta and kind in ("prompt", "command")) or not (words or images):
        kind = "injected"
    return Speech(kind, _without_paste_tags(words), injected, images)


def _kind_by_opening(words: str) -> Kind:
    for kind, opening in _OPENINGS.items():
        if opening.match(words):
            return kind
    return "prompt"


def _kind_by_marks(marks: Json) -> Kind | None:
    if marks.get("scheduledTaskId") or marks.get("turnOrigin") == "scheduled":
        return "scheduled"
    origin = mapping(marks.get("origin"))
    names = (
        origin.get("subkind"),
        origin.get("kind"),
        marks.get("turnOrigin"),
        marks.get("commandMode"),
    )
    for name in names:
        if kind := _ORIGINS.get(text(name).replace("_", "-")):
            return kind
    return None


def _fork_task(words: str) -> str:
    """Return the task of a forked subagent, which comes after rules and beside a tool result."""
    if not words.startswith(_FORK_RULES_START):
        return ""
    return words.partition(_FORK_RULES_END)[2].strip().removeprefix("Your directive: ")


def _accepted_plan(words: str, injected: str, images: Sequence[str]) -> Speech:
    """Return the prompt with which a session starts when a plan is accepted in a clear context."""
    plan = _PLAN_FOOTNOTE.sub("", words.removeprefix(_PLAN_START)).strip()
    heading = plan.partition("\n")[0].strip("# ")
    return Speech("prompt", plan, injected, images, heading)


def _command_line(words: str) -> str:
    name = tagged(words, "command-name").strip() or tagged(words, "command-message").strip()
    if not name:
        return words
    return f"/{name.removeprefix('/')} {tagged(words, 'command-args')}".strip()


def _without_paste_tags(words: str) -> str:
    if "</pasted_content" not in words:
        return words
    return _PASTE.sub(lambda paste: paste[2] if paste[3] else paste[0], words).strip()


def without_envelopes(words: str, name_senders: bool) -> str:
    """Return what other agents wrote, without the tags and advice that it was delivered in."""
    messages = []
    for _, attributes, body in _ENVELOPE.findall(words):
        sender = _SENDER.search(attributes) if name_senders else None
        messages.append(f"{sender[1]}: {body.strip()}" if sender else body.strip())
    return "\n\n".join(messages) or re.sub(f"^{_MAIL_HEADER}", "", words)


def words_in(blocks: Sequence[Json]) -> tuple[str, str]:
    """Return the text of some blocks, and the reminders that Claude Code put around it."""
    texts = []
    reminders = []
    for block in blocks:
        words, wrappers = unwrap(text(block.get("text")))
        if words:
            texts.append(words)
        reminders += wrappers
    return "\n".join(texts), "\n".join(reminders)


def unwrap(words: str) -> tuple[str, list[str]]:
    """Return a text without the reminders before and after it, and those reminders."""
    before = []
    while wrapper := _LEADING_WRAPPER.match(words):
        before.append(wrapper[0].strip())
        words = words[wrapper.end() :]
    after = []
    while words.rstrip().endswith(_REMINDER_END) and _REMINDER_START in words:
        words, start, rest = words.rpartition(_REMINDER_START)
        after.append((start + rest).strip())
    return words, [*before, *reversed(after)]


def placeholder(block: Json) -> str:
    """Return what is shown in place of an image or a document."""
    source = mapping(block.get("source"))
    return image_placeholder(source.get("media_type") or block.get("type"), source.get("data"))


def tagged(words: str, tag: str) -> str:
    """Return the text between a pair of tags."""
    return words.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]
