"""Records to entries: one passage of the conversation, with every duplicate shown once."""

from collections.abc import Callable, Sequence

import orjson

from codex_browser.model import Entry, Message, Notice, Role, TurnStatus
from codex_browser.rollout import prompts
from codex_browser.rollout.calls import RESULTS, Call, call_id
from codex_browser.rollout.outputs import output_parts
from codex_browser.rollout.pairing import Pairing
from codex_browser.rollout.records import MALFORMED, Record, integer, parse_json, text

PROMPTS = ("event:user_message", "item:UserMessage")
REVIEW_STARTS = ("event:entered_review_mode", "item:EnteredReviewMode")
TURN_STARTS = ("event:task_started", "event:turn_started")
REQUESTS = tuple(
    f"response:{name}_call" for name in ("function", "custom_tool", "local_shell", "tool_search")
)
# Bookkeeping, and further copies of what other records say.
SILENT = frozenset({
    "blank", "session_meta", "world_state", "token_usage_record",
    "inter_agent_communication_metadata", "event:thread_settings_applied",
    "event:thread_name_updated", "event:context_compacted", "event:collab_waiting_end",
    "event:guardian_assessment", "item:ContextCompaction", "item:CollabAgentToolCall",
    "response:ghost_snapshot", "response:additional_tools", "response:configuration_update",
    "response:compaction",
})  # fmt: skip


def prompt_text(record: Record) -> str:
    if "content" not in record.body:
        return text(record.body.get("message"))
    return "\n".join(text(part["text"]) for part in record.body["content"] if "text" in part)


