"""What the records of an OpenClaw transcript mean: who spoke, what ran, and what it cost."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct, convert, to_builtins

from codex_browser.base.ids import UUID, valid_id
from codex_browser.model import FileChange, Message, Notice, Passage, ToolCall, TurnStatus
from codex_browser.model.entries import hunks_in
from codex_browser.sources.file_changes import numbered_hunks
from codex_browser.sources.json_values import (
    Json,
    integer,
    mapping,
    objects,
    parse_time,
    text,
)
from codex_browser.sources.logs import SessionInfo, Translator, images_in, usage_in
from codex_browser.sources.passages import PassageBuilder
from codex_browser.sources.protocol import newer_version
from codex_browser.sources.tools import MCP_PREFIX, tool_call

_STATUSES: dict[str, TurnStatus] = {
    "stop": "completed",
    "error": "failed",
    "aborted": "interrupted",
}
_BOOKKEEPING = (
    "session", "leaf", "custom", "custom_message", "model_change", "thinking_level_change",
    "label", "session_info",
)  # fmt: skip
_NEWEST_VERSION = 4
_HARNESS_ORIGIN = "codex-app-server"
_HARNESS_SHELL = "bash"
_EXIT_NOTE = re.compile(r"\(Command exited with code \d+\)\Z")

# These stand before the person's words, each optional, in this order.
_ENVELOPE = re.compile(
    r"(?:<relevant-memories>(?s:.*?)</relevant-memories>\s*)?"
    r"(?P<events>(?:System(?: \(untrusted\))?: \[[^\n]*\n)"
    r"(?:System(?: \(untrusted\))?:[^\n]*\n)*\n)?"
    r"(?:[^\n]{1,80}(?:\(untrusted[a-z, ]*\):|⟦openclaw:ctx⟧)\n```json\n(?s:.*?)\n```(?:\n+|\Z))*"
    r"(?:\[[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d[^\]\n]{0,40}\] )?"
)
_TASK = re.compile(r"\[Subagent Task\](?:: ?|\n\n)(.*?)(?:\n\nBegin\. [^\n]*\s*)?\Z", re.DOTALL)
_SUBAGENT = "[Subagent Context]"
_CHILD_RESULT = re.compile(r"<<<BEGIN_UNTRUSTED_CHILD_RESULT>>>\n(.*?)\n<<<END_", re.DOTALL)
_GREETING_REQUEST = "A new session was started via"
# Older versions do not mark where a message came from, so these are told by how they begin.
_SCHEDULED_STARTS = (
    "Read HEARTBEAT.md if it exists",
    "Follow the heartbeat monitor scratch",
    "[OpenClaw heartbeat poll]",
    "[OpenClaw cron wake]",
    "[OpenClaw exec completion]",
    "[cron:",
    "A scheduled reminder has been triggered.",
    "A scheduled cron event was triggered",
    "An async command you ran earlier has completed.",
    "An async command completion event was triggered",
    "Pre-compaction memory flush",
)
# The prompt of a heartbeat or a flush can be set, but OpenClaw still ends it with the time.
_SCHEDULED_END = re.compile(
    r"\nCurrent time: [A-Z][a-z]+day, [^\n]{10,60} \([\w/+-]+\)[^\n]{0,40}"
    r"(?:\nReference UTC: [^\n]{0,40})?\s*\Z"
)
_MAIL_START = re.compile(
    r"\[Inter-session message\]|Agent-to-agent announce step\."
    r"|A background task completed\. Use this result|A completed subagent task is ready"
    r'|A (?:cron job|subagent task|background task) "[^\n]*" just '
)
_SILENCE = ("NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP", "REPLY_SKIP")
_SENDING_ACTIONS = ("send", "reply", "thread-reply")


class Lookups(Struct, frozen=True):
    """What other places than its records say of a passage. The scan looks it up once."""

    aborted: bool
    exit_codes: dict[str, int]  # by call
    subagents: dict[str, str]  # by call, the session that it started
    thread: str | None  # of the harness that ran it


class OpenClawTranslator(Translator):
    def __init__(
        self,
        info: SessionInfo,
        passage: Passage,
        look_up: Callable[["OpenClawTranslator", bool], Lookups],
    ) -> None:
        super().__init__(info, PassageBuilder(passage.cwd), passage.turn)
        self._look_up = look_up
        self.run = ""
        self.thread: str | None = None  # in the harness
        self.harness_turn = ""
        self.harness_commands: dict[str, ToolCall] = {}  # by call
        self.subagent_keys: dict[str, str] = {}  # by call
        self._outgoing: dict[str, str] = {}  # by call, what the message tool was asked to send
        self._has_reply = False

    def starts_turn(self, record: Json) -> bool:
        message = message_of(record)
        if not _is_reply(message):
            return message.get("role") == "user"
        # A reply that nobody asked for, such as one that relays a subagent's result.
        run = _run_of(message)
        if self._has_reply and run and self.run:
            return run != self.run
        return self.out.status == "completed" or not self.turn

    def starts_reply(self, record: Json) -> bool:
        return _is_reply(message_of(record))

    def translate(self, record: Json) -> None:
        out = self.out
        kind = record.get("type")
        out.time = parse_time(record.get("timestamp"))
        if kind == "session":
            self._read_header(record)
            return
        out.turn_id = out.turn_id or valid_id(record.get("id"))
        parent_field = "targetId" if kind == "leaf" else "parentId"
        if parent_field in record:
            self.link(record.get("id"), record[parent_field])
        if kind == "message":
            self._add_message(record["message"])
        elif kind == "compaction":
            out.notice("compaction", text(record.get("summary")))
        elif kind == "reset":
            out.notice("reset")
        elif kind == "branch_summary":
            out.say("context", text(record.get("summary")))
        elif kind not in _BOOKKEEPING:
            out.notice("unknown", text(kind))

    def look_up(self, ends_turn: bool) -> Any:
        return to_builtins(self._look_up(self, ends_turn))

    def finish(self, facts: Any) -> None:
        out = self.out
        lookups = convert(facts, Lookups)
        for call_id, code in lookups.exit_codes.items():
            out.result(call_id, _with_exit_code(out.called(call_id), code))
        for call_id, session_id in lookups.subagents.items():
            out.result(call_id, out.called(call_id)._replace(agent=session_id))
        if lookups.aborted:
            out.status = "interrupted"
            out.entries.append(Notice("interrupted"))
        if out.status == "interrupted":
            for call_id in list(out.open_calls):
                out.result(call_id, out.called(call_id)._replace(status="interrupted"))

    def _read_header(self, record: Json) -> None:
        info = self.info
        info.id = valid_id(record.get("id"))
        info.cwd = self.out.cwd = text(record.get("cwd")) or None
        info.created_at = self.out.time
        info.problem = newer_version(record.get("version"), _NEWEST_VERSION)
        source_name = re.split(r"[\\/]", text(record.get("parentSession")))[-1]
        if source := UUID.search(source_name):
            info.forked_from = info.forked_from or source[0]
        if info.forked_from:
            info.forked_at = info.forked_at or info.created_at

    def _add_message(self, message: Json) -> None:
        role = message.get("role")
        if role == "custom" or is_from_gateway(message):
            return
        self.out.work_at(self.out.time)
        self.run = _run_of(message) or self.run
        if role == "user":
            self._add_user_message(message)
        elif role == "assistant":
            self._add_reply(message)
        elif role == "toolResult":
            self._add_result(message)
        else:
            self.out.notice("unknown", text(role))

    def _add_user_message(self, message: Json) -> None:
        """Add a message in the user's role, in which OpenClaw and other sessions also speak."""
        out = self.out
        events, words = _split_envelope(message)
        origin = mapping(message.get("provenance")).get("kind")
        if words.startswith(_SUBAGENT):
            self.info.extra["subagent"] = True
            if task := _TASK.search(words):
                out.say("prompt", task[1])
            else:
                out.say("context", words)
        elif words.startswith(_GREETING_REQUEST):
            out.say("context", words)
        elif origin == "inter_session" or _MAIL_START.match(words):
            result = _CHILD_RESULT.search(words)
            out.say("mail", result[1] if result else words)
        elif origin == "internal_system" or _is_scheduled(words, origin):
            out.say("scheduled", events + words)  # the events may be all that says what is due
        else:
            out.entries.append(Message("prompt", words, out.time, images_in(message)))

    def _add_reply(self, message: Json) -> None:
        out = self.out
        self._has_reply = True
        out.status = _STATUSES.get(text(message.get("stopReason")), "unfinished")
        out.model = text(message.get("model")) or out.model
        out.provider = text(message.get("provider")) or out.provider
        origin, *place = text(message.get("idempotencyKey")).split(":")
        if origin == _HARNESS_ORIGIN and len(place) > 2:
            self.thread = valid_id(place[0])
            self.harness_turn = place[1]
        for part in _parts_of(message):
            if part.get("type") == "toolCall":
                self._add_call(text(part.get("id")), text(part.get("name")), part.get("arguments"))
            elif thought := text(part.get("thinking")):
                out.say("reasoning", thought)
            else:
                said = text(part.get("text"))
                out.say("context" if said.strip() in _SILENCE else "answer", said)
        if out.status == "failed":
            out.notice("error", text(message.get("errorMessage")))
        elif out.status == "interrupted":
            out.notice("interrupted")
        self._count(message)

    def _add_call(self, call_id: str, name: str, given: object) -> None:
        arguments = mapping(given)
        if name == "tool_call":  # a wrapper around the rarer tools
            name = text(arguments.get("id")).rpartition(":")[2] or name
            arguments = mapping(arguments.get("args"))
        if name == "message":
            self._outgoing[call_id] = _outgoing_text(arguments)
        if "__" in name and not name.startswith(MCP_PREFIX):
            name = MCP_PREFIX + name
        call = tool_call(name, arguments, self.out.cwd)
        if name == _HARNESS_SHELL and call.kind == "command":
            call = call._replace(title=_without_shell(call.title))
        self.out.call(call_id, call)

    def _add_result(self, message: Json) -> None:
        out = self.out
        call_id = text(message.get("toolCallId"))
        if call_id not in out.open_calls:  # its call is lost, or in an earlier passage
            self._add_call(call_id, text(message.get("toolName")), None)
        call = with_result(out.called(call_id), message)
        out.result(call_id, call)
        if call.kind == "command" and call.exit_code is None and self.thread:
            self.harness_commands[call_id] = call
        if key := text(_details_of(message).get("childSessionKey")):
            self.subagent_keys[call_id] = key
        sent = self._outgoing.pop(call_id, "")
        if call.status == "ok":
            out.say("answer", sent)

    def _count(self, message: Json) -> None:
        out = self.out
        usage = mapping(message.get("usage"))
        # The harness sums a whole turn in `totalTokens`.
        in_context = integer(mapping(usage.get("contextUsage")).get("totalTokens"))
        out.measure_context(in_context or integer(usage.get("totalTokens")))
        response = text(message.get("responseId"))
        request = usage_in(message)._replace(
            model=out.model,
            provider=out.provider,
            # Local servers repeat their ids.
            request=f"{response} {message.get('timestamp')}" if response else "",
        )
        out.count(request)


