"""The entries of one passage, from its records."""

from codex_browser.display import without_codes
from codex_browser.model import Entry, Message, Notice, PlanStep, Role, ToolCall, TurnStatus, Usage
from codex_browser.sources.claude.transcript import calls
from codex_browser.sources.claude.transcript.prompts import Said, said_by, said_in, tagged, unwrap
from codex_browser.sources.claude.transcript.records import DAMAGED, Record, blocks_of
from codex_browser.sources.records import MALFORMED, Json, integer, mapping, text

_BOOKKEEPING = frozenset({
    "agent-color", "agent-name", "agent-setting", "ai-title", "api-request",
    "api-request-blob", "api-request-route", "api-request-shape", "atis-latch",
    "attribution-snapshot", "call-started", "cost-state", "custom-title", "declined-call",
    "file-history-delta", "file-history-snapshot", "last-prompt", "mode", "permission-mode",
    "pr-link", "progress", "summary", "tag", "tools-used",
})  # fmt: skip
_NO_MODEL = "<synthetic>"
_CAVEATS = ("<local-command-", "Caveat: ")


class Builder:
    def __init__(self, spilled: calls.Spilled, tasks: Json, is_subagent: bool) -> None:
        self.entries: list[Entry] = []
        self.status: TurnStatus | None = None  # None while nothing in it says
        self.ended_at: float | None = None
        self.model: str | None = None
        self.tokens: int | None = None
        self.peak_tokens = self.skipped = self.spilled_bytes = 0
        self.usage: dict[str, Usage] = {}  # by reply, each of whose lines repeats it
        self.commits: list[str] = []
        self.tasks = tasks  # replaced, never changed
        self.queued: list[str] = []
        self.last_message = ""  # the uuid at which a fork would end
        # A slash command or a `!` command is a turn only once the model takes it up.
        self.is_aside = False
        self._command: int | None = None  # the entry that becomes a prompt then
        self._may_be_taken_up = False
        self._read_spilled, self._is_subagent = spilled, is_subagent
        self._open_calls: dict[str, tuple[int, Json]] = {}  # the entry and the block, by id
        self._steered: set[str] = set()

    def add(self, record: Record) -> None:
        try:
            self._add(record)
        except MALFORMED:
            self._count_as_damaged()

    def _add(self, record: Record) -> None:
        if record.kind == "assistant":
            self._reply(record)
        elif record.kind == "user":
            self._user(record, said_in(record))
        elif record.kind == "attachment":
            self._attachment(mapping(record.body.get("attachment")), record.time)
        elif record.kind == "system":
            self._system(record)
        elif record.kind == "queue-operation":
            self._queue(record)
        elif record.kind == DAMAGED:
            self._count_as_damaged()
        elif record.kind not in _BOOKKEEPING:
            # Not its other fields, which is where built-in prompts are kept.
            words = said_by(record.blocks or blocks_of(record.body.get("content"))).text
            self.entries.append(Notice("unknown", f"{record.kind}\n{words}".strip(), record.time))

    def _count_as_damaged(self) -> None:
        self.skipped += 1
        if self.entries[-1:] != [Notice("damaged")]:
            self.entries.append(Notice("damaged"))

    def _is_nested(self, record: Record) -> bool:
        """Version 1.0 writes a subagent's records among its parent's."""
        return record.in_sidechain and not self._is_subagent

    def _say(self, role: Role, words: str, time: float | None) -> None:
        if words.strip():
            self.entries.append(Message(role, words, time))

    def _reach(self, status: TurnStatus, record: Record) -> None:
        if not self._is_nested(record):
            self.status, self.last_message = status, record.uuid
            self.ended_at = record.time or self.ended_at

    def _take_up(self) -> None:
        if self._may_be_taken_up:
            self.is_aside = self._may_be_taken_up = False
            if self._command is not None and isinstance(m := self.entries[self._command], Message):
                self.entries[self._command] = m._replace(role="prompt")

    # The model

    def _reply(self, record: Record) -> None:
        message, time, nested = record.message, record.time, self._is_nested(record)
        if "content" not in message:
            raise ValueError("a reply without content")
        if record.body.get("isApiErrorMessage"):
            self._take_up()
            self.entries.append(Notice("error", said_by(record.blocks).text, time))
            self._reach("failed", record)
            return
        if message.get("model") == _NO_MODEL:
            return
        self._take_up()
        self._count(message, text(message.get("id")) or record.uuid, nested)
        for block in record.blocks:
            kind = text(block.get("type"))
            if kind == "text":
                self._say("mail" if nested else "answer", text(block.get("text")), time)
            elif kind in ("thinking", "redacted_thinking"):
                self._say("reasoning", text(block.get("thinking")), time)
            elif kind.endswith("tool_use"):
                self._call(block, time, nested)
            elif kind.endswith("tool_result"):
                self._result(block, record)
            else:
                self.entries.append(Notice("unknown", kind, time))
            self._reach("completed" if kind == "text" else "unfinished", record)

    def _count(self, message: Json, reply: str, nested: bool) -> None:
        usage, model = mapping(message.get("usage")), text(message.get("model")) or None
        fresh, cached, written, output = (
            integer(usage.get(f"{name}_tokens")) or 0
            for name in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        if tokens := fresh + cached + written:
            lasting = integer(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
            self.usage[reply] = Usage(
                model, tokens, cached, output, written, cache_written_1h=min(lasting or 0, written)
            )
        if not nested:
            self.model, self.tokens = model or self.model, tokens or self.tokens
            self.peak_tokens = max(self.peak_tokens, tokens)

    def _call(self, block: Json, time: float | None, nested: bool) -> None:
        name, arguments = text(block.get("name")), mapping(block.get("input"))
        if name == "ExitPlanMode":
            self._say("proposal", text(arguments.get("plan")), time)
        call = calls.requested(name, arguments, time)._replace(nested=nested)
        self._open_calls[text(block.get("id"))] = len(self.entries), block
        self.entries.append(call)

    def _result(self, block: Json, record: Record) -> None:
        position, request = self._open_calls.pop(text(block.get("tool_use_id")), (None, {}))
        if position is None:  # its call is on a line that was lost
            position = len(self.entries)
            self.entries.append(ToolCall("other", "(unknown tool)", "unfinished"))
        call = self.entries[position]
        assert isinstance(call, ToolCall)
        arguments, result = mapping(request.get("input")), mapping(record.body.get("toolUseResult"))
        call = calls.finished(call, arguments, block, result, self._spilled)
        if call.status == "unfinished":
            return
        if call.status == "ok" and request.get("name") in ("TaskCreate", "TaskUpdate"):
            self.tasks = calls.with_task(self.tasks, request["name"], arguments, result)
            steps = [PlanStep(*task) for task in self.tasks.values()]
            call = call._replace(title="Plan", input="", steps=steps)
        if sha := text(mapping(mapping(result.get("gitOperation")).get("commit")).get("sha")):
            self.commits.append(sha)
        if call.time and (now := record.time):
            call = call._replace(duration=round(max(0, now - call.time), 3))
        self.entries[position] = call
        self._reach(self.status or "unfinished", record)

    def _spilled(self, path: str) -> str | None:
        output = self._read_spilled(path)
        self.spilled_bytes += len(output or "")
        return output

    # The person, and what is written in their name

    def _user(self, record: Record, said: Said) -> None:
        time = record.time
        if "content" not in record.message:
            raise ValueError("a message without content")
        if said.kind == "results":
            for block in record.blocks:
                if block.get("type") == "tool_result":
                    self._result(block, record)
            return
        if self._is_nested(record):  # the call that started it has its prompt
            return
        self._say("context", said.injected, time)
        if said.kind == "prompt":
            self.entries.append(Message("prompt", said.text, time, said.images))
            self._reach("unfinished", record)
        elif said.opens_turn:
            self._aside(said, time)
        elif said.kind == "shell output":
            self._shell_output(said.text, record)
        elif said.kind == "summary":
            self._summary(said.text, time)
        elif said.kind == "interrupt":
            self._take_up()
            self.entries.append(Notice("interrupted", "", time))
            self._reach("interrupted", record)
        elif said.kind == "notification":
            self._may_be_taken_up = False  # the next reply is to this
            self._notification(said.text, time)
        else:
            self._injected(said.text, record)

    def _aside(self, said: Said, time: float | None) -> None:
        self.is_aside = self._may_be_taken_up = True
        if said.kind == "shell":
            command = tagged(said.text, "bash-input")
            self.entries.append(ToolCall("command", command, "unfinished", time=time, by_user=True))
        else:
            self._command = len(self.entries)
            self.entries.append(Message("context", said.text, time))

    def _injected(self, words: str, record: Record) -> None:
        is_expansion = self._command == len(self.entries) - 1 and not words.startswith(_CAVEATS)
        if is_expansion and record.body.get("isMeta"):
            self._take_up()
        self._say("context", without_codes(words), record.time)

    def _shell_output(self, words: str, record: Record) -> None:
        output = "\n".join(filter(None, (tagged(words, f"bash-std{s}") for s in ("out", "err"))))
        for position, entry in reversed(list(enumerate(self.entries))):
            if isinstance(entry, ToolCall) and entry.by_user:
                self.entries[position] = entry._replace(status="ok", output=output)
                self.last_message = record.uuid
                return
        self._say("context", output, record.time)

    def _summary(self, words: str, time: float | None) -> None:
        # The first line and the last paragraphs are instructions to the model.
        summary = unwrap(words.partition("\n")[2])[0].strip() or words
        for closing in ("\n\nIf you need specific details", "\nPlease continue the conversation"):
            summary = summary.partition(closing)[0]
        for position, entry in reversed(list(enumerate(self.entries))):
            if isinstance(entry, Notice) and entry.kind == "compaction" and not entry.text:
                self.entries[position] = entry._replace(text=summary)
                return
        self.entries.append(Notice("compaction", summary, time))  # early releases mark no boundary

    def _notification(self, words: str, time: float | None) -> None:
        report = "\n".join(filter(None, (tagged(words, tag) for tag in ("summary", "result"))))
        self._say("mail" if report else "context", report or words, time)

    def _steer(self, said: Said, time: float | None) -> None:
        """Version 2.1 writes it twice: as it leaves the queue, and as an attachment."""
        if said.text not in self._steered:
            self._steered.add(said.text)
            if said.kind == "notification":
                self._notification(said.text, time)
            elif said.kind == "prompt":
                self.entries.append(Message("steer", said.text, time, said.images))

    def _queue(self, record: Record) -> None:
        operation = record.body.get("operation")
        words = said_by(blocks_of(record.body.get("content"))).text
        if operation == "enqueue":
            self.queued.append(words)
            self._steered.discard(words)
        elif operation not in ("dequeue", "remove"):
            self.queued.clear()
        elif self.queued:
            words = self.queued.pop(self.queued.index(words) if words in self.queued else 0)
            # Where a reason is given, an attachment follows for what the model took in.
            if operation == "remove" and "reason" not in record.body:
                self._steer(said_by(blocks_of(words)), record.time)

    def _attachment(self, attachment: Json, time: float | None) -> None:
        """Most kinds hold Claude Code's built-in prompts, and are left out."""
        kind = attachment.get("type")
        if kind == "queued_command":
            self._steer(said_by(blocks_of(attachment.get("prompt"))), time)
        elif kind == "hook_additional_context":
            content = attachment.get("content")
            self._say("context", text(content) or "\n".join(map(text, content or ())), time)
        elif kind == "instructions":
            for file in attachment.get("files") or ():
                self._say("context", f"{file.get('path')}\n{text(file.get('content'))}", time)
        elif kind == "file":
            self._say("context", f"Attached {text(attachment.get('filename'))}", time)

    def _system(self, record: Record) -> None:
        if record.is_compaction and not self._is_nested(record):
            self.entries.append(Notice("compaction", "", record.time))
        else:
            self._say("context", without_codes(text(record.body.get("content"))), record.time)
