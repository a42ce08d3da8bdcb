"""Records to entries: one passage of the conversation, with every duplicate shown once."""

from collections.abc import Callable, Sequence

from codex_browser.model import Entry, Goal, Message, Notice, Role, TurnStatus
from codex_browser.sources.codex.rollout import calls, citations, kinds, messages, prompts, results
from codex_browser.sources.codex.rollout.calls import Call, call_id
from codex_browser.sources.codex.rollout.outputs import output_parts
from codex_browser.sources.codex.rollout.pairing import Pairing
from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.codex.rollout.tokens import TokenCounts
from codex_browser.sources.records import MALFORMED, integer, text


class Builder:
    """Feed it the records of a passage, then take `entries()` and the facts in its attributes."""

    def __init__(self, cwd: str | None, continues: bool = False) -> None:
        self.cwd = cwd
        self.model: str | None = None
        self.tools = Pairing(self._add_call)
        self.outcome: TurnStatus | None = None
        self.prompted = self.answered = self.reviewing = self.reviewer_started = False
        self.closed = False  # by a record that ends the turn
        self.spoken = False  # in a voice call
        self.tokens = TokenCounts()
        self.compactions = self.rolled_back = self.skipped = 0
        self.attachments: list[str] = []  # the names of the files that came with the prompt
        self.renamed: Sequence[str] = ()
        self.goal: Goal | None = None
        self.continues = continues
        self._entries: list[Message | Notice | Call] = []
        self._stand_ins: list[Message] = []  # answers to show only if no event has them
        self._announced = self._worked = False
        self._pending: Message | None = None  # a prompt for which no event has come yet
        self._last_typed = ""
        self._thoughts: set[str] = set()

    def feed(self, record: Record) -> None:
        if record.kind in kinds.SILENT:
            return
        try:
            _HANDLERS.get(record.kind, Builder._unknown)(self, record)
        except MALFORMED:
            self._skip()

    def entries(self) -> list[Entry]:
        """Call it after the last record."""
        self._settle_pending()
        repeated = {id(message) for message in self._stand_ins} if self._announced else set()
        return [
            entry.frozen() if isinstance(entry, Call) else entry
            for entry in self._entries
            if id(entry) not in repeated
        ]

    def _work(self) -> None:
        if self._pending:
            self._settle_pending()
        self._worked = True

    def _add_call(self, call: Call) -> None:
        self._work()
        self.answered = False
        self._entries.append(call)

    def _say(self, role: Role, words: str, time: float | None) -> Message:
        if role in ("answer", "proposal"):
            words = citations.readable(words)
        message = Message(role, words, time)
        if words.strip():
            self._entries.append(message)
        return message

    # The person

    def _prompt(self, typed: str, time: float | None, paths: Sequence[str] = ()) -> None:
        images = self._pending.images if self._pending else []
        request = prompts.split_request(typed)
        self._say("context", request.wrapper, time)
        if request.transcript and not self.spoken:
            self._say("mail", f"From the voice call:\n{request.transcript}", time)
        role: Role = "steer" if self.prompted or self.continues else "prompt"
        if role == "prompt":
            self.attachments = prompts.attachment_names(request.wrapper, paths)
        self._entries.append(Message(role, request.text, time, images))
        self.prompted, self.answered = True, False
        self._pending, self._last_typed = None, typed

    def _settle_pending(self) -> None:
        """No event came: it is damaged, a writer left it out, or a subagent copied the history."""
        if (pending := self._pending) is None:
            return
        if self._worked or self.answered or not self.prompted:
            self._prompt(pending.text, pending.time)
        else:  # between a prompt and the first reply, it is Codex that speaks
            self._say("context", pending.text, pending.time)
        self._pending = None

    def _prompt_event(self, record: Record) -> None:
        typed = messages.message_text(record.body)
        if self.reviewing or not (typed or (self._pending and self._pending.images)):
            return
        last = self._entries[-1] if self._entries else None
        # Migration can write a prompt twice in a row.
        repeated = isinstance(last, Message) and last.role == "prompt" and last.text == typed
        if not (repeated and record.kind == "item:UserMessage"):
            self._prompt(typed, record.time, prompts.image_paths(record.body))

    def _message(self, record: Record) -> None:
        role = record.body["role"]
        if role == "assistant":
            self._work()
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
        elif parts.typed and not record.bare and self._just_said(parts.typed):
            return  # the event came first
        elif (parts.typed or parts.images) and not self.reviewing:
            if self._pending:  # only the last message before an event is the person's
                self._say("context", self._pending.text, self._pending.time)
            self._pending = Message("prompt", parts.typed, record.time, parts.images)
            if record.bare:
                self._prompt(parts.typed, record.time)

    def _just_said(self, typed: str) -> bool:
        last = self._entries[-1] if self._entries else None
        from_person = isinstance(last, Message) and last.role in ("prompt", "steer")
        return from_person and typed == self._last_typed

    def _speech(self, record: Record) -> None:
        speaker, words = messages.speech(record.body)
        if words:
            self.spoken = True
            if speaker == "user":
                self._say("steer", words, record.time)
            else:
                self._say("mail", f"From the voice call: {words}", record.time)

    # The model

    def _answer_event(self, record: Record) -> None:
        words = messages.message_text(record.body)
        if words == "Compact task completed" and self.compactions:
            return
        if (call := self.tools.get(call_id(record))) in self._entries:  # sent through a tool
            self._entries.remove(call)
        self._work()
        self._say("answer", words, record.time)
        self._announced = self.answered = True

    def _proposal(self, record: Record) -> None:
        self._say("proposal", text(record.body["text"]), record.time)
        self._announced = self.answered = True

    def _reasoning(self, record: Record) -> None:
        for thought in messages.thoughts(record.body):
            if thought and thought not in self._thoughts:
                self._work()
                self._thoughts.add(thought)
                self._say("reasoning", thought, record.time)

    def _mail(self, record: Record) -> None:
        self._say("mail", messages.mail(record.body), record.time)

    def _hook_prompt(self, record: Record) -> None:
        self._say("mail", messages.hook_prompt(record.body), record.time)

    def _output(self, record: Record) -> None:
        call = self.tools.output(record)
        asked = call and call.title.startswith("request_user_input")
        if call and asked and (said := messages.answers(call.output)):
            call.output = ""
            self._say("steer", said, record.time)

    # Codex

    def _context(self, record: Record) -> None:
        self.cwd = text(record.body.get("cwd")) or self.cwd
        self.model = text(record.body.get("model")) or self.model

    def _renamed(self, record: Record) -> None:
        self.renamed = text(record.body.get("thread_id")), text(record.body.get("thread_name"))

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
        if record.is_made_up:
            self._pending = None  # it is the next turn's
        self._settle_pending()
        self.closed, self.reviewing = True, False
        if record.body.get("error"):
            self._error(record)
        elif self.outcome is None:  # versions that record no error leave a prompt unanswered
            unanswered = self.prompted and not (self._worked or self.answered or self.compactions)
            if unanswered and (answer := text(record.body.get("last_agent_message"))):
                self._say("answer", answer, record.time)
                unanswered = False
            self.outcome = "failed" if unanswered else "completed"

    def _error(self, record: Record) -> None:
        message = messages.error(record.body)
        self.outcome = "failed"
        self._entries.append(Notice("error", message, record.time))

    def _aborted(self, record: Record) -> None:
        self._settle_pending()
        self.outcome, self.closed, self.reviewing = "interrupted", True, False
        self._entries.append(Notice("interrupted", "", record.time))

    def _rolled_back(self, record: Record) -> None:
        self.rolled_back += integer(record.body["num_turns"]) or 0

    def _goal(self, record: Record) -> None:
        goal = record.body["goal"]
        objective = text(goal["objective"])
        if not (self.goal and self.goal.objective == objective):
            self._entries.append(Notice("goal", objective, record.time))
        counts = integer(goal.get("tokenBudget")), integer(goal.get("tokensUsed"))
        self.goal = Goal(objective, text(goal.get("status")), *counts)

    def _review_started(self, record: Record) -> None:
        request = text(record.body.get("user_facing_hint") or record.body.get("prompt"))
        self.reviewing, self._pending = True, None
        self._entries.append(Notice("review", request, record.time))

    def _review_ended(self, record: Record) -> None:
        self.reviewing, self.answered = False, True
        self._stand_ins.append(self._say("answer", messages.review(record.body), record.time))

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
        if _is_request(record):
            self.tools.request(record, self.cwd)
        elif _is_output(record):
            self._output(record)
        else:
            described = f"{record.kind}\n{messages.fields(record.body)}"
            self._entries.append(Notice("unknown", described, record.time))