# Messages


def message_of(record: Json | None) -> Json:
    """Return a record's message, which is empty if the record is of another type."""
    if record and record.get("type") == "message":
        return mapping(record.get("message"))
    return {}


def words_of(message: Json) -> str:
    """Return a message's text without the envelope that OpenClaw puts before it."""
    return _split_envelope(message)[1]


def is_from_gateway(message: Json) -> bool:
    """Return True if it repeats an answer as it was delivered, or acknowledges a slash command."""
    return message.get("role") == "assistant" and message.get("provider") == "openclaw"


def _is_reply(message: Json) -> bool:
    return message.get("role") == "assistant" and not is_from_gateway(message)


def _split_envelope(message: Json) -> tuple[str, str]:
    """Return the system events in a message's envelope, and the words after the envelope."""
    whole = _text_of(message)
    envelope = _ENVELOPE.match(whole)
    assert envelope  # every part of it is optional
    return envelope["events"] or "", whole[envelope.end() :]


def _is_scheduled(words: str, origin: object) -> bool:
    if origin == "external_user":
        return False
    return words.startswith(_SCHEDULED_STARTS) or bool(_SCHEDULED_END.search(words[-250:]))


def _parts_of(message: Json) -> list[Json]:
    content = message.get("content")
    return objects(content) or [{"type": "text", "text": text(content)}]


