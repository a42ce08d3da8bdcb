"""Cutting a rollout into passages, from its start or from where an earlier scan stopped.

Codex has a scanner of its own because a passage is not always one run of lines. A command can
outlive its turn, and two clients can write overlapping turns into one file.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

from codex_browser.model import Entry, Passage
from codex_browser.sources.codex.rollout import records
from codex_browser.sources.codex.rollout.messages import message_text, user_parts
from codex_browser.sources.codex.rollout.pairing import COMMAND_PREFIX
from codex_browser.sources.codex.rollout.records import HEAD_BYTES, Header, Record, read_records
from codex_browser.sources.codex.rollout.translator import (
    Locator,
    RolloutTranslator,
    is_known,
    locator_of,
    replay,
)
from codex_browser.sources.json_values import MALFORMED, PASSAGE_BYTES, parse_time
from codex_browser.sources.tools import command_line

Scanned = tuple[Passage, list[Entry]]  # an earlier passage comes again when it changes
# A long turn is cut at the next pause between calls. With none it is cut here, to bound memory.
MAX_PASSAGE_BYTES = 16 * 2**20
MAX_PREAMBLE_RECORDS = 1000
# How many passages back the owner of a late record is looked for.
LATE_RESULT_REACH = 200
_MAX_WAITING = 100
# A damaged line may be gigabytes long. Of a longer one than this, only the head is read again.
_MAX_DAMAGED_BYTES = 2**16

# These belong to the next turn if one starts after them, and otherwise to this one.
_PREAMBLE = records.SILENT | {
    "turn_context", "realtime_item", "token_usage_record", "event:thread_settings_applied",
    "event:thread_goal_updated", "event:thread_name_updated", "damaged",
}  # fmt: skip
# The rest of a preamble is also written when a session is merely opened or renamed.
_ACTIVE_PREAMBLE = {
    "realtime_item", "token_usage_record", "event:thread_goal_updated", "response:ghost_snapshot",
}  # fmt: skip
# These can follow the end of a turn, and do not prolong it.
_AFTERMATH = {"event:token_count", "event:thread_rolled_back"}
# These never start a turn that has begun already.
_ROUTINE = {
    *records.REQUESTS, *records.OUTPUTS, *records.ANSWERS, *records.REASONING,
    *records.COMMAND_RESULTS, "event:token_count",
}  # fmt: skip
# Events that name no turn, and come just before a record of the same turn that does.
_LEADING_EVENTS = {
    "event:agent_message", "event:agent_reasoning", "event:agent_reasoning_raw_content",
    "event:mcp_tool_call_end", "event:web_search_end", "event:image_generation_end",
    "event:view_image_tool_call",
}  # fmt: skip


def scan(stream: BinaryIO, header: Header, passages: list[Passage]) -> Iterator[Scanned]:
    """Extend `passages` in place. The last known one is read again, as it may have grown."""
    start = locator_of(passages.pop()).start if passages else 0
    scanner = _Scanner(header, passages, start)
    for record in read_records(stream, start):
        scanner.add(record)
        if scanner.finished:
            yield from scanner.take_changed(stream, resume_at=record.end)
    scanner.finish()
    yield from scanner.take_changed(stream, resume_at=0)


class _Scanner:
    def __init__(self, header: Header, passages: list[Passage], start: int) -> None:
        self._header = header
        self._passages = passages
        self._late = _LateRecords(passages, start)
        self._current = _OpenPassage(header, passages[-1] if passages else None)
        self._preamble: list[Record] = []
        self.finished: list[Scanned] = []

    def add(self, record: Record) -> None:
        if self._late.expected or record.kind in records.COMMAND_RESULTS:
            for own in self._late.sort(record, self._current):
                self._place(own)
        else:
            self._place(record)

    def finish(self) -> None:
        for record in self._late.release():
            self._place(record)
        if prompt := self._prompt_without_event():
            self._start_turn(prompt)
        self._flush_preamble()
        if self._current.translator.in_voice_call and not self._current.turn:
            self._current.start_turn(None)  # the call led to no task
        if self._current.ranges:
            self._close()

    def take_changed(self, stream: BinaryIO, resume_at: int) -> list[Scanned]:
        """Return the passages that are new or have changed since the last call."""
        changed = self.finished
        self.finished = []
        for number in self._late.take_revised():
            place = self._passages[number]
            passage, entries = replay(stream, place).finish(place)
            self._passages[number] = passage
            changed.append((passage, entries))
            stream.seek(resume_at)
        return changed

    def _place(self, record: Record) -> None:
        current = self._current
        # Most records simply carry on the passage, and the questions below are a third of the work.
        if (
            record.kind in _ROUTINE
            and current.opened is not None
            and record.start - current.opened < PASSAGE_BYTES
            and not self._preamble
        ):
            current.add(record)
            return
        try:
            starts_turn = self._starts_turn(record)
            is_preamble = _is_preamble(record)
        except MALFORMED:
            starts_turn = False
            is_preamble = True
        if starts_turn:
            self._start_turn(record)
        elif is_preamble:
            self._hold(record)
            return
        elif prompt := self._prompt_without_event():
            self._start_turn(prompt)
        elif not current.turn and record.kind not in _AFTERMATH:
            self._start_turn(record)
        elif self._is_cut_before(record):
            self._close()
        if self._current.turn:
            self._current.open(record)
        self._flush_preamble()
        self._current.add(record)

    def _starts_turn(self, record: Record) -> bool:
        current = self._current
        if record.kind in records.REVIEW_STARTS:
            in_turn = current.opened is not None and current.turn_id is not None
            return not (in_turn and record.turn_id == current.turn_id)
        if current.translator.reviewing:
            # The first start is the reviewer's. A second means that the review was cut off.
            return record.kind in records.TURN_STARTS and current.translator.reviewer_started
        if record.kind in records.PROMPTS:
            steering = current.turn_id is not None and not current.closed
            return not steering and bool(message_text(record.body))
        if record.bare and record.kind == "response:message" and record.body["role"] == "user":
            return bool(user_parts(record.body).typed)
        return record.kind in records.TURN_STARTS

    def _prompt_without_event(self) -> Record | None:
        """Return the model's copy of a prompt, where no other record marks its turn's start."""
        current = self._current
        if not self._preamble or current.turn_id is not None or current.translator.reviewing:
            return None
        if current.awaits_answer and all(record.kind != "damaged" for record in self._preamble):
            return None
        return next(filter(_is_from_person, reversed(self._preamble)), None)

    def _is_cut_before(self, record: Record) -> bool:
        current = self._current
        if current.opened is None or current.translator.closed:
            return False
        at_pause = record.kind in records.REQUESTS and not current.translator.tools.awaited
        return record.start - current.start > (PASSAGE_BYTES if at_pause else MAX_PASSAGE_BYTES)

    def _start_turn(self, record: Record) -> None:
        if self._current.opened is not None:
            self._close()
        is_marker = record.kind in records.TURN_STARTS or record.kind in records.REVIEW_STARTS
        self._current.start_turn(record.turn_id if is_marker else None)
        self._current.open(record)
        self._late.turn_started(self._current.turn_id)

    def _hold(self, record: Record) -> None:
        self._preamble.append(record)
        size = record.end - self._preamble[0].start
        if size > MAX_PASSAGE_BYTES or len(self._preamble) >= MAX_PREAMBLE_RECORDS:
            self._flush_preamble()

    def _flush_preamble(self) -> None:
        for record in self._preamble:
            self._current.add_preamble(record)
        self._preamble.clear()

    def _close(self) -> None:
        passage, entries = self._current.finish()
        self.finished.append((passage, entries))
        self._passages.append(passage)
        self._current = _OpenPassage(self._header, passage)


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


class _OpenPassage:
    """A passage under construction. It carries on the turn before it, until `start_turn`."""

    def __init__(self, header: Header, previous: Passage | None) -> None:
        if previous is None:
            previous = Passage(-1, Locator((), 0, 0), 0, cwd=header.cwd, provider=header.provider)
        self._header = header
        self._previous = previous
        self.turn = previous.turn
        self.turn_id = previous.turn_id
        self.translator = RolloutTranslator(previous, continues=previous.turn > 0)
        self.ranges: list[list[int]] = []
        self.opened: int | None = None  # offset of its first record that is more than a preamble
        self._end = 0
        self._record_count = 0
        self._started_at: float | None = None
        # Stamps are parsed once, at the end.
        self._turn_stamp: object = None
        self._activity_stamp: object = None

    @property
    def start(self) -> int:
        return self.ranges[0][0]

    @property
    def closed(self) -> bool:
        """Whether its turn has ended."""
        if self.opened is None:
            return self._previous.status != "unfinished"
        return self.translator.closed

    @property
    def awaits_answer(self) -> bool:
        return self.turn > 0 and not (self.closed or self.translator.answered)

    def start_turn(self, turn_id: str | None) -> None:
        self.turn = self._previous.turn + 1
        self.turn_id = turn_id
        self.translator.continues = False

    def open(self, record: Record) -> None:
        if self.opened is None:
            self.opened = record.start
            self._started_at = record.time

    def add(self, record: Record) -> None:
        if record.stamp and not (record.kind == "event:task_complete" and record.is_made_up):
            if not (self.translator.closed or record.kind in _AFTERMATH):
                self._turn_stamp = self._activity_stamp = record.stamp
            elif not (self.translator.closed and record.kind == "event:token_count"):
                self._activity_stamp = record.stamp
        self._include(record, record.end)

    def add_preamble(self, record: Record) -> None:
        if record.stamp and (record.start in (0, self.opened) or record.kind in _ACTIVE_PREAMBLE):
            self._activity_stamp = record.stamp
        too_long = record.kind == "damaged" and record.end - record.start > _MAX_DAMAGED_BYTES
        self._include(record, record.start + HEAD_BYTES if too_long else record.end)

    def pass_over(self, record: Record) -> None:
        """Count as read a record that belongs to another passage."""
        self._end = record.end

    def _include(self, record: Record, end: int) -> None:
        if self.ranges and self.ranges[-1][1] == record.start:
            self.ranges[-1][1] = end
        else:
            self.ranges.append([record.start, end])
        if record.end > self._end:
            self._end = record.end
        self._record_count += 1
        self.translator.add(record)

    def finish(self) -> Scanned:
        totals = locator_of(self._previous).totals
        if totals is None and self._header.base:
            totals = self.translator.usage.totals_before()
        written_at = parse_time(self._activity_stamp)
        place = Passage(
            number=self._previous.number + 1,
            locator=Locator(self.ranges, self._end, self.opened or 0, written_at, totals),
            turn=self.turn,
            continues=self.translator.continues,
            turn_id=self.turn_id,
            copied=self._is_copy(),
            started_at=self._started_at,
            ended_at=parse_time(self._turn_stamp),
        )
        return self.translator.finish(place)

    def _is_copy(self) -> bool:
        """Return True if a fork copied this from its source. No record marks where copies end."""
        header = self._header
        previous = self._previous
        if header.base or not header.forked_from or (previous.turn and not previous.copied):
            return False
        if self.translator.continues:
            return True
        turn_began = _time_in_id(self.turn_id)
        fork_made = _time_in_id(header.id)
        if turn_began and fork_made:
            return turn_began < fork_made
        # Copied lines are stamped in one burst, far faster than a model answers.
        since = previous.ended_at or self._started_at
        ended_at = parse_time(self._turn_stamp)
        if since is None or ended_at is None or not (previous.turn or self.translator.answered):
            return False
        return ended_at - since <= 0.02 + 0.0005 * self._record_count


def _time_in_id(identifier: str | None) -> float | None:
    """Return when a UUIDv7 was made."""
    match = re.match(r"([0-9a-f]{8})-([0-9a-f]{4})-7", identifier or "")
    return int(match[1] + match[2], 16) / 1000 if match else None


class _LateRecords:
    """Finds the records that belong to an earlier passage, and adds them to that one's ranges."""

    def __init__(self, passages: list[Passage], start: int) -> None:
        self._passages = passages
        # The offsets of the records past `start` that an earlier scan gave to their owners.
        self._given: set[int] = set()
        for passage in passages[-LATE_RESULT_REACH:]:
            self._given.update(at for at, _ in locator_of(passage).ranges if at >= start)
        self._unfinished: dict[str, int] = {}  # the last passage of each turn that may go on
        self._waiting: list[Record] = []
        self._last_owner: int | None = None
        self._revised: set[int] = set()
        for number in range(max(0, len(passages) - LATE_RESULT_REACH), len(passages) - 1):
            if passages[number].turn != passages[number + 1].turn:
                self._note_if_unfinished(number)
        # Whether any record may be late, and not only the result of a command.
        self.expected = bool(self._given or self._unfinished)

    def turn_started(self, turn_id: str | None) -> None:
        if self._passages:
            self._note_if_unfinished(len(self._passages) - 1)
        self._unfinished = {
            other: number
            for other, number in self._unfinished.items()
            if other != turn_id and number >= len(self._passages) - LATE_RESULT_REACH
        }
        self.expected = bool(self._given or self._unfinished)

    def sort(self, record: Record, current: _OpenPassage) -> Sequence[Record]:
        """Take the next record, and return those that are known to be the current passage's."""
        if record.start in self._given:
            self._given.remove(record.start)
            self._last_owner = self._unfinished.get(record.turn_id or "")
            current.pass_over(record)
            return self.release()
        if (
            self._unfinished
            and record.kind in _LEADING_EVENTS
            and len(self._waiting) < _MAX_WAITING
        ):
            self._waiting.append(record)
            return ()
        waiting = [*self.release(), record]
        self._last_owner = owner = self._owner(record, current)
        if owner is None:
            return waiting
        current.pass_over(record)
        if record.kind in records.COMMAND_RESULTS:  # it says nothing of the records before it
            self._give(record, owner)
            return waiting[:-1]
        for late in waiting:
            self._give(late, owner)
        return ()

    def release(self) -> list[Record]:
        """Return the records that were waiting to learn their turn."""
        waiting = self._waiting
        self._waiting = []
        return waiting

    def take_revised(self) -> list[int]:
        revised = sorted(self._revised)
        self._revised.clear()
        return revised

    def _note_if_unfinished(self, number: int) -> None:
        passage = self._passages[number]
        if passage.turn_id and passage.status == "unfinished":
            self._unfinished[passage.turn_id] = number

    def _give(self, record: Record, number: int) -> None:
        passage = self._passages[number]
        locator = locator_of(passage)
        locator = locator._replace(ranges=[*locator.ranges, [record.start, record.end]])
        turn_id = passage.turn_id or ""
        if turn_id in self._unfinished:
            if time := record.time:
                passage = passage._replace(ended_at=time)
                locator = locator._replace(written_at=time)
            if record.kind in records.TURN_ENDS:
                del self._unfinished[turn_id]
        self._passages[number] = passage._replace(locator=locator)
        self._revised.add(number)

    def _owner(self, record: Record, current: _OpenPassage) -> int | None:
        """Return the number of the earlier passage that a record belongs to, if there is one."""
        if not current.ranges or current.translator.reviewing or record.kind in records.TURN_STARTS:
            return None
        if record.kind in records.COMMAND_RESULTS:
            return self._command_owner(record, current)
        if record.kind == "event:user_message":  # it names no turn, and follows a copy that does
            return self._last_owner
        return self._unfinished.get(record.turn_id or "")

    def _command_owner(self, record: Record, current: _OpenPassage) -> int | None:
        """Return the passage that started a command, or else the last one of its turn."""
        turn_id = record.turn_id
        in_this_turn = turn_id == current.turn_id
        if turn_id is None or (in_this_turn and not current.translator.continues):
            return None
        command = command_line(record.body.get("command"))
        if in_this_turn and current.translator.tools.match(record.call_id, "command", command):
            return None
        recent: Iterable[Passage] = reversed(self._passages[-LATE_RESULT_REACH:])
        same_turn = [passage for passage in recent if passage.turn_id == turn_id]
        for passage in same_turn:
            running = locator_of(passage).running
            if record.call_id in running or command[:COMMAND_PREFIX] in running:
                return passage.number
        return same_turn[0].number if same_turn and not in_this_turn else None
