"""Records that belong to an earlier passage than the one among whose records they stand.

A command can outlive its turn, and two clients can write overlapping turns into one file.
"""

from collections.abc import Sequence

from codex_browser.model import Passage
from codex_browser.sources.codex.rollout import calls, kinds
from codex_browser.sources.codex.rollout.draft import Draft
from codex_browser.sources.codex.rollout.passages import extent_of
from codex_browser.sources.codex.rollout.records import Record

# How many passages back the owner of a record is looked for.
LATE_RESULT_REACH = 200

# Events that name no turn, and come just before a record of the same turn that does.
_LEADING_EVENTS = {
    "event:agent_message", "event:agent_reasoning", "event:agent_reasoning_raw_content",
    "event:mcp_tool_call_end", "event:web_search_end", "event:image_generation_end",
    "event:view_image_tool_call",
}  # fmt: skip
_MAX_WAITING = 100


class LateRecords:
    """Adds them to the ranges of their owners in `passages`."""

    def __init__(self, passages: list[Passage], start: int) -> None:
        self._passages = passages
        # Offsets of the records past `start` that an earlier scan gave to their owners.
        self._given = {
            at
            for passage in passages[-LATE_RESULT_REACH:]
            for at, _ in extent_of(passage).ranges
            if at >= start
        }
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

    def sift(self, record: Record, draft: Draft) -> Sequence[Record]:
        """Take the next record, and return those that are now known to be the draft's own."""
        if record.start in self._given:
            self._given.remove(record.start)
            self._last_owner = self._unfinished.get(record.turn_id or "")
            draft.pass_over(record)
            return self.release()
        if (
            self._unfinished
            and record.kind in _LEADING_EVENTS
            and len(self._waiting) < _MAX_WAITING
        ):
            self._waiting.append(record)
            return ()
        records = [*self.release(), record]
        self._last_owner = owner = self._owner(record, draft)
        if owner is None:
            return records
        own = records[:-1] if record.kind in kinds.COMMAND_RESULTS else []
        for late in records[len(own) :]:
            self._give(late, owner)
        draft.pass_over(record)
        return own

    def release(self) -> list[Record]:
        """The records that were waiting to learn their turn."""
        waiting, self._waiting = self._waiting, []
        return waiting

    def take_revised(self) -> list[int]:
        revised, self._revised = self._revised, set()
        return sorted(revised)

    def _note_if_unfinished(self, number: int) -> None:
        passage = self._passages[number]
        if passage.turn_id and passage.status == "unfinished":
            self._unfinished[passage.turn_id] = number

    def _give(self, record: Record, number: int) -> None:
        passage = self._passages[number]
        extent = extent_of(passage)
        extent = extent._replace(ranges=[*extent.ranges, [record.start, record.end]])
        if (turn_id := passage.turn_id or "") in self._unfinished:
            if time := record.time:
                passage, extent = passage._replace(ended_at=time), extent._replace(written_at=time)
            if record.kind in kinds.TURN_ENDS:
                del self._unfinished[turn_id]
        self._passages[number] = passage._replace(locator=extent)
        self._revised.add(number)

    def _owner(self, record: Record, draft: Draft) -> int | None:
        if not draft.ranges or draft.builder.reviewing or record.kind in kinds.TURN_STARTS:
            return None
        if record.kind in kinds.COMMAND_RESULTS:
            return self._command_owner(record, draft)
        if record.kind == "event:user_message":  # it names no turn, and follows a copy that does
            return self._last_owner
        return self._unfinished.get(record.turn_id or "")

    def _command_owner(self, record: Record, draft: Draft) -> int | None:
        """The passage that started a command, or else the last one of its turn."""
        turn_id = record.turn_id
        in_this_turn = turn_id == draft.turn_id
        if turn_id is None or (in_this_turn and not draft.builder.continues):
            return None
        identifier, title = calls.call_id(record), calls.command_line(record.body.get("command"))
        if in_this_turn and draft.builder.tools.match(identifier, "command", title):
            return None
        same_turn = [n for n in self._recent() if self._passages[n].turn_id == turn_id]
        for number in same_turn:
            running = extent_of(self._passages[number]).running
            if identifier in running or title[:200] in running:
                return number
        return same_turn[0] if same_turn and not in_this_turn else None

    def _recent(self) -> range:
        """The numbers of the passages within reach, newest first."""
        return range(len(self._passages))[::-1][:LATE_RESULT_REACH]
