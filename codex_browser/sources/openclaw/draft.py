"""The records of one passage, gathered into entries."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from codex_browser.ids import valid_id
from codex_browser.model import Entry, Message, Notice, Passage, ToolCall, TurnStatus, Usage
from codex_browser.sources.openclaw import calls, messages
from codex_browser.sources.openclaw.stored import Record
from codex_browser.sources.records import MALFORMED, Json, integer, mapping, parse_time, text

_STATUSES: dict[str, TurnStatus] = {
    "stop": "completed",
    "error": "failed",
    "aborted": "interrupted",
}
_BOOKKEEPING = (
    "session", "leaf", "custom", "custom_message", "model_change", "thinking_level_change",
    "label", "session_info",
)  # fmt: skip
_HARNESS = "codex-app-server"


class Outside(NamedTuple):
    """What other places than its records say of a passage. It is looked up once, in the scan."""

    aborted: bool
    exit_codes: dict[str, int]  # by call
    agents: dict[str, str]  # by call, the session that it started


class Locator(NamedTuple):
    start: int
    end: int
    size: int
    ids: Sequence[int]  # of its records, as checksums
    # The records that do not follow the one before: each one's index, and the id that it follows.
    jumps: Sequence[tuple[int, int | None]]
    provider: str | None
    thread: str | None  # in the harness
    is_task: bool
    outside: Outside


def locator_of(passage: Passage) -> Locator:
    locator = Locator._make(passage.locator)
    return locator._replace(outside=Outside._make(locator.outside))


def checksum(record_id: object) -> int:
    return zlib.crc32(text(record_id).encode())


def message_of(record: Record) -> Json:
    body = record.body or {}
    return mapping(body.get("message")) if body.get("type") == "message" else {}


class Draft:
    def __init__(self, start: int, cwd: str | None, follows: int | None = None) -> None:
        self.start, self.end, self.size, self.skipped = start, start, 0, 0
        self.ids: list[int] = []
        self.jumps: list[tuple[int, int | None]] = []
        self.last_id = follows
        self.first_id: str | None = None
        self.status: TurnStatus = "unfinished"
        self.run = ""
        self.has_reply = self.is_task = False
        self.times: list[float] = []
        self.model: str | None = None
        self.provider: str | None = None
        self.tokens: list[int] = []
        self.usage: list[Usage] = []
        self.thread: str | None = None  # in the harness, with its turn and its commands
        self.harness_turn = ""
        self.harness_commands: dict[str, ToolCall] = {}  # by call
        self.spawned: dict[str, str] = {}  # by call, the key of a subagent
        self.waiting: dict[str, tuple[int, ToolCall]] = {}  # calls with no result yet
        self._cwd = cwd
        self._entries: list[Entry] = []
        self._calls: dict[int, str] = {}  # by index among the entries

    def add(self, record: Record, is_command: bool = False) -> None:
        """A slash command is for the Gateway, and is no prompt."""
        self.end, self.size = record.end, self.size + record.size
        if record.body is None:
            self._damaged()
            return
        try:
            self._link(record.body)
            if not is_command:
                self._read(record.body)
        except MALFORMED:
            self._damaged()

    def entries(self, outside: Outside) -> list[Entry]:
        entries = list(self._entries)
        interrupted = outside.aborted or self.status == "interrupted"
        for index, call_id in self._calls.items():
            if isinstance(call := entries[index], ToolCall):
                if call_id in outside.exit_codes:
                    call = calls.with_exit_code(call, outside.exit_codes[call_id])
                if interrupted and call_id in self.waiting:
                    call = call._replace(status="interrupted")
                entries[index] = call._replace(agent=outside.agents.get(call_id))
        if outside.aborted:
            entries.append(Notice("interrupted"))
        return entries

    def _damaged(self) -> None:
        self.skipped += 1
        if self._entries[-1:] != [Notice("damaged")]:
            self._entries.append(Notice("damaged"))

    def _link(self, body: Json) -> None:
        if body.get("type") == "session":
            return
        field = "targetId" if body.get("type") == "leaf" else "parentId"
        if field in body:
            follows = None if body[field] is None else checksum(body[field])
            if follows != self.last_id:
                self.jumps.append((len(self.ids), follows))
        self.first_id = self.first_id or valid_id(body.get("id"))
        self.last_id = checksum(body.get("id"))
        self.ids.append(self.last_id)

    def _read(self, body: Json) -> None:
        kind, time = body.get("type"), parse_time(body.get("timestamp"))
        if kind == "message":
            self._message(body["message"], time)
        elif kind == "compaction":
            self._entries.append(Notice("compaction", text(body.get("summary")), time))
        elif kind == "reset":
            self._entries.append(Notice("reset", "", time))
        elif kind == "branch_summary":
            self._entries.append(Message("context", text(body.get("summary")), time))
        elif kind not in _BOOKKEEPING:
            self._entries.append(Notice("unknown", text(kind), time))

    def _message(self, message: Json, time: float | None) -> None:
        role = message.get("role")
        if role == "custom" or messages.is_from_gateway(message):
            return
        if role == "user":
            self.is_task = messages.is_task(message)
            self._entries.append(messages.from_user(message, time))
        elif role == "assistant":
            self._reply(message, time)
        elif role == "toolResult":
            self._result(message, time)
        else:
            self._entries.append(Notice("unknown", text(role), time))
        self.run = messages.run_of(message) or self.run
        if time:
            self.times.append(time)

    def _reply(self, message: Json, time: float | None) -> None:
        self.has_reply = True
        self.status = _STATUSES.get(text(message.get("stopReason")), "unfinished")
        self.model = text(message.get("model")) or self.model
        self.provider = text(message.get("provider")) or self.provider
        origin, *place = text(message.get("idempotencyKey")).split(":")
        if origin == _HARNESS and len(place) > 2:
            self.thread, self.harness_turn = valid_id(place[0]), place[1]
        for part in messages.parts_of(message):
            if part.get("type") == "toolCall":
                self._call(part, time)
            elif thought := text(part.get("thinking")):
                self._entries.append(Message("reasoning", thought, time))
            elif said := text(part.get("text")):
                self._entries.append(messages.from_model(said, time))
        if self.status == "failed":
            self._entries.append(Notice("error", text(message.get("errorMessage")), time))
        elif self.status == "interrupted":
            self._entries.append(Notice("interrupted", "", time))
        self._count(mapping(message.get("usage")))

    def _call(self, part: Json, time: float | None) -> None:
        call_id, call = text(part.get("id")), calls.requested(part, self._cwd, time)
        self.waiting[call_id] = len(self._entries), call
        self._calls[len(self._entries)] = call_id
        self._entries.append(call)

    def _result(self, message: Json, time: float | None) -> None:
        call_id = text(message.get("toolCallId"))
        if call_id not in self.waiting:  # its call is lost, or in an earlier passage
            self._call({"id": call_id, "name": message.get("toolName")}, time)
        index, call = self.waiting.pop(call_id)
        self._entries[index] = call = calls.answered(call, message)
        if call.kind == "command" and call.exit_code is None and self.thread:
            self.harness_commands[call_id] = call
        if key := text(mapping(calls.unwrapped(message).get("details")).get("childSessionKey")):
            self.spawned[call_id] = key

    def _count(self, usage: Json) -> None:
        # The harness sums a whole turn in `totalTokens`.
        in_context = integer(mapping(usage.get("contextUsage")).get("totalTokens"))
        if tokens := in_context or integer(usage.get("totalTokens")):
            self.tokens.append(tokens)
        fresh, cached, written, output = (
            integer(usage.get(name)) or 0 for name in ("input", "cacheRead", "cacheWrite", "output")
        )
        cost = mapping(usage.get("cost")).get("total")
        # A model that has no price in its settings costs 0 there.
        cost = cost if isinstance(cost, int | float) and cost > 0 else None
        if fresh + cached + written + output:
            spent = Usage(self.model, fresh + cached + written, cached, output, written, cost)
            self.usage.append(spent)
