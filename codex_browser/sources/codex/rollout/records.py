"""The lines of a rollout as records, whichever version wrote them, and the header among them."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

import orjson
from msgspec import Struct

from codex_browser.base.ids import valid_id
from codex_browser.base.repos import remote_name
from codex_browser.sources.codex.rollout.files import thread_in_name
from codex_browser.sources.json_values import (
    MALFORMED,
    MAX_RECORD_BYTES,
    Json,
    integer,
    mapping,
    parse_time,
    text,
)
from codex_browser.sources.jsonl import skip_rest_of_line

# Enough of a line to see its type.
HEAD_BYTES = 160
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_HEADER_RECORDS = 5

# Kinds of record, by the part that they play in a turn.
PROMPTS = ("event:user_message", "item:UserMessage")
TURN_STARTS = ("event:task_started", "event:turn_started")
TURN_COMPLETIONS = ("event:task_complete", "event:turn_complete")
TURN_ENDS = (*TURN_COMPLETIONS, "event:turn_aborted")
REVIEW_STARTS = ("event:entered_review_mode", "item:EnteredReviewMode")
ANSWERS = ("event:agent_message", "item:AgentMessage")
REASONING = (
    "response:reasoning", "event:agent_reasoning", "event:agent_reasoning_raw_content",
    "item:Reasoning",
)  # fmt: skip
REQUESTS = tuple(
    f"response:{name}_call" for name in ("function", "custom_tool", "local_shell", "tool_search")
)
OUTPUTS = ("response:function_call_output", "response:custom_tool_call_output")
COMMAND_RESULTS = ("item:CommandExecution", "event:exec_command_end")
# Bookkeeping, and further copies of what other records say.
SILENT = frozenset({
    "blank", "session_meta", "world_state", "retained_context", "security_risk_score",
    "dynamic_tools_updated", "inter_agent_communication_metadata", "event:context_compacted",
    "event:collab_waiting_end", "event:guardian_assessment", "item:ContextCompaction",
    "item:CollabAgentToolCall", "response:ghost_snapshot", "response:additional_tools",
    "response:configuration_update", "response:compaction", "response:context_compaction",
})  # fmt: skip


class Record(Struct, frozen=True, gc=False):
    kind: str  # "event:task_started", "item:UserMessage", "response:message", …
    body: Json
    start: int
    end: int
    stamp: object = None  # most are never parsed
    bare: bool = False  # from the oldest versions, which put no envelope around it

    @property
    def time(self) -> float | None:
        return parse_time(self.stamp)

    @property
    def turn_id(self) -> str | None:
        labels = self.body.get("internal_chat_message_metadata_passthrough")
        source = labels if isinstance(labels, dict) and "turn_id" in labels else self.body
        return text(source.get("turn_id")) or None

    @property
    def call_id(self) -> str:
        return text(self.body.get("call_id") or self.body.get("id"))

    @property
    def is_made_up(self) -> bool:
        """True for the end of a turn that migration wrote, with the time of the next prompt."""
        return (self.turn_id or "").startswith("rollout-")


def read_records(stream: BinaryIO, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
    """Yield the records between two offsets. With no `end`, a half-written last line waits."""
    stream.seek(start)
    while start < end and (line := stream.readline(min(end - start, MAX_RECORD_BYTES))):
        stop = start + len(line)
        try:
            record = _parse(line if start else line.removeprefix(_BYTE_ORDER_MARK), start, stop)
        except MALFORMED:
            if not line.endswith(b"\n"):
                if len(line) == MAX_RECORD_BYTES:
                    stop += skip_rest_of_line(stream)
                elif end == sys.maxsize:
                    return
            # Compactions repeat the history with its images, so they are the lines that get huge.
            body = {"compacted": b'"type":"compacted"' in line[:HEAD_BYTES]}
            record = Record("blank" if line.isspace() else "damaged", body, start, stop)
        yield record
        start = stop


def _parse(line: bytes, start: int, end: int) -> Record:
    if end - start == MAX_RECORD_BYTES:
        raise ValueError("the line is too long")
    data = orjson.loads(line)
    kind = data.get("type")
    body = data.get("payload")
    if not isinstance(body, dict):
        return Record(_bare_kind(data), data, start, end, bare=True)
    if kind == "response_item":
        kind = "response:" + body.get("type", "message")
    elif kind != "event_msg":
        if not isinstance(kind, str):
            raise TypeError("the record has no type")
    elif body["type"] != "item_completed":
        kind = "event:" + body["type"]
    else:
        item = body["item"]
        item["turn_id"] = body.get("turn_id")
        body = item
        kind = "item:" + item["type"]
        if kind == "item:Extension":
            kind = "extension:" + text(item.get("kind"))
    return Record(kind, body, start, end, data.get("timestamp"))


def _bare_kind(data: Json) -> str:
    if data.get("type") is not None:
        kind: str = "response:" + data["type"]
        return kind
    if "role" in data:
        return "response:message"
    return "session_meta" if "id" in data else "blank"


class Header(NamedTuple):
    """What a rollout's first record says: whose file it is, and where its history comes from."""

    id: str
    created_at: float | None = None
    cwd: str | None = None
    source: str | None = None
    provider: str | None = None
    branch: str | None = None
    commit: str | None = None
    remote: str | None = None
    forked_from: str | None = None
    parent: str | None = None
    agent: str | None = None  # a subagent's name
    base: str | None = None  # the key of the rollout whose history this one continues
    base_end: int = 0
    bare: bool = False
    paginated: bool = False


