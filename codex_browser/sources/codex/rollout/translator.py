"""Turning the records of one passage into its entries, with all that Codex repeats shown once."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, cast

from codex_browser.model import Entry, Goal, Message, Notice, Passage, Role, TurnStatus
from codex_browser.sources import titles
from codex_browser.sources.codex.rollout import messages, records
from codex_browser.sources.codex.rollout.calls import RESULTS, Call
from codex_browser.sources.codex.rollout.outputs import output_parts
from codex_browser.sources.codex.rollout.pairing import Pairing
from codex_browser.sources.codex.rollout.records import Record, read_records
from codex_browser.sources.codex.rollout.usage import Tokens, UsageCounter
from codex_browser.sources.json_values import MALFORMED, integer, mapping, text
from codex_browser.sources.passages import PassageBuilder

_RECORDS_TO_PEEK_AT = 30


class Locator(NamedTuple):
    """Where a passage's bytes are, and what scanning and arranging need to know of it."""

    ranges: Sequence[Sequence[int]]  # with results that arrived during later passages
    end: int
    opened: int  # the offset of its first record that is more than a preamble
    written_at: float | None = None  # its last activity: opening or renaming a session is none
    totals_before: Tokens | None = None  # Codex's running totals
    totals: Tokens | None = None
    running: Sequence[str] = ()  # calls whose results may yet arrive
    rolled_back: int = 0
    renamed: Sequence[str] = ()  # a session's id and its new name
    has_request: bool = False  # in the user's role, which is what Codex counts turns by

    @property
    def start(self) -> int:
        return self.ranges[0][0]


def locator_of(passage: Passage) -> Locator:
    return Locator._make(passage.locator)


def locator_values(passages: Sequence[Passage], name: str) -> list[Any]:
    """Return one field of each passage's locator. Making them all is slow in a long session."""
    position = Locator._fields.index(name)
    return [passage.locator[position] for passage in passages]


