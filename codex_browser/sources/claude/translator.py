"""Turning Claude Code's records into the entries of one passage."""

from msgspec.structs import replace

from codex_browser.base.display import without_codes
from codex_browser.model import Message, Notice, PlanStep, Role, ToolCall, TurnStatus, Unit, Usage
from codex_browser.sources.claude.paths import is_subagent
from codex_browser.sources.claude.records import (
    DAMAGED,
    TRIGGER_KINDS,
    Kind,
    Record,
    Speech,
    blocks_of,
    speech_in,
    tagged,
    unwrap,
    without_envelopes,
    words_in,
)
from codex_browser.sources.claude.tool_results import updated_tasks, with_result
from codex_browser.sources.json_values import MALFORMED, Json, integer, mapping, objects, text
from codex_browser.sources.passages import PassageBuilder
from codex_browser.sources.tools import tool_call

_BOOKKEEPING = frozenset({
    "agent-color", "agent-name", "agent-setting", "ai-title", "api-request",
    "api-request-blob", "api-request-route", "api-request-shape", "atis-latch",
    "attribution-snapshot", "call-started", "cost-state", "custom-title", "declined-call",
    "file-history-delta", "file-history-snapshot", "fork-context-ref", "last-prompt", "mode",
    "permission-mode", "pr-link", "progress", "summary", "tag", "tools-used",
})  # fmt: skip
_NO_MODEL = "<synthetic>"
_CAVEATS = ("<local-command-", "Caveat: ")
# The steps of a reply that its own figures leave out.
_SEPARATE_ITERATIONS = ("advisor_message", "compaction")