class Builder:
    """Feed it the records of a passage, then take `entries()` and the facts in its attributes."""

    def __init__(self, cwd: str | None, continues: bool = False) -> None:
        self.cwd = cwd
        self.model: str | None = None
        self.tools = Pairing(self._add_call)
        self.outcome: TurnStatus | None = None
        self.prompted = self.answered = self.reviewing = self.reviewer_started = False
        self.closed = False  # by a record that ends the turn
        self.tokens: int | None = None
        self.window: int | None = None
        self.peak_tokens = self.compactions = self.rolled_back = self.skipped = 0
        self.last_count: Record | None = None  # with token counts
        self.last_limits: Record | None = None  # with rate limits
        self.goal: Sequence[str | int | None] = ()
        self.continues = continues
        self._entries: list[Message | Notice | Call] = []
        self._stand_ins: list[Message] = []  # answers to show only if no event has them
        self._announced = self._worked = False
        self._typed = ""  # a prompt for which no event has come yet
        self._images: list[str] = []
        self._thoughts: set[str] = set()

    def feed(self, record: Record) -> None:
        if record.kind in SILENT:
            return
        try:
            _HANDLERS.get(record.kind, Builder._unknown)(self, record)
        except MALFORMED:
            self._skip()

    def entries(self) -> list[Entry]:
        repeated = {id(message) for message in self._stand_ins} if self._announced else set()
        return [
            entry.frozen() if isinstance(entry, Call) else entry
            for entry in self._entries
            if id(entry) not in repeated
        ]

    def _work(self, time: float | None) -> None:
        """The model is at work. History copied into a subagent has no event for its prompt."""
        if self._typed and not self.prompted:
            self._prompt(self._typed, time)
        self._worked = True

    def _add_call(self, call: Call) -> None:
        self._work(call.time)
        self.answered = False
        self._entries.append(call)

    def _say(self, role: Role, words: str, time: float | None) -> Message:
        message = Message(role, words, time)
        if words.strip():
            self._entries.append(message)
        return message

    # The person

    def _prompt(self, typed: str, time: float | None) -> None:
        wrapper, request = prompts.split_request(typed)
        self._say("context", wrapper, time)
        role: Role = "steer" if self.prompted or self.continues else "prompt"
        self._entries.append(Message(role, request, time, self._images))
        self.prompted, self.answered, self._typed, self._images = True, False, "", []

    def _prompt_event(self, record: Record) -> None:
        typed = prompt_text(record)
        if self.reviewing or not (typed or self._images):
            return
        last = self._entries[-1] if self._entries else None
        # Migration can write a prompt twice in a row.
        repeated = isinstance(last, Message) and last.role == "prompt" and last.text == typed
        if not (repeated and record.kind == "item:UserMessage"):
            self._prompt(typed, record.time)

    def _message(self, record: Record) -> None:
        role = record.body["role"]
        if role == "assistant":
            self._work(record.time)
            words = "".join(output_parts(record.body["content"]))
            self._stand_ins.append(self._say("answer", words, record.time))
            self.answered = True
        elif role == "user":
            self._user_message(record)
        else:
            self._say("context", "\n".join(output_parts(record.body["content"])), record.time)

    def _user_message(self, record: Record) -> None:
        parts = prompts.user_parts(record.body)
        for injected in parts.injected:
            if not self.tools.user_shell(injected, record):
                self._say("context", injected, record.time)
            if record.bare and injected.startswith("<environment_context>"):
                self.cwd = injected.partition("<cwd>")[2].partition("</cwd>")[0] or self.cwd
        if parts.images and not parts.typed and self._worked:
            self.tools.image(parts.images[0])
        elif parts.typed or parts.images:
            self._typed, self._images = parts.typed, parts.images
            if record.bare:
                self._prompt(parts.typed, record.time)

    # The model

    def _answer_event(self, record: Record) -> None:
        words = prompt_text(record)
        if words == "Compact task completed" and self.compactions:
            return
        if (call := self.tools.get(call_id(record))) in self._entries:  # sent through a tool
            self._entries.remove(call)
        self._work(record.time)
        self._say("answer", words, record.time)
        self._announced = self.answered = True

    def _proposal(self, record: Record) -> None:
        self._say("proposal", text(record.body["text"]), record.time)
        self._announced = self.answered = True

    def _reasoning(self, record: Record) -> None:
        body = record.body
        summary = body.get("summary_text") or body.get("summary") or body.get("text")
        if not summary:
            return
        for thought in map(text, summary) if "summary_text" in body else output_parts(summary):
            if thought and thought not in self._thoughts:
                self._work(record.time)
                self._thoughts.add(thought)
                self._say("reasoning", thought, record.time)

    def _mail(self, record: Record) -> None:
        words = "".join(text(part.get("text")) for part in record.body["content"])
        sealed = any("encrypted_content" in part for part in record.body["content"])
        payload = words.partition("Payload:")[2].strip() or ("(encrypted)" if sealed else words)
        self._say("mail", f"From {text(record.body.get('author'))}: {payload}", record.time)

    def _output(self, record: Record) -> None:
        call = self.tools.output(record)
        if call and call.title.startswith("request_user_input"):
            answers = (parse_json(call.output) or {}).get("answers") or {}
            said = [text(line) for answer in answers.values() for line in answer["answers"]]
            if said:
                call.output = ""
                self._say("steer", "\n".join(said), record.time)

    # Codex

    def _context(self, record: Record) -> None:
        self.cwd = text(record.body.get("cwd")) or self.cwd
        self.model = text(record.body.get("model")) or self.model

    def _usage(self, record: Record) -> None:
        if info := record.body.get("info"):
            self.tokens = tokens = integer(info["last_token_usage"]["total_tokens"])
            if tokens and tokens > self.peak_tokens:
                self.peak_tokens = tokens
            self.window = integer(info.get("model_context_window")) or self.window
            self.last_count = record
        if record.body.get("rate_limits"):
            self.last_limits = record

    def _compacted(self, record: Record) -> None:
        summary = text(record.body.get("message"))
        if summary.startswith("Another language model"):
            summary = summary.partition("\n")[2]
        last = self._stand_ins[-1] if self._stand_ins else None
        if last and self._entries and self._entries[-1] is last and last.text in summary:
            self._entries.pop()  # the model wrote the summary as a message
        self.compactions += 1
        self._entries.append(Notice("compaction", summary.strip(), record.time))

    def _started(self, record: Record) -> None:
        self.reviewer_started = self.reviewing

    def _completed(self, record: Record) -> None:
        self.closed, self.reviewing = True, False
        if record.body.get("error"):
            self._error(record)
        elif self.outcome is None:  # versions that record no error leave a prompt unanswered
            unanswered = self.prompted and not (self._worked or self.answered or self.compactions)
            self.outcome = "failed" if unanswered else "completed"

    def _error(self, record: Record) -> None:
        message = text((record.body.get("error") or record.body)["message"])
        if isinstance(reply := parse_json(message), dict) and isinstance(reply.get("error"), dict):
            message = text(reply["error"].get("message")) or message
        self.outcome = "failed"
        self._entries.append(Notice("error", message, record.time))

    def _aborted(self, record: Record) -> None:
        self.outcome, self.closed, self.reviewing = "interrupted", True, False
        self._entries.append(Notice("interrupted", "", record.time))

    def _rolled_back(self, record: Record) -> None:
        self.rolled_back += integer(record.body["num_turns"]) or 0

    def _goal(self, record: Record) -> None:
        goal = record.body["goal"]
        objective = text(goal["objective"])
        if objective not in self.goal[:1]:
            self._entries.append(Notice("goal", objective, record.time))
        counts = integer(goal.get("tokenBudget")), integer(goal.get("tokensUsed"))
        self.goal = (objective, text(goal.get("status")), *counts)

    def _review_started(self, record: Record) -> None:
        request = text(record.body.get("user_facing_hint") or record.body.get("prompt"))
        self.reviewing = True
        self._entries.append(Notice("review", request, record.time))

    def _review_ended(self, record: Record) -> None:
        self.reviewing, self.answered = False, True
        verdict = record.body.get("review_output") or {}
        findings = [f"- **{f['title']}** {f['body']}" for f in verdict.get("findings") or ()]
        words = "\n".join([text(verdict.get("overall_explanation")), "", *findings]).strip()
        self._stand_ins.append(self._say("answer", words, record.time))

    def _damaged(self, record: Record) -> None:
        if record.body.get("compacted"):
            self._compacted(record)
        self._skip()

    def _skip(self) -> None:
        last = self._entries[-1] if self._entries else None
        self.skipped += 1
        if not (isinstance(last, Notice) and last.kind == "damaged"):
            self._entries.append(Notice("damaged"))

    def _unknown(self, record: Record) -> None:
        if record.kind.endswith("_call") and "call_id" in record.body:
            self.tools.request(record, self.cwd)
        elif record.kind.endswith("_output") and record.kind.startswith("response:"):
            self._output(record)
        else:
            excerpt = orjson.dumps(record.body)[:2000].decode(errors="ignore")
            self._entries.append(Notice("unknown", f"{record.kind}\n{excerpt}", record.time))


