"""Cutting a rollout into passages, from its start or from where an earlier scan stopped."""

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from codex_browser.model import Entry, Passage
from codex_browser.sources.codex.rollout import kinds
from codex_browser.sources.codex.rollout.builder import is_known
from codex_browser.sources.codex.rollout.draft import AFTERMATH, Draft
from codex_browser.sources.codex.rollout.header import Header
from codex_browser.sources.codex.rollout.late import LateRecords
from codex_browser.sources.codex.rollout.messages import message_text
from codex_browser.sources.codex.rollout.passages import extent_of, outline, replay
from codex_browser.sources.codex.rollout.prompts import user_parts
from codex_browser.sources.codex.rollout.records import Record, read_records
from codex_browser.sources.records import MALFORMED, PASSAGE_BYTES

Scanned = tuple[Passage, list[Entry]]  # an earlier passage comes again when it changes

# A long turn is cut at the next pause between calls. With none it is cut here, to bound memory.
MAX_PASSAGE_BYTES = 16 * 2**20
MAX_PREAMBLE_RECORDS = 1000

_PREAMBLE = kinds.SILENT | {
    "turn_context", "realtime_item", "event:thread_goal_updated", "event:thread_name_updated",
    "damaged",
}  # fmt: skip
# These never start a turn that has begun already.
_ROUTINE = {*kinds.REQUESTS, *kinds.OUTPUTS, *kinds.ANSWERS, *kinds.REASONING, "event:token_count"}


def scan(stream: BinaryIO, header: Header, passages: list[Passage]) -> Iterator[Scanned]:
    """Extend `passages` in place. The last known one is read again, as it may have grown."""
    start = extent_of(passages.pop()).start if passages else 0
    scanner = _Scanner(header, passages, start)
    for record in read_records(stream, start):
        scanner.take(record)
        if scanner.finished:
            yield from scanner.hand_over(stream, resume_at=record.end)
    scanner.finish()
    yield from scanner.hand_over(stream, resume_at=0)


class _Scanner:
    def __init__(self, header: Header, passages: list[Passage], start: int) -> None:
        self._header, self._passages = header, passages
        self._late = LateRecords(passages, start)
        self._draft = Draft(header, passages[-1] if passages else None)
        # Records that belong to the next turn if one starts now, and otherwise to this one.
        self._preamble: list[Record] = []
        self.finished: list[Scanned] = []

    def take(self, record: Record) -> None:
        if self._late.expected or record.kind in kinds.COMMAND_RESULTS:
            for own in self._late.sift(record, self._draft):
                self._place(own)
        else:
            self._place(record)

    def finish(self) -> None:
        for record in self._late.release():
            self._place(record)
        if prompt := self._prompt_without_event():
            self._start_turn(prompt)
        self._flush_preamble()
        if self._draft.builder.spoken and not self._draft.turn:  # a call that led to no task
            self._draft.start_turn(None)
        if self._draft.ranges:
            self._close()

    def hand_over(self, stream: BinaryIO, resume_at: int) -> list[Scanned]:
        """The passages that are new or have changed."""
        scanned, self.finished = self.finished, []
        for number in self._late.take_revised():
            builder = replay(stream, self._passages[number])
            entries = builder.entries()
            self._passages[number] = outline(self._passages[number], builder, entries)
            scanned.append((self._passages[number], entries))
            stream.seek(resume_at)
        return scanned

    def _place(self, record: Record) -> None:
        draft = self._draft
        # Most records simply carry on the passage, and the questions below are a third of the work.
        if (
            record.kind in _ROUTINE
            and draft.opened is not None
            and record.start - draft.opened < PASSAGE_BYTES
            and not self._preamble
        ):
            draft.add(record)
            return
        try:
            starts_turn, is_preamble = self._starts_turn(record), _is_preamble(record)
        except MALFORMED:
            starts_turn, is_preamble = False, True
        if starts_turn:
            self._start_turn(record)
        elif is_preamble:
            self._hold(record)
            return
        elif prompt := self._prompt_without_event():
            self._start_turn(prompt)
        elif not draft.turn and record.kind not in AFTERMATH:
            self._start_turn(record)
        elif self._is_cut_before(record):
            self._close()
        if self._draft.turn:
            self._draft.open(record)
        self._flush_preamble()
        self._draft.add(record)

    def _starts_turn(self, record: Record) -> bool:
        draft = self._draft
        if record.kind in kinds.REVIEW_STARTS:
            in_turn = draft.opened is not None and draft.turn_id is not None
            return not (in_turn and record.turn_id == draft.turn_id)
        if draft.builder.reviewing:
            # The first start is the reviewer's. A second means that the review was cut off.
            return record.kind in kinds.TURN_STARTS and draft.builder.reviewer_started
        if record.kind in kinds.PROMPTS:
            steering = draft.turn_id is not None and not draft.closed
            return not steering and bool(message_text(record.body))
        if record.bare and record.kind == "response:message" and record.body["role"] == "user":
            return bool(user_parts(record.body).typed)
        return record.kind in kinds.TURN_STARTS

    def _prompt_without_event(self) -> Record | None:
        """Where no record marks the start of a turn, the model's copy of the prompt must do."""
        draft = self._draft
        if not self._preamble or draft.turn_id is not None or draft.builder.reviewing:
            return None
        if draft.awaits_answer and all(record.kind != "damaged" for record in self._preamble):
            return None
        return next(filter(_is_from_person, reversed(self._preamble)), None)

    def _is_cut_before(self, record: Record) -> bool:
        draft = self._draft
        if draft.opened is None or draft.builder.closed:
            return False
        at_pause = record.kind in kinds.REQUESTS and not draft.builder.tools.awaited
        return record.start - draft.start > (PASSAGE_BYTES if at_pause else MAX_PASSAGE_BYTES)

    def _start_turn(self, record: Record) -> None:
        if self._draft.opened is not None:
            self._close()
        is_marker = record.kind in kinds.TURN_STARTS or record.kind in kinds.REVIEW_STARTS
        self._draft.start_turn(record.turn_id if is_marker else None)
        self._draft.open(record)
        self._late.turn_started(self._draft.turn_id)

    def _hold(self, record: Record) -> None:
        self._preamble.append(record)
        size = record.end - self._preamble[0].start
        if size > MAX_PASSAGE_BYTES or len(self._preamble) >= MAX_PREAMBLE_RECORDS:
            self._flush_preamble()

    def _flush_preamble(self) -> None:
        for record in self._preamble:
            self._draft.add_preamble(record)
        self._preamble.clear()

    def _close(self) -> None:
        passage, entries = self._draft.finish()
        self.finished.append((passage, entries))
        self._passages.append(passage)
        self._draft = Draft(self._header, passage)


def _is_preamble(record: Record) -> bool:
    if record.kind == "response:message":
        return bool(record.body["role"] != "assistant")
    return record.kind in _PREAMBLE or not is_known(record)


def _is_from_person(record: Record) -> bool:
    with suppress(*MALFORMED):
        if record.kind == "response:message" and record.body["role"] == "user":
            parts = user_parts(record.body)
            return bool(parts.typed or parts.images)
    return False