def _text_of(message: Json) -> str:
    return "\n".join(part["text"] for part in _parts_of(message) if text(part.get("text")))


def _run_of(message: Json) -> str:
    if run := text(mapping(message.get("__openclaw")).get("runId")):
        return run
    key = text(message.get("idempotencyKey"))
    return key.removesuffix(":user") if key.endswith(":user") else ""


# Tools


def with_result(call: ToolCall, message: Json) -> ToolCall:
    result = _unwrapped(message)
    details = _details_of(message)
    failed = message.get("isError") or details.get("status") in ("error", "failed")
    images = [f"[{image}]" for image in images_in(result)]
    output = "\n".join(filter(None, [_text_of(result), *images]))
    call = call._replace(status="failed" if failed else "ok", output=output)
    if call.kind == "command":
        return _finished_command(call, details)
    if call.kind == "patch" and len(call.changes) == 1:
        return call._replace(changes=[_recorded_change(call.changes[0], details)])
    return call


def _unwrapped(message: Json) -> Json:
    """Return the result of the tool inside a `tool_call`, or else the message itself."""
    inner = mapping(mapping(message.get("details")).get("result"))
    return inner if inner and message.get("toolName") == "tool_call" else message


def _without_exit_note(output: str) -> str:
    note = _EXIT_NOTE.search(output)
    return output[: note.start()].rstrip("\n") if note else output