def is_known(record: Record) -> bool:
    """Calls of a new kind count, as they have the shape of the others."""
    return record.kind in _HANDLERS or _is_request(record) or _is_output(record)


def _is_request(record: Record) -> bool:
    return record.kind.endswith("_call") and "call_id" in record.body


def _is_output(record: Record) -> bool:
    return record.kind.endswith("_output") and record.kind.startswith("response:")


_ROUTES: list[tuple[Sequence[str], Callable[[Builder, Record], object]]] = [
    (kinds.PROMPTS, Builder._prompt_event),
    (["response:message"], Builder._message),
    (kinds.ANSWERS, Builder._answer_event),
    (["item:Plan"], Builder._proposal),
    (kinds.REASONING, Builder._reasoning),
    (["response:agent_message"], Builder._mail),
    (kinds.REQUESTS, lambda self, record: self.tools.request(record, self.cwd)),
    (kinds.OUTPUTS, Builder._output),
    (list(calls.RESULTS), lambda self, record: self.tools.result(record, calls.recorded(record))),
    (list(results.READERS), lambda self, record: self.tools.result(record, results.read(record))),
    (
        ["response:web_search_call", "event:web_search_end", "item:WebSearch"],
        lambda self, record: self.tools.web_search(record),
    ),
    (
        ["event:sub_agent_activity", "event:collab_agent_spawn_end", "item:SubAgentActivity"],
        lambda self, record: self.tools.spawned(record),
    ),
    (["turn_context"], Builder._context),
    (["event:token_count"], lambda self, record: self.tokens.add(record)),
    (["event:thread_name_updated"], Builder._renamed),
    (["item:HookPrompt"], Builder._hook_prompt),
    (["realtime_item"], Builder._speech),
    (["compacted"], Builder._compacted),
    (kinds.TURN_STARTS, Builder._started),
    (kinds.TURN_COMPLETIONS, Builder._completed),
    (["event:error"], Builder._error),
    (["event:turn_aborted"], Builder._aborted),
    (["event:thread_rolled_back"], Builder._rolled_back),
    (["event:thread_goal_updated"], Builder._goal),
    (kinds.REVIEW_STARTS, Builder._review_started),
    (["event:exited_review_mode", "item:ExitedReviewMode"], Builder._review_ended),
    (["damaged"], Builder._damaged),
]
_HANDLERS = {kind: handler for group, handler in _ROUTES for kind in group}