_ROUTES: list[tuple[Sequence[str], Callable[[Builder, Record], object]]] = [
    (PROMPTS, Builder._prompt_event),
    (["response:message"], Builder._message),
    (["event:agent_message", "item:AgentMessage"], Builder._answer_event),
    (["item:Plan"], Builder._proposal),
    (["response:reasoning", "event:agent_reasoning", "item:Reasoning"], Builder._reasoning),
    (["response:agent_message"], Builder._mail),
    (REQUESTS, lambda self, record: self.tools.request(record, self.cwd)),
    (["response:function_call_output", "response:custom_tool_call_output"], Builder._output),
    (list(RESULTS), lambda self, record: self.tools.result(record)),
    (
        ["response:web_search_call", "event:web_search_end", "item:WebSearch"],
        lambda self, record: self.tools.web_search(record),
    ),
    (
        ["event:sub_agent_activity", "event:collab_agent_spawn_end", "item:SubAgentActivity"],
        lambda self, record: self.tools.spawned(record),
    ),
    (["turn_context"], Builder._context),
    (["event:token_count"], Builder._usage),
    (["compacted"], Builder._compacted),
    (TURN_STARTS, Builder._started),
    (["event:task_complete", "event:turn_complete"], Builder._completed),
    (["event:error"], Builder._error),
    (["event:turn_aborted"], Builder._aborted),
    (["event:thread_rolled_back"], Builder._rolled_back),
    (["event:thread_goal_updated"], Builder._goal),
    (REVIEW_STARTS, Builder._review_started),
    (["event:exited_review_mode", "item:ExitedReviewMode"], Builder._review_ended),
    (["damaged"], Builder._damaged),
]
_HANDLERS = {kind: handler for kinds, handler in _ROUTES for kind in kinds}