def _details_of(message: Json) -> Json:
    return mapping(_unwrapped(message).get("details"))


def _outgoing_text(arguments: Json) -> str:
    """Return what a call of the message tool sends to a chat."""
    if arguments.get("action", "send") not in _SENDING_ACTIONS or arguments.get("dryRun"):
        return ""
    for name in ("message", "text", "content", "caption"):
        if words := text(arguments.get(name)):
            return words
    return ""


def _with_exit_code(call: ToolCall, code: int) -> ToolCall:
    return call._replace(exit_code=code, status="failed" if code else "ok")


def _finished_command(call: ToolCall, details: Json) -> ToolCall:
    # The model may have got less than the details hold, and they can be cut short too.
    output = max(call.output, text(details.get("aggregated")), key=len)
    milliseconds = integer(details.get("durationMs"))
    call = call._replace(
        output=_without_exit_note(output),
        duration=None if milliseconds is None else milliseconds / 1000,
    )
    if details.get("status") in ("running", "approval-pending"):
        call = call._replace(status="unfinished")
    code = integer(details.get("exitCode"))
    return call if code is None else _with_exit_code(call, code)


def _without_shell(command: str) -> str:
    with suppress(ValueError):
        shell, option, script = shlex.split(command)
        if shell.endswith("sh") and option in ("-c", "-lc"):
            return script
    return command


def _recorded_change(change: FileChange, details: Json) -> FileChange:
    """Return a change as its result has it: in whole lines, and with their numbers."""
    if details.get("created"):
        return change
    hunks = hunks_in(text(details.get("patch"))) or numbered_hunks(text(details.get("diff")))
    if hunks or details.get("changed") is False:
        return change._replace(status="M", text=hunks)
    return change