class ClaudeTranslator:
    """Adds records to `out`. `opened_by` is what the scanner took the first of a turn to be."""

    def __init__(self, unit: Unit, tasks: Json, opened_by: Kind | None) -> None:
        self.out = PassageBuilder()
        self.status: TurnStatus | None = None  # None until a record says
        self.headline = ""  # where the prompt's own start is not the one to use
        self.commits: list[str] = []  # that Claude Code noted
        self.tasks = tasks  # replaced, never changed
        self.queued: list[str] = []
        self.last_message = ""  # the uuid at which a fork would end
        # A slash command, a `!` command or a notification is a turn only once the model answers.
        self.is_aside = False
        self._may_be_answered = False
        self._command: int | None = None  # the entry that becomes a prompt then
        self._unit = unit
        self._is_subagent = is_subagent(unit.path)
        self._opened_by = opened_by
        self._tool_uses: dict[str, Json] = {}  # by id, until their results come
        self._taken_from_queue: set[str] = set()

    def add(self, record: Record, speech: Speech | None = None) -> None:
        """Add a record. `speech` is what a `user` record says, if that is known already."""
        if record.kind in _BOOKKEEPING:
            return
        self.out.time = record.time
        try:
            self._translate(record, speech)
        except MALFORMED:
            self.out.damaged()

    def _translate(self, record: Record, speech: Speech | None) -> None:
        if record.kind == DAMAGED or (record.is_message and "content" not in record.message):
            self.out.damaged()
        elif record.kind == "assistant":
            self._add_reply(record)
        elif record.kind == "user":
            self._add_user_record(record, speech or speech_in(record.blocks, record.body))
        elif record.kind == "attachment":
            self._add_attachment(mapping(record.body.get("attachment")))
        elif record.is_compaction and not self._is_nested(record):
            self.out.notice("compaction")
        elif record.kind == "system":
            self.out.say("context", without_codes(text(record.body.get("content"))))
        elif record.kind == "queue-operation":
            self._follow_queue(record)
        else:
            # Not its other fields, which is where built-in prompts are kept.
            words, _ = words_in(record.blocks or blocks_of(record.body.get("content")))
            self.out.notice("unknown", f"{record.kind}\n{words}".strip())

    def _is_nested(self, record: Record) -> bool:
        """Return True for a subagent's record among its parent's, where 1.0 writes them."""
        return record.in_sidechain and not self._is_subagent

    def _set_status(self, status: TurnStatus, record: Record) -> None:
        if not self._is_nested(record):
            self.status = status
            self.last_message = record.uuid
            self.out.ended_at = self.out.time or self.out.ended_at

    def _make_aside_a_turn(self) -> None:
        if not self._may_be_answered:
            return
        self.is_aside = False
        self._may_be_answered = False
        if self._command is not None:
            command = self.out.entries[self._command]
            assert isinstance(command, Message)
            self.out.entries[self._command] = command._replace(role="prompt")

    # The model

    def _add_reply(self, record: Record) -> None:
        out = self.out
        if record.body.get("isApiErrorMessage"):
            self._make_aside_a_turn()
            out.notice("error", words_in(record.blocks)[0])
            self._set_status("failed", record)
            return
        if record.message.get("model") == _NO_MODEL:
            return
        self._make_aside_a_turn()
        nested = self._is_nested(record)
        self._count(record, nested)
        for block in record.blocks:
            kind = text(block.get("type"))
            if kind == "text":
                out.say("mail" if nested else "answer", text(block.get("text")))
            elif kind in ("thinking", "redacted_thinking"):
                out.say("reasoning", text(block.get("thinking")))
            elif kind.endswith("tool_use"):
                self._add_call(block, nested)
            elif kind.endswith("tool_result"):
                self._add_result(block, record)
            else:
                out.notice("unknown", kind)
            self._set_status("completed" if kind == "text" else "unfinished", record)

    def _count(self, record: Record, nested: bool) -> None:
        """Count a reply's requests. Each of its lines repeats them, under the same id."""
        message = record.message
        figures = mapping(message.get("usage"))
        model = text(message.get("model")) or None
        reply = text(message.get("id")) or record.uuid
        usage = _usage_in(figures, model, reply)
        self.out.count(usage)
        tokens = usage.input
        for number, step in enumerate(objects(figures.get("iterations"))):
            request = f"{reply} {number}" if reply else ""
            usage = _usage_in(step, text(step.get("model")) or model, request)
            if step.get("type") in _SEPARATE_ITERATIONS:
                self.out.count(usage)
            elif usage.input:  # the reply's figures add these up, and the context is the last
                tokens = usage.input
        if not nested:
            self.out.model = model or self.out.model
            self.out.measure_context(tokens)

    def _add_call(self, block: Json, nested: bool) -> None:
        name = text(block.get("name"))
        arguments = mapping(block.get("input"))
        if name == "ExitPlanMode":  # its plan is shown as a message
            self.out.say("proposal", text(arguments.get("plan")))
            arguments = {}
        call = tool_call(name, arguments, cwd=None)
        if nested:
            call = call._replace(nested=True)
        call_id = text(block.get("id"))
        self._tool_uses[call_id] = block
        self.out.call(call_id, call)

    def _add_result(self, block: Json, record: Record) -> None:
        out = self.out
        call_id = text(block.get("tool_use_id"))
        tool_use = self._tool_uses.pop(call_id, {})
        arguments = mapping(tool_use.get("input"))
        result = mapping(record.body.get("toolUseResult"))
        call = with_result(out.called(call_id), arguments, block, result, self._unit)
        if call.status == "unfinished":
            return
        if call.status == "ok" and tool_use.get("name") in ("TaskCreate", "TaskUpdate"):
            self.tasks = updated_tasks(self.tasks, tool_use["name"], arguments, result)
            steps = [PlanStep(*task) for task in self.tasks.values()]
            call = call._replace(title="Plan", input="", steps=steps)
        commit = mapping(mapping(result.get("gitOperation")).get("commit"))
        if sha := text(commit.get("sha")):
            self.commits.append(sha)
        if tool_use and call.time and out.time:
            call = call._replace(duration=round(max(0, out.time - call.time), 3))
        out.result(call_id, call)
        self._set_status(self.status or "unfinished", record)

    # The person, and what is written in their name

    def _add_user_record(self, record: Record, speech: Speech) -> None:
        out = self.out
        if speech.kind == "results":
            for block in record.blocks:
                if block.get("type") == "tool_result":
                    self._add_result(block, record)
            return
        if self._is_nested(record):  # the call that started it has its prompt
            return
        opened_by = self._opened_by
        self._opened_by = None
        if opened_by == "prompt" and speech.kind == "mail":  # a teammate's task
            speech = replace(speech, text=without_envelopes(speech.text, name_senders=False))
        kind = opened_by or speech.kind
        out.say("context", speech.injected)
        if kind == "prompt":
            out.say("prompt", speech.text, speech.images)
            self.headline = speech.headline
            self._set_status("unfinished", record)
        elif opened_by in ("command", "shell", "notification"):
            self._start_aside(speech)
        elif kind in TRIGGER_KINDS:
            self._add_trigger(kind, speech)
            if opened_by:
                self._set_status("unfinished", record)
        elif kind == "shell output":
            self._add_shell_output(speech.text, record)
        elif kind == "summary":
            self._add_summary(speech.text)
        elif kind == "interrupt":
            self._make_aside_a_turn()
            out.notice("interrupted")
            self._set_status("interrupted", record)
        else:
            self._add_injected(speech.text, record)

    def _start_aside(self, speech: Speech) -> None:
        out = self.out
        self.is_aside = True
        self._may_be_answered = True
        if speech.kind == "shell":
            command = tagged(speech.text, "bash-input")
            out.call("", ToolCall("command", command, "unfinished", by_user=True))
        elif speech.kind == "command":
            self._command = len(out.entries)
            out.say("context", speech.text)
        else:
            self._add_trigger(speech.kind, speech)

    def _add_trigger(self, kind: Kind, speech: Speech) -> None:
        """Add a message from another agent, a background task or a schedule."""
        words = speech.text
        if kind == "mail":
            self.out.say("mail", without_envelopes(words, name_senders=True), speech.images)
            return
        parts = [tagged(words, tag) for tag in ("summary", "event", "result")]
        report = "\n".join(filter(None, parts)) if words.startswith("<") else ""
        role: Role = "scheduled" if kind == "scheduled" else "mail"
        self.out.say(role, report or words, speech.images)

    def _add_injected(self, words: str, record: Record) -> None:
        follows_command = self._command == len(self.out.entries) - 1
        if follows_command and record.body.get("isMeta") and not words.startswith(_CAVEATS):
            self._make_aside_a_turn()  # this is what a custom command expands to
        self.out.say("context", without_codes(words))

    def _add_shell_output(self, words: str, record: Record) -> None:
        streams = [tagged(words, "bash-stdout"), tagged(words, "bash-stderr")]
        output = "\n".join(filter(None, streams))
        if "" in self.out.calls:
            self.out.result("", self.out.called("")._replace(status="ok", output=output))
            self.last_message = record.uuid
        else:
            self.out.say("context", output)

    def _add_summary(self, words: str) -> None:
        # The first line and the last paragraphs are instructions to the model.
        summary = unwrap(words.partition("\n")[2])[0].strip() or words
        for closing in ("\n\nIf you need specific details", "\nPlease continue the conversation"):
            summary = summary.partition(closing)[0]
        entries = self.out.entries
        for position in reversed(range(len(entries))):
            entry = entries[position]
            if isinstance(entry, Notice) and entry.kind == "compaction" and not entry.text:
                entries[position] = entry._replace(text=summary)
                return
        self.out.notice("compaction", summary)  # early releases mark no boundary

    def _add_queued(self, speech: Speech) -> None:
        """Add a message that the model took in during its turn. 2.1 writes each one twice."""
        if speech.text in self._taken_from_queue:
            return
        self._taken_from_queue.add(speech.text)
        if speech.kind in TRIGGER_KINDS:
            self._add_trigger(speech.kind, speech)
        elif speech.kind == "prompt":
            self.out.say("steer", speech.text, speech.images)

    def _follow_queue(self, record: Record) -> None:
        operation = record.body.get("operation")
        content = blocks_of(record.body.get("content"))
        words, _ = words_in(content)
        if operation == "enqueue":
            self.queued.append(words)
            self._taken_from_queue.discard(speech_in(content, {}).text)
        elif operation not in ("dequeue", "remove"):
            self.queued.clear()
        elif self.queued:
            words = self.queued.pop(self.queued.index(words) if words in self.queued else 0)
            # Where a reason is given, an attachment follows for what the model took in.
            if operation == "remove" and "reason" not in record.body:
                self._add_queued(speech_in(blocks_of(words), {}))

    def _add_attachment(self, attachment: Json) -> None:
        """Add an attachment. Most kinds hold Claude Code's built-in prompts, and are left out."""
        out = self.out
        kind = attachment.get("type")
        if kind == "queued_command":
            speech = speech_in(blocks_of(attachment.get("prompt")), attachment)
            if speech.kind != "prompt":
                self._take_back_steer(speech.text)
            self._add_queued(speech)
        elif kind == "hook_additional_context":
            content = attachment.get("content")
            out.say("context", text(content) or "\n".join(map(text, content or ())))
        elif kind == "instructions":
            for file in attachment.get("files") or ():
                out.say("context", f"{file.get('path')}\n{text(file.get('content'))}")
        elif kind == "file":
            out.say("context", f"Attached {text(attachment.get('filename'))}")

    def _take_back_steer(self, words: str) -> None:
        """Remove a message that was taken for the person's, since the queue names no sender."""
        entries = self.out.entries
        last = entries[-1] if entries else None
        if isinstance(last, Message) and last.role == "steer" and last.text == words:
            entries.pop()
            self._taken_from_queue.discard(words)


def _usage_in(figures: Json, model: str | None, request: str) -> Usage:
    cached = integer(figures.get("cache_read_input_tokens")) or 0
    written = integer(figures.get("cache_creation_input_tokens")) or 0
    lifetimes = mapping(figures.get("cache_creation"))
    written_1h = integer(lifetimes.get("ephemeral_1h_input_tokens")) or 0
    return Usage(
        model=model,
        input=(integer(figures.get("input_tokens")) or 0) + cached + written,
        cached=cached,
        output=integer(figures.get("output_tokens")) or 0,
        cache_written=written,
        cache_written_1h=min(written_1h, written),
        fast=figures.get("speed") == "fast",
        request=request,
    )