def read_header(stream: BinaryIO, path: str) -> Header:
    """Return the first header. A later one is a repeat, or that of a fork's source."""
    for record in islice(read_records(stream), _HEADER_RECORDS):
        if record.kind == "session_meta":
            return _header(record, path)
        if record.kind != "blank":
            break
    return Header(thread_in_name(path))


def is_rollout(stream: BinaryIO, path: str) -> bool:
    """Return whether Codex wrote this file. One with Codex's name may be empty or damaged."""
    records = []
    for record in islice(read_records(stream), _HEADER_RECORDS):
        if _is_codex_record(record):
            return True
        if record.kind not in ("blank", "damaged"):
            records.append(record)
    if "rollout-" not in os.path.basename(path):
        return False
    return not records or any(map(_may_be_oldest, records))


def _is_codex_record(record: Record) -> bool:
    if record.bare:
        return record.kind == "session_meta" and "instructions" in record.body
    return ":" in record.kind or record.kind in ("session_meta", "turn_context", "compacted")


def _may_be_oldest(record: Record) -> bool:
    """Return True if the oldest versions, which used no envelope, could have written this."""
    return record.kind == "session_meta" or "role" in record.body or "call_id" in record.body


def _header(record: Record, path: str) -> Header:
    body = record.body
    git = mapping(body.get("git"))
    base = mapping(body.get("history_base"))
    source = body.get("source")
    role = "review" if source == "review" else mapping(source).get("subagent")
    spawn = mapping(mapping(role).get("thread_spawn"))
    if role is not None:
        source = "subagent"
    elif isinstance(source, dict):
        source = next(iter(source), None)
    stamp = text(body.get("timestamp"))
    return Header(
        id=valid_id(body.get("id")) or thread_in_name(path),
        # A bare header's time is local, although it ends in Z.
        created_at=parse_time(stamp.removesuffix("Z") if record.bare else stamp),
        cwd=text(body.get("cwd")) or None,
        source=text(source) or None,
        provider=text(body.get("model_provider")) or None,
        branch=text(git.get("branch")) or None,
        commit=valid_id(git.get("commit_hash")),
        remote=remote_name(text(git.get("repository_url"))) or None,
        forked_from=valid_id(body.get("forked_from_id")),
        parent=valid_id(spawn.get("parent_thread_id")) or valid_id(body.get("parent_thread_id")),
        agent=_subagent_name(role, spawn) or None,
        base=text(base.get("thread_id")) or None,
        base_end=integer(base.get("end_byte_offset")) or 0,
        bare=record.bare,
        paginated=body.get("history_mode") == "paginated",
    )


def _subagent_name(role: object, spawn: Json) -> str:
    task = text(spawn.get("agent_path")).rpartition("/")[2]
    nickname = text(spawn.get("agent_nickname"))
    if task and nickname:
        return f"{task} ({nickname})"
    return task or nickname or text(role) or text(mapping(role).get("other"))
