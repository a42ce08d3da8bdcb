"""Sorting a file's records into turns and passages, in one pass that can be taken up again.

A prompt starts a turn, and every other record belongs to the turn of its parent. Only one passage
is held in memory; a record for another turn has that turn's last passage read back.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import BinaryIO

from codex_browser.model import Passage, Unit, by_rate
from codex_browser.sources.base import Found
from codex_browser.sources.claude.transcript import files
from codex_browser.sources.claude.transcript.builder import Builder
from codex_browser.sources.claude.transcript.calls import read_spilled
from codex_browser.sources.claude.transcript.notes import Extent, Notes, extent_of
from codex_browser.sources.claude.transcript.prompts import said_in
from codex_browser.sources.claude.transcript.records import (
    Record,
    digest,
    parents_first,
    read_records,
)
from codex_browser.sources.claude.transcript.windows import estimate_window
from codex_browser.sources.outlines import describe
from codex_browser.sources.records import PASSAGE_BYTES, Json, text

_MISSING_PARENTS_KEPT = 20


class LateParentError(Exception):
    """A parent has come whose children an earlier scan placed without it."""


def replay(stream: BinaryIO, unit: Unit, extent: Extent, tasks: Json) -> Builder:
    owner = files.owner_in_path(unit) or files.id_in_name(unit.path)
    spilled = partial(read_spilled, files.project_folder(unit), owner)
    before = tasks if extent.tasks is None else extent.tasks
    builder = Builder(spilled, before, files.is_subagent(unit.path))
    position = stream.tell()
    for start, end in extent.ranges:
        for record in read_records(stream, start, end):
            builder.add(record)
    stream.seek(position)
    return builder


class _Draft:
    """A passage that records are being added to."""

    def __init__(self, stream: BinaryIO, unit: Unit, passage: Passage, tasks: Json) -> None:
        self.passage, self.extent = passage, extent_of(passage)
        self.builder = replay(stream, unit, self.extent, tasks)
        self.tasks_before = tasks if self.extent.tasks is None else self.extent.tasks
        self.ranges = [list(each) for each in self.extent.ranges]
        self.digests = self.extent.digests.split()
        self.size = sum(end - start for start, end in self.ranges)
        self.visited = set(passage.visited)

    def add(self, record: Record) -> None:
        if self.ranges and self.ranges[-1][1] == record.start:
            self.ranges[-1][1] = record.end
        else:
            self.ranges.append([record.start, record.end])
        self.size += record.end - record.start
        self.builder.add(record)
        directory = text(record.body.get("cwd"))  # it follows `cd`
        if directory and directory != self.passage.cwd:
            self.visited.add(directory)

    def should_end_before(self, record: Record) -> bool:
        """Only before a new reply, since by then every call has its result."""
        builder = self.builder
        return (
            self.size + builder.spilled_bytes > PASSAGE_BYTES
            and record.kind == "assistant"
            and bool(builder.usage)
            and text(record.message.get("id")) not in builder.usage
            and not builder.queued
        )


class Scanner:
    def __init__(
        self, stream: BinaryIO, unit: Unit, notes: Notes, passages: Sequence[Passage], found: Found
    ) -> None:
        self.notes, self.passages = notes, list(passages)
        self._stream, self._unit, self._found = stream, unit, found
        self._project, self._is_subagent = files.project_folder(unit), files.is_subagent(unit.path)
        self._awaited = set(notes.missing)
        self._turn_of: dict[str, int] = {}  # by the digest of a record's uuid
        self._last_passage: dict[int, int] = {}  # by turn
        for passage in passages:
            self._turn_of |= dict.fromkeys(extent_of(passage).digests.split(), passage.turn)
            self._last_passage[passage.turn] = passage.number
        self._turns = max(self._last_passage, default=0)
        self._draft: _Draft | None = None

    def steps(self) -> Iterator[Builder]:
        """Reads on to the end of the file. After each record, yields the passage that took it."""
        records = read_records(self._stream, self.notes.end)
        for record in parents_first(records, self._turn_of):
            self.notes.end = max(self.notes.end, record.end)
            if draft := self._place(record):
                draft.add(record)
                yield draft.builder
        self._close()

    def _place(self, record: Record) -> _Draft | None:
        notes = self.notes
        if not record.uuid:
            notes.take_bookkeeping(record)
            return self._last_of(notes.turn)
        if record.uuid in self._awaited:
            raise LateParentError
        key = digest(record.uuid)
        if key in self._turn_of:  # written a second time
            return None
        if record.in_sidechain and not self._is_subagent:
            if not notes.turn:  # a warm-up
                return None
            draft = self._last_of(notes.turn)
        else:
            draft = self._place_in_tree(record)
            notes.turn = draft.passage.turn
            notes.take_link(record, self._project)
        self._turn_of[key] = notes.turn
        draft.digests.append(key)
        return draft

    def _place_in_tree(self, record: Record) -> _Draft:
        turn = self._turn_of_parent(record)
        if record.kind == "user" and (said := said_in(record)).opens_turn:
            if said.kind == "prompt":
                self.notes.entrypoint = text(record.body.get("entrypoint"))
            return self._start_turn(record, turn)
        draft = self._last_of(turn)
        # A turn's passages stay next to each other.
        if draft.should_end_before(record) and draft.passage.number == len(self.passages) - 1:
            self._close()
            first = self.passages[-1]
            extent = Extent(follows=extent_of(first).follows)
            rest = Passage(len(self.passages), extent, turn, continues=True, turn_id=first.turn_id)
            return self._open(rest._replace(started_at=record.time, cwd=first.cwd))
        return draft

    def _turn_of_parent(self, record: Record) -> int:
        """Where that is not in the file, the previous record stands in for it."""
        notes = self.notes
        parent = record.parent or text(record.body.get("logicalParentUuid"))
        if (turn := self._turn_of.get(digest(parent))) is not None:
            return turn
        if record.parent:
            notes.missing = [*notes.missing, parent][-_MISSING_PARENTS_KEPT:]
        is_root = "parentUuid" in record.body and not parent and record.kind != "assistant"
        is_compaction = record.is_compaction or record.body.get("isCompactSummary")
        return 0 if is_root and not is_compaction else notes.turn

    def _start_turn(self, record: Record, follows: int) -> _Draft:
        self._close()
        self._turns = turn = self._turns + 1
        passage = Passage(
            len(self.passages), Extent(follows=follows), turn, turn_id=record.uuid,
            started_at=record.time, cwd=text(record.body.get("cwd")) or None,
        )  # fmt: skip
        return self._open(passage)

    def _last_of(self, turn: int) -> _Draft:
        if self._draft and self._draft.passage.turn == turn:
            return self._draft
        self._close()
        if turn in self._last_passage:
            return self._open(self.passages[self._last_passage[turn]])
        return self._open(Passage(len(self.passages), Extent(), turn))

    def _open(self, passage: Passage) -> _Draft:
        if passage.number == len(self.passages):
            self.passages.append(passage)
        self._last_passage[passage.turn] = passage.number
        self._draft = _Draft(self._stream, self._unit, passage, self.notes.tasks)
        return self._draft

    def _close(self) -> None:
        if draft := self._draft:
            self._draft = None
            passage = self.passages[draft.passage.number] = self._outline(draft)
            if draft.builder.tasks is not draft.tasks_before:
                self.notes.tasks = draft.builder.tasks
            self._found(passage, draft.builder.entries)

    def _outline(self, draft: _Draft) -> Passage:
        builder, follows = draft.builder, draft.extent.follows
        tasks = None if builder.tasks is draft.tasks_before else draft.tasks_before
        digests = " ".join(draft.digests)
        model, peak = builder.model, builder.peak_tokens
        passage = draft.passage._replace(
            locator=Extent(
                draft.ranges, digests, follows, builder.is_aside, builder.last_message, tasks
            ),
            status=builder.status or ("unfinished" if draft.passage.turn else "completed"),
            ended_at=builder.ended_at,
            model=model,
            tokens=builder.tokens,
            peak_tokens=peak,
            window=estimate_window(model, self.notes.model_id, peak) if model else None,
            usage=by_rate(builder.usage.values()),
            skipped=builder.skipped,
            visited=sorted(draft.visited),
        )
        if builder.is_aside and not builder.status:  # it leaves the turn before it as that ended
            before = self.passages[self._last_passage[follows]] if follows else None
            passage = passage._replace(
                status=before.status if before else "completed",
                ended_at=before.ended_at if before else passage.started_at,
                model=before.model if before else None,
            )
        if passage.turn <= self.notes.copied_turns and self.notes.other_id:
            passage = passage._replace(cwd=self.notes.told_cwd or passage.cwd)
        passage = describe(passage, builder.entries)
        if builder.usage and self.notes.version.startswith(("0.", "1.")):
            likeness = digest(next(iter(builder.usage)) + passage.headline)
            passage = passage._replace(locator=passage.locator._replace(likeness=likeness))
        # A quiet commit announces nothing in its output.
        quiet = [sha for sha in builder.commits if sha not in passage.commits]
        return passage._replace(commits=[*passage.commits, *quiet])
