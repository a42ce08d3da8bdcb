"""A passage under construction: its records, its place in a turn and its times."""

from codex_browser.model import Entry, Passage
from codex_browser.sources.codex.rollout.builder import Builder
from codex_browser.sources.codex.rollout.header import Header, id_time
from codex_browser.sources.codex.rollout.passages import Extent, extent_of, outline
from codex_browser.sources.codex.rollout.records import HEAD_BYTES, Record
from codex_browser.sources.records import parse_time

# These can follow the end of a turn, and do not prolong it.
AFTERMATH = {"event:token_count", "event:thread_rolled_back"}
# The rest of a preamble is also written when a session is merely opened or renamed.
_ACTIVE_PREAMBLE = {
    "realtime_item", "token_usage_record", "event:thread_goal_updated", "response:ghost_snapshot",
}  # fmt: skip
# A damaged line may be gigabytes long. Of a longer one than this, only the head is read again.
_MAX_DAMAGED_BYTES = 2**16


class Draft:
    """It carries on the turn of the passage before it, until `start_turn` says otherwise."""

    def __init__(self, header: Header, previous: Passage | None) -> None:
        self._header = header
        self._previous = previous = previous or Passage(-1, Extent((), 0, 0), 0, cwd=header.cwd)
        self.turn, self.turn_id = previous.turn, previous.turn_id
        self.builder = Builder(previous.cwd, continues=previous.turn > 0)
        self.ranges: list[list[int]] = []
        self.opened: int | None = None  # offset of its first record that is more than a preamble
        self._end = self._record_count = 0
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
        return self.builder.closed

    @property
    def awaits_answer(self) -> bool:
        return self.turn > 0 and not (self.closed or self.builder.answered)

    def start_turn(self, turn_id: str | None) -> None:
        self.turn, self.turn_id = self._previous.turn + 1, turn_id
        self.builder.continues = False

    def open(self, record: Record) -> None:
        if self.opened is None:
            self.opened, self._started_at = record.start, record.time

    def add(self, record: Record) -> None:
        if record.stamp and not (record.kind == "event:task_complete" and record.is_made_up):
            if not (self.builder.closed or record.kind in AFTERMATH):
                self._turn_stamp = self._activity_stamp = record.stamp
            elif not (self.builder.closed and record.kind == "event:token_count"):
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
        self.builder.feed(record)

    def finish(self) -> tuple[Passage, list[Entry]]:
        entries = self.builder.entries()
        totals = extent_of(self._previous).totals
        if totals is None and self._header.base:
            totals = self.builder.tokens.totals_before()
        written_at = parse_time(self._activity_stamp)
        passage = Passage(
            number=self._previous.number + 1,
            locator=Extent(self.ranges, self._end, self.opened or 0, written_at, totals),
            turn=self.turn,
            continues=self.builder.continues,
            turn_id=self.turn_id,
            copied=self._is_copy(),
            started_at=self._started_at,
            ended_at=parse_time(self._turn_stamp),
            model=self._previous.model,
            window=self._previous.window,
        )
        return outline(passage, self.builder, entries), entries

    def _is_copy(self) -> bool:
        """Whether this came from the source of a fork that copies, which marks no boundary."""
        header, previous = self._header, self._previous
        if header.base or not header.forked_from or (previous.turn and not previous.copied):
            return False
        if self.builder.continues:
            return True
        turn_began, fork_made = id_time(self.turn_id), id_time(header.id)
        if turn_began and fork_made:
            return turn_began < fork_made
        # Copied lines are stamped in one burst, far faster than a model answers.
        since, ended_at = previous.ended_at or self._started_at, parse_time(self._turn_stamp)
        if since is None or ended_at is None or not (previous.turn or self.builder.answered):
            return False
        return ended_at - since <= 0.02 + 0.0005 * self._record_count
