"""Cutting a rollout into passages, from its start or from where an earlier scan stopped."""

from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from codex_browser.model import Entry, Passage
from codex_browser.rollout import calls
from codex_browser.rollout.builder import (
    PROMPTS,
    REQUESTS,
    REVIEW_STARTS,
    SILENT,
    TURN_STARTS,
    Builder,
    prompt_text,
)
from codex_browser.rollout.header import Header, id_time
from codex_browser.rollout.passages import outline, replay
from codex_browser.rollout.prompts import user_parts
from codex_browser.rollout.records import HEAD_BYTES, MALFORMED, Record, parse_time, read_records

# A long turn is cut at the next pause between calls, so that any part of it reads quickly.
PASSAGE_BYTES = 256 * 1024
# With no such pause it is cut anyway, to bound memory.
MAX_PASSAGE_BYTES = 16 * 2**20
# How many passages back a command that outlived its turn is looked for.
LATE_RESULT_REACH = 200

_PREAMBLE = SILENT | {"turn_context", "event:thread_goal_updated", "damaged"}
_AFTERMATH = {"event:token_count", "event:thread_rolled_back"}
_ROUTINE = {
    *REQUESTS, "response:function_call_output", "response:custom_tool_call_output",
    "response:reasoning", "event:token_count", "event:agent_message", "item:AgentMessage",
    "event:agent_reasoning", "item:Reasoning",
}  # fmt: skip


class Scanned(NamedTuple):
    number: int  # its place in the file's passages; an earlier one comes again when it changes
    passage: Passage
    entries: list[Entry]


def scan(stream: BinaryIO, header: Header, passages: list[Passage]) -> Iterator[Scanned]:
    """Extend `passages` in place. The last known one is read again, as it may have grown."""
    scanner = _Scanner(header, passages)
    for record in read_records(stream, scanner.start):
        scanner.take(record)
        if scanner.finished:
            yield from scanner.hand_over(stream, record.end)
    scanner.finish()
    yield from scanner.hand_over(stream, 0)