class RolloutTranslator:
    """Takes a passage's records one by one, and then gives its entries and its figures."""

    def __init__(self, before: Passage, continues: bool) -> None:
        """`before` has the directory, model, provider and window to start from."""
        self.out = PassageBuilder(before.cwd)
        self.out.model = before.model
        self.out.provider = before.provider
        self.out.window = before.window
        # In a cycle, every passage that was read would stay in memory until a collection.
        translator = weakref.proxy(self)
        self.tools = Pairing(lambda call: translator._add_call(call))
        self.usage = UsageCounter(self.out)
        self.continues = continues
        self.has_request = False
        self.answered = False
        self.closed = False  # by a record that ends the turn
        self.reviewing = False
        self.reviewer_started = False
        self.in_voice_call = False
        self._entries: list[Message | Notice | Call] = []
        self._status: TurnStatus | None = None
        self._worked = False
        self._compacted = False
        self._rolled_back = 0
        self._renamed: Sequence[str] = ()
        self._goal: Goal | None = None
        self._attachments: list[str] = []  # the names of the files that came with the prompt
        # The model's copies of messages, which are shown only if no event has them.
        self._pending_prompt: Message | None = None
        self._answer_copies: list[Message] = []
        self._has_answer_event = False
        self._last_typed = ""
        self._shown_once: set[str] = set()

    def add(self, record: Record) -> None:
        if record.kind in records.SILENT:
            return
        try:
            _HANDLERS.get(record.kind, RolloutTranslator._on_unknown)(self, record)
        except MALFORMED:
            self._count_damage()

    def entries(self) -> list[Entry]:
        """Return the entries. Call it after the last record."""
        self._settle_pending_prompt()
        repeated = set(map(id, self._answer_copies)) if self._has_answer_event else set()
        return [
            entry.finished() if isinstance(entry, Call) else entry
            for entry in self._entries
            if id(entry) not in repeated
        ]

    def headline(self, entries: Sequence[Entry]) -> str:
        request = partial(messages.request_line, attachments=self._attachments)
        return titles.headline(entries, request)

    def finish(self, place: Passage) -> tuple[Passage, list[Entry]]:
        """Return the passage and its entries. `place` has its locator, its turn and its times."""
        out = self.out
        out.entries = self.entries()
        out.turn_id = place.turn_id
        out.copied = place.copied
        out.started_at = place.started_at
        out.ended_at = place.ended_at
        if self._status:
            out.status = self._status
        elif place.turn_id is None and self.answered:  # older versions record no end of a turn
            out.status = "completed"
        locator = locator_of(place)
        before = locator.totals_before and cast(Tokens, tuple(locator.totals_before))  # from JSON
        for request in self.usage.requests(before):
            out.count(request)
        locator = locator._replace(
            totals=self.usage.totals() or before,
            running=self.tools.running(),
            rolled_back=self._rolled_back,
            renamed=self._renamed,
            has_request=self.has_request,
        )
        passage = out.finish(place)
        passage = passage._replace(
            locator=locator,
            headline=self.headline(out.entries),
            prompted=passage.prompted and self.has_request,
            limits=self.usage.limits(),
            goal=self._goal,
        )
        return passage, out.entries

    @property
    def _last_entry(self) -> Message | Notice | Call | None:
        return self._entries[-1] if self._entries else None

    def _note_work(self) -> None:
        if self._pending_prompt:
            self._settle_pending_prompt()
        self._worked = True

    def _add_call(self, call: Call) -> None:
        self._note_work()
        self.answered = False
        self._entries.append(call)

    def _say(self, role: Role, words: str, time: float | None) -> Message:
        if role in ("answer", "proposal"):
            words = messages.without_citation_markup(words)
        message = Message(role, words, time)
        if words.strip():
            self._entries.append(message)
        return message

    def _is_new(self, words: str) -> bool:
        is_new = words not in self._shown_once
        self._shown_once.add(words)
        return is_new

    # The person, and whoever else speaks in the user's role

    def _add_prompt(self, typed: str, time: float | None, paths: Sequence[str] = ()) -> None:
        if not self._add_automated(typed, time):
            request = messages.split_request(typed)
            self._say("context", request.wrapper, time)
            if request.transcript and not self.in_voice_call:
                self._say("mail", f"From the voice call:\n{request.transcript}", time)
            role: Role = "steer" if self.has_request or self.continues else "prompt"
            if role == "prompt":
                self._attachments = messages.attachment_names(request.wrapper, paths)
            images = self._pending_prompt.images if self._pending_prompt else []
            self._entries.append(Message(role, request.text, time, images))
        self.has_request = True
        self.answered = False
        self._pending_prompt = None
        self._last_typed = typed

    def _add_automated(self, words: str, time: float | None) -> bool:
        """Add what an automation or another session sent. Return False if it is neither's."""
        message = messages.automated_message(words, time)
        if message and self._is_new(words):
            self._entries.append(message)
        return message is not None

    def _settle_pending_prompt(self) -> None:
        """Show a prompt whose event is damaged, was left out, or was not copied to a subagent."""
        pending = self._pending_prompt
        if pending is None:
            return
        if self._worked or self.answered or not self.has_request:
            self._add_prompt(pending.text, pending.time)
        else:  # between a prompt and the first reply, it is Codex that speaks
            self._demote_pending_prompt()

    def _demote_pending_prompt(self) -> None:
        pending = self._pending_prompt
        if pending and not self._add_automated(pending.text, pending.time):
            self._say("context", pending.text, pending.time)
        self._pending_prompt = None

    def _on_prompt_event(self, record: Record) -> None:
        typed = messages.message_text(record.body)
        has_images = self._pending_prompt and self._pending_prompt.images
        if self.reviewing or not (typed or has_images):
            return
        last = self._last_entry
        # Migration can write a prompt twice in a row.
        repeated = isinstance(last, Message) and last.role == "prompt" and last.text == typed
        if not (repeated and record.kind == "item:UserMessage"):
            self._add_prompt(typed, record.time, messages.image_paths(record.body))

    def _on_message(self, record: Record) -> None:
        role = record.body["role"]
        if role == "assistant":
            self._note_work()
            words = "".join(output_parts(record.body["content"]))
            self._answer_copies.append(self._say("answer", words, record.time))
            self.answered = True
        elif role == "user":
            self._on_user_message(record)
        else:
            self._say("context", "\n".join(output_parts(record.body["content"])), record.time)

    def _on_user_message(self, record: Record) -> None:
        parts = messages.user_parts(record.body)
        for injected in parts.injected:
            if not self.tools.add_user_command(injected, record):
                self._say("context", injected, record.time)
            if record.bare and injected.startswith("<environment_context>"):
                cwd = injected.partition("<cwd>")[2].partition("</cwd>")[0]
                self.out.cwd = cwd or self.out.cwd
        if parts.images and not parts.typed and self._worked:
            self.tools.add_image(parts.images[0])
        elif parts.typed and not record.bare and self._just_said(parts.typed):
            return  # the event came first
        elif (parts.typed or parts.images) and not self.reviewing:
            self._demote_pending_prompt()  # only the last message before an event is the person's
            self._pending_prompt = Message("prompt", parts.typed, record.time, parts.images)
            if record.bare:
                self._add_prompt(parts.typed, record.time)

    def _just_said(self, typed: str) -> bool:
        last = self._last_entry
        is_request = isinstance(last, Message) and last.speaker not in ("agent", "injected")
        return is_request and typed == self._last_typed

    def _on_speech(self, record: Record) -> None:
        speaker, words = messages.speech(record.body)
        if not words:
            return
        self.in_voice_call = True
        if speaker == "user":
            self._say("steer", words, record.time)
        else:
            self._say("mail", f"From the voice call: {words}", record.time)

    def _on_mail(self, record: Record) -> None:
        message = messages.agent_mail(record.body, record.time)
        if message.role == "prompt":
            self._add_prompt(message.text, message.time)
        else:
            self._entries.append(message)

    def _on_hook_prompt(self, record: Record) -> None:
        self._say("mail", messages.hook_prompt(record.body), record.time)

    # The model

    def _on_answer_event(self, record: Record) -> None:
        words = messages.message_text(record.body)
        if words == "Compact task completed" and self._compacted:
            return
        sending_call = self.tools.get(record.call_id)
        if sending_call and sending_call in self._entries:
            self._entries.remove(sending_call)
        self._note_work()
        self._say("answer", words, record.time)
        self._has_answer_event = True
        self.answered = True

    def _on_proposal(self, record: Record) -> None:
        self._say("proposal", text(record.body["text"]), record.time)
        self._has_answer_event = True
        self.answered = True

    def _on_reasoning(self, record: Record) -> None:
        for thought in messages.thoughts(record.body):
            if thought and self._is_new(thought):
                self._note_work()
                self._say("reasoning", thought, record.time)

    def _on_request(self, record: Record) -> None:
        self.tools.add_request(record, self.out.cwd)

    def _on_output(self, record: Record) -> None:
        if not record.body.get("call_id") and self._on_unrequested_output(record):
            return
        call = self.tools.add_output(record)
        was_question = call and call.title.startswith("request_user_input")
        if call and was_question and (reply := messages.replies_to_questions(call.output)):
            call.output = ""
            self._say("steer", reply, record.time)

    def _on_unrequested_output(self, record: Record) -> bool:
        """Add a message that a newer app delivered as the output of no call, if this is one."""
        words = "\n".join(output_parts(record.body.get("output")))
        return self._add_automated(words, record.time)

    def _on_output_item(self, record: Record) -> None:
        if not self._on_unrequested_output(record):
            self._on_unknown(record)

    # Codex

    def _on_turn_context(self, record: Record) -> None:
        self.out.cwd = text(record.body.get("cwd")) or self.out.cwd
        self.out.model = text(record.body.get("model")) or self.out.model

    def _on_settings(self, record: Record) -> None:
        settings = mapping(record.body.get("thread_settings"))
        self.out.provider = text(settings.get("model_provider_id")) or self.out.provider

    def _on_rename(self, record: Record) -> None:
        self._renamed = text(record.body.get("thread_id")), text(record.body.get("thread_name"))

    def _on_compaction(self, record: Record) -> None:
        summary = text(record.body.get("message"))
        if summary.startswith("Another language model"):
            summary = summary.partition("\n")[2]
        last = self._answer_copies[-1] if self._answer_copies else None
        if last and last is self._last_entry and last.text in summary:
            self._entries.pop()  # the model wrote the summary as a message
        self._compacted = True
        self._entries.append(Notice("compaction", summary.strip(), record.time))

    def _on_turn_start(self, record: Record) -> None:
        self.reviewer_started = self.reviewing

    def _on_turn_completion(self, record: Record) -> None:
        if record.is_made_up:
            self._pending_prompt = None  # it is the next turn's
        self._close()
        if record.body.get("error"):
            self._on_error(record)
        elif self._status is None:
            self._status = "completed"
            if self.has_request and not (self._worked or self.answered or self._compacted):
                if answer := text(record.body.get("last_agent_message")):
                    self._say("answer", answer, record.time)
                else:  # versions that record no error leave a prompt unanswered
                    self._status = "failed"

    def _on_error(self, record: Record) -> None:
        self._entries.append(Notice("error", messages.error_text(record.body), record.time))
        self._status = "failed"

    def _on_abort(self, record: Record) -> None:
        self._close()
        self._status = "interrupted"
        self._entries.append(Notice("interrupted", "", record.time))

    def _close(self) -> None:
        self._settle_pending_prompt()
        self.closed = True
        self.reviewing = False

    def _on_rollback(self, record: Record) -> None:
        self._rolled_back += integer(record.body["num_turns"]) or 0

    def _on_goal(self, record: Record) -> None:
        goal = record.body["goal"]
        objective = text(goal["objective"])
        if not (self._goal and self._goal.objective == objective):
            self._entries.append(Notice("goal", objective, record.time))
        self._goal = Goal(
            objective,
            text(goal.get("status")),
            token_budget=integer(goal.get("tokenBudget")),
            tokens_used=integer(goal.get("tokensUsed")),
        )

    def _on_review_start(self, record: Record) -> None:
        request = text(record.body.get("user_facing_hint") or record.body.get("prompt"))
        self.reviewing = True
        self._pending_prompt = None
        self._entries.append(Notice("review", request, record.time))

    def _on_review_end(self, record: Record) -> None:
        self.reviewing = False
        self.answered = True
        verdict = messages.review_verdict(record.body)
        self._answer_copies.append(self._say("answer", verdict, record.time))

    def _on_damaged(self, record: Record) -> None:
        if record.body.get("compacted"):
            self._on_compaction(record)
        self._count_damage()

    def _count_damage(self) -> None:
        self.out.skipped += 1
        if self._last_entry != Notice("damaged"):
            self._entries.append(Notice("damaged"))

    def _on_unknown(self, record: Record) -> None:
        if _is_request(record):
            self._on_request(record)
        elif _is_output(record):
            self._on_output(record)
        else:
            described = f"{record.kind}\n{messages.list_fields(record.body)}"
            self._entries.append(Notice("unknown", described, record.time))