class _Scanner:
    def __init__(self, header: Header, passages: list[Passage]) -> None:
        self.header, self.passages = header, passages
        self.start = passages.pop().start if passages else 0
        self.finished: list[Scanned] = []
        self._revised: set[int] = set()
        # Records that belong to the next turn if one starts now, and otherwise to this one.
        self._preamble: list[Record] = []
        self._begin()

    def _begin(self) -> None:
        """Start a passage that carries on from the last, until a record says otherwise."""
        last = self.passages[-1] if self.passages else Passage((), 0, 0, 0, cwd=self.header.cwd)
        self._last = last
        self._place = Passage(
            (), 0, 0, last.turn, continues=last.turn > 0, turn_id=last.turn_id,
            cwd=last.cwd, model=last.model, window=last.window,
        )  # fmt: skip
        self._builder = Builder(last.cwd, continues=last.turn > 0)
        self._ranges: list[list[int]] = []
        self._end = self._records = self._routine_until = 0
        self._started_at: float | None = None
        self._ended: object = None
        self._written: object = None
        self._opened: int | None = None

    def take(self, record: Record) -> None:
        # Most records simply carry on the passage, and the questions below are a third of the work.
        if record.kind in _ROUTINE and record.start < self._routine_until and not self._preamble:
            self._feed(record)
        else:
            self._place_and_feed(record)

    def _place_and_feed(self, record: Record) -> None:
        try:
            opens, is_preamble = self._opens_turn(record), _is_preamble(record)
        except MALFORMED:
            opens, is_preamble = False, True
        size = record.start - self._ranges[0][0] if self._ranges else 0
        if is_preamble and not opens:
            self._preamble.append(record)
            if (
                record.end - self._preamble[0].start > MAX_PASSAGE_BYTES
                or len(self._preamble) > 999
            ):
                self._flush_preamble()
            return
        pause = record.kind in REQUESTS and not self._builder.tools.awaited
        full = size > (PASSAGE_BYTES if pause else MAX_PASSAGE_BYTES) and not self._builder.closed
        if (opens or full) and self._opened is not None:
            self._close()
        if opens or (self._place.turn == 0 and record.kind not in _AFTERMATH):
            self._open_turn(record)
        if self._opened is None and self._place.turn:
            self._opened, self._started_at = record.start, record.time
            self._routine_until = record.start + PASSAGE_BYTES
        self._flush_preamble()
        if record.kind == "event:task_complete" and (record.turn_id or "").startswith("rollout-"):
            record.stamp = None  # migration made it up, with the time at which the next turn began
        if not self._sent_back(record):
            self._feed(record)

    def _opens_turn(self, record: Record) -> bool:
        if record.kind in REVIEW_STARTS:
            in_turn = self._opened is not None and self._place.turn_id is not None
            return not (in_turn and record.turn_id == self._place.turn_id)
        if self._builder.reviewing:
            # The first start is the reviewer's. A second means that the review was cut off.
            return record.kind in TURN_STARTS and self._builder.reviewer_started
        if record.kind in PROMPTS:
            steering = self._place.turn_id is not None and not self._closed()
            return not steering and bool(prompt_text(record))
        if record.bare and record.kind == "response:message" and record.body["role"] == "user":
            return bool(user_parts(record.body).typed)
        return record.kind in TURN_STARTS

    def _closed(self) -> bool:
        if self._opened is None:
            return self._last.status != "unfinished"
        return self._builder.closed

    def _open_turn(self, record: Record) -> None:
        framed = record.kind in (*TURN_STARTS, *REVIEW_STARTS)
        self._place = self._place._replace(
            turn=self._last.turn + 1, continues=False, turn_id=record.turn_id if framed else None
        )
        self._builder.continues = False

    def _flush_preamble(self) -> None:
        for record in self._preamble:
            self._feed(record, preamble=True)
        self._preamble.clear()

    def _feed(self, record: Record, preamble: bool = False) -> None:
        end = self._end = record.end
        if record.kind == "damaged":  # it may be gigabytes long: never read it again
            end = min(end, record.start + HEAD_BYTES) if end - record.start > 2**16 else end
        if self._ranges and self._ranges[-1][1] == record.start:
            self._ranges[-1][1] = end
        else:
            self._ranges.append([record.start, end])
        if record.stamp:
            self._written = record.stamp
            if not (preamble or self._builder.closed or record.kind in _AFTERMATH):
                self._ended = record.stamp
        self._records += 1
        self._builder.feed(record)

    def _sent_back(self, record: Record) -> bool:
        """Give the result of a command that outlived its passage to the passage that ran it."""
        if calls.RESULTS.get(record.kind) != "command" or self._builder.reviewing:
            return False
        other_turn = record.turn_id != self._place.turn_id
        if not (other_turn or self._place.continues) or record.turn_id is None or not self._ranges:
            return False
        identifier, title = calls.call_id(record), calls.command_line(record.body.get("command"))
        if not other_turn and self._builder.tools.match(identifier, "command", title):
            return False
        recent = islice(reversed(range(len(self.passages))), LATE_RESULT_REACH)
        same_turn = [n for n in recent if self.passages[n].turn_id == record.turn_id]
        span = [record.start, record.end]
        owners = [n for n in same_turn if span in self.passages[n].ranges]
        owners += [n for n in same_turn if {identifier, title[:200]} & {*self.passages[n].running}]
        if not (owners := owners or (same_turn if other_turn else [])):
            return False
        owner = self.passages[owners[0]]
        if span not in owner.ranges:
            self.passages[owners[0]] = owner._replace(ranges=[*owner.ranges, span])
            self._revised.add(owners[0])
        self._end = record.end
        return True

    def _close(self) -> None:
        entries = self._builder.entries()
        place = self._place._replace(
            ranges=self._ranges, end=self._end, opened=self._opened or 0, copied=self._is_copy(),
            started_at=self._started_at, ended_at=parse_time(self._ended),
            written_at=parse_time(self._written),
        )  # fmt: skip
        self.passages.append(outline(place, self._builder, entries))
        self.finished.append(Scanned(len(self.passages) - 1, self.passages[-1], entries))
        self._begin()

    def _is_copy(self) -> bool:
        """Whether this came from the source of a fork that copies, which marks no boundary."""
        header, last = self.header, self._last
        if header.base or not header.forked_from or (last.turn and not last.copied):
            return False
        if self._place.continues:
            return True
        turn_began, fork_made = id_time(self._place.turn_id), id_time(header.id)
        if turn_began and fork_made:
            return turn_began < fork_made
        # Copied lines are stamped in one burst, far faster than a model answers.
        since, ended_at = last.ended_at or self._started_at, parse_time(self._ended)
        if since is None or ended_at is None or not (last.turn or self._builder.answered):
            return False
        return ended_at - since <= 0.02 + 0.0005 * self._records

    def finish(self) -> None:
        self._flush_preamble()
        if self._ranges:
            self._close()

    def hand_over(self, stream: BinaryIO, position: int) -> list[Scanned]:
        scanned, self.finished = self.finished, []
        for number in sorted(self._revised):
            builder = replay(stream, self.passages[number])
            entries = builder.entries()
            self.passages[number] = outline(self.passages[number], builder, entries)
            scanned.insert(len(scanned) - 1, Scanned(number, self.passages[number], entries))
            stream.seek(position)
        self._revised.clear()
        return scanned


def _is_preamble(record: Record) -> bool:
    if record.kind == "response:message":
        return bool(record.body["role"] != "assistant")
    return record.kind in _PREAMBLE