def is_known(record: Record) -> bool:
    """Return True if we know a record's kind, or if it has the shape of a call or an output."""
    return record.kind in _HANDLERS or _is_request(record) or _is_output(record)


def _is_request(record: Record) -> bool:
    return record.kind.endswith("_call") and "call_id" in record.body


def _is_output(record: Record) -> bool:
    return record.kind.endswith("_output") and record.kind.startswith("response:")


_ROUTES: list[tuple[Iterable[str], Callable[[RolloutTranslator, Record], object]]] = [
    (records.PROMPTS, RolloutTranslator._on_prompt_event),
    (["response:message"], RolloutTranslator._on_message),
    (["response:agent_message"], RolloutTranslator._on_mail),
    (["item:HookPrompt"], RolloutTranslator._on_hook_prompt),
    (["realtime_item"], RolloutTranslator._on_speech),
    (records.ANSWERS, RolloutTranslator._on_answer_event),
    (["item:Plan"], RolloutTranslator._on_proposal),
    (records.REASONING, RolloutTranslator._on_reasoning),
    (records.REQUESTS, RolloutTranslator._on_request),
    (records.OUTPUTS, RolloutTranslator._on_output),
    (["item:FunctionCallOutput"], RolloutTranslator._on_output_item),
    (RESULTS, lambda self, record: self.tools.add_result(record)),
    (
        ["response:web_search_call", "event:web_search_end", "item:WebSearch"],
        lambda self, record: self.tools.add_web_search(record),
    ),
    (
        ["event:sub_agent_activity", "event:collab_agent_spawn_end", "item:SubAgentActivity"],
        lambda self, record: self.tools.link_subagent(record),
    ),
    (["event:token_count"], lambda self, record: self.usage.add_count(record)),
    (["token_usage_record"], lambda self, record: self.usage.add_request(record)),
    (["turn_context"], RolloutTranslator._on_turn_context),
    (["event:thread_settings_applied"], RolloutTranslator._on_settings),
    (["event:thread_name_updated"], RolloutTranslator._on_rename),
    (["compacted"], RolloutTranslator._on_compaction),
    (records.TURN_STARTS, RolloutTranslator._on_turn_start),
    (records.TURN_COMPLETIONS, RolloutTranslator._on_turn_completion),
    (["event:error"], RolloutTranslator._on_error),
    (["event:turn_aborted"], RolloutTranslator._on_abort),
    (["event:thread_rolled_back"], RolloutTranslator._on_rollback),
    (["event:thread_goal_updated"], RolloutTranslator._on_goal),
    (records.REVIEW_STARTS, RolloutTranslator._on_review_start),
    (["event:exited_review_mode", "item:ExitedReviewMode"], RolloutTranslator._on_review_end),
    (["damaged"], RolloutTranslator._on_damaged),
]
_HANDLERS = {kind: handler for kinds, handler in _ROUTES for kind in kinds}


def replay(stream: BinaryIO, passage: Passage) -> RolloutTranslator:
    """Return a translator that has read a passage's records again."""
    translator = RolloutTranslator(passage, passage.continues)
    for start, end in locator_of(passage).ranges:
        for record in read_records(stream, start, end):
            translator.add(record)
    return translator


def first_prompt(stream: BinaryIO) -> str:
    """Return a headline from the first lines alone, for a file that has not been scanned yet."""
    translator = RolloutTranslator(Passage(0, None, 0), continues=False)
    for record in islice(read_records(stream), _RECORDS_TO_PEEK_AT):
        translator.add(record)
        if translator.has_request:
            break
    return translator.headline(translator.entries())
