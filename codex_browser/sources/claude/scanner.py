"""Sorting a transcript's records into turns and passages, in one pass that can be taken up again.

The records form a tree. A prompt starts a turn, and every other record belongs to the turn of its
parent, so a turn's records need not be next to each other as they are in other agents' logs. Only
one passage is held in memory; a record for another turn has that turn's last passage read back.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from msgspec import Struct, field

from codex_browser.base.display import one_line
from codex_browser.base.ids import valid_id
from codex_browser.model import Passage, Unit
from codex_browser.sources.claude.costs import bill_in
from codex_browser.sources.claude.paths import is_project_of, is_subagent, project_folder
from codex_browser.sources.claude.records import (
    TRIGGER_KINDS,
    TYPED_KINDS,
    Kind,
    Record,
    Speech,
    parents_first,
    read_records,
    speech_in,
    tagged,
    uuid_digest,
)
from codex_browser.sources.claude.translator import ClaudeTranslator
from codex_browser.sources.json_values import PASSAGE_BYTES, Json, mapping, text
from codex_browser.sources.passages import digest
from codex_browser.sources.protocol import OnPassage, Outline

_MISSING_PARENTS_KEPT = 20
# After this long without work, whatever arrives starts a turn of its own.
_IDLE_SECONDS = 10 * 60
_STANDARD_WINDOW = 200_000
_LONG_WINDOW = 1_000_000
_GENERATION = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:-(\d{1,2}))?(?!\d)")


class LateParentError(Exception):
    """A parent has come whose children an earlier scan placed without it."""


class Extent(NamedTuple):
    """A passage's locator: where its records are, and how its turn hangs in the tree."""

    ranges: Sequence[Sequence[int]] = ()  # of bytes, in reading order
    digests: str = ""  # of its records' uuids, with spaces between
    follows: int = 0  # the turn of this file that its own turn goes on from
    opened_by: Kind | None = None  # what its first record is, if that starts a turn
    is_aside: bool = False  # the model did not answer it, so it is no turn of its own
    last_message: str = ""  # its uuid
    last_message_at: int = 0  # its offset
    tasks: Json | None = None  # the task list before it, if it changes that
    # Early releases of 1.0 copy turns under new uuids. This is the same for a turn and its copies.
    likeness: str = ""


class Notes(Struct):
    """What is noted of a whole file. It is stored as JSON, and reading goes on from it."""

    id: str
    end: int = 0  # of what was read
    fingerprint: int = 0
    preview: str = ""  # its first prompt, to show until it is read
    opened_at: float | None = None  # the first time in it, which a fork may not have copied
    written_at: float | None = None
    cwd: str | None = None
    branch: str | None = None
    entrypoint: str = ""  # of the last prompt
    name: str | None = None
    generated_title: str = ""
    tag: str = ""
    pull_request: str | None = None
    summaries: dict[str, str] = field(default_factory=dict)  # titles by leaf, mostly other files'
    root: str = ""  # the uuid of the first record
    version: str = ""  # of the Claude Code that wrote that
    root_parent: str = ""
    leaf: str = ""  # the uuid of the last message
    boundaries: list[str] = field(default_factory=list)  # a later fork starts at one of these
    has_own_id: bool = False  # on any record
    other_id: str | None = None  # on the last record that names another: a source, or a parent
    copied_turns: int = 0  # up to that record
    is_forked_agent: bool = False  # a subagent that starts with its parent's context
    turn: int = 0  # of the last record
    live_turn: int = 0  # of the last message
    schedule_fired: bool = False  # since the last message
    is_exiting: bool = False  # a process has written its bill since the last message
    exits: list[list[int]] = field(default_factory=list)  # each one's last turn, and the offset
    model_id: str = ""  # with the suffix that asks for a long window
    told_cwd: str = ""  # to the model, which a fork into another folder does not rewrite
    tasks: Json = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # the last few parents that were not found
    bill: Sequence[Sequence[Any]] = ()  # a Usage for each model, as of the last exit
    billed_to: int = 0  # the offset of that

    @property
    def continued(self) -> str | None:
        """The session that this file continues: 1.0 resumes in a new file, under the old id."""
        return self.other_id if self.root_parent and not self.has_own_id else None

    def note_bookkeeping(self, record: Record) -> None:
        """Note what a record outside the tree says."""
        body = record.body
        is_own = body.get("sessionId", self.id) == self.id
        if record.kind == "custom-title" and is_own:
            self.name = text(body.get("customTitle")) or None
        elif record.kind == "tag" and is_own:
            self.tag = text(body.get("tag"))
        elif record.kind == "pr-link" and is_own:
            self.pull_request = text(body.get("prUrl")) or self.pull_request
        elif record.kind == "ai-title":
            self.generated_title = text(body.get("aiTitle"))
        elif record.kind == "summary" and (leaf := text(body.get("leafUuid"))):
            self.summaries[leaf] = text(body.get("summary"))
        elif record.kind == "cost-state" and is_own:
            self.bill = [list(usage) for usage in bill_in(body)]
            self.billed_to = record.start
            self.is_exiting = True
        elif record.kind == "queue-operation":
            self.opened_at = self.opened_at or record.time
        elif record.kind == "fork-context-ref":
            self.is_forked_agent = True

    def note_tree_record(self, record: Record, project: str) -> None:
        """Note what a record of the tree says, once `turn` is the turn that it belongs to."""
        body = record.body
        if not self.root:
            self.root = record.uuid
            self.root_parent = record.parent
            self.version = text(body.get("version"))
            self.opened_at = self.opened_at or record.time
        if record.is_message:
            self.leaf = record.uuid
            self.live_turn = self.turn
            self.written_at = max(self.written_at or 0, record.time or 0) or None
            self.schedule_fired = False
            self.is_exiting = False
        elif record.is_compaction:
            self.boundaries.append(record.uuid)
        elif record.kind == "attachment":
            self._note_attachment(mapping(body.get("attachment")))
        elif body.get("subtype") == "scheduled_task_fire":
            self.schedule_fired = True
        self._note_place(text(body.get("cwd")), text(body.get("gitBranch")), project)
        self._note_ids(body)

    def _note_attachment(self, attachment: Json) -> None:
        if attachment.get("type") == "model":
            self.model_id = text(mapping(attachment.get("identity")).get("modelId"))
        elif attachment.get("type") == "environment":
            self.told_cwd = text(mapping(attachment.get("snapshot")).get("workingDirectory"))

    def _note_place(self, cwd: str, branch: str, project: str) -> None:
        """Keep the starting folder. Later records follow `cd`, and a fork copies its source's."""
        if not cwd or cwd == self.cwd or (self.cwd and is_project_of(project, self.cwd)):
            return
        if not self.cwd or is_project_of(project, cwd):
            self.cwd = cwd
            self.branch = None if branch in ("", "HEAD") else branch

    def _note_ids(self, body: Json) -> None:
        written_in = body.get("sessionId")
        self.has_own_id = self.has_own_id or written_in == self.id
        branched_from = mapping(body.get("forkedFrom")).get("sessionId")
        for other in (branched_from, body.get("requestSessionId"), written_in):
            if other and other != self.id and valid_id(other):
                self.other_id = other
                self.copied_turns = max(self.copied_turns, self.turn)
                return


def extent_of(passage: Passage) -> Extent:
    return Extent._make(passage.locator)


def notes_of(outline: Outline) -> Notes:
    return Notes(**outline.notes)


def has_content(passage: Passage) -> bool:
    """Return False for a passage of only settings, injected text and commands such as /exit."""
    is_turn = passage.turn and not extent_of(passage).is_aside
    return bool(is_turn or passage.trigger or passage.calls or passage.compactions or passage.usage)


def estimate_window(model: str, asked_for: str, peak_tokens: int) -> int:
    """Return a model's context window, which no reply records.

    `asked_for` is the name that the session was given, whose suffix a reply drops.
    """
    if peak_tokens > _STANDARD_WINDOW or f"{model}[1m]" == asked_for or model.endswith("[1m]"):
        return _LONG_WINDOW
    if match := _GENERATION.search(model):
        version = (int(match[2]), int(match[3] or 0))
        if version >= (5, 0) or (match[1] == "opus" and version >= (4, 7)):
            return _LONG_WINDOW
    return _STANDARD_WINDOW


class Draft:
    """A passage that is read back from its file, and to which more records can be added."""

    def __init__(self, stream: BinaryIO, unit: Unit, passage: Passage, tasks: Json) -> None:
        self.passage = passage
        self.extent = extent = extent_of(passage)
        self.ranges = [list(span) for span in extent.ranges]
        self.digests = extent.digests.split()
        self.size = sum(end - start for start, end in self.ranges)
        self.last_message_at = extent.last_message_at
        self.visited = set(passage.visited)
        self.tasks_before = tasks if extent.tasks is None else extent.tasks
        self.translator = ClaudeTranslator(unit, self.tasks_before, extent.opened_by)
        self.out = self.translator.out
        if self.ranges:
            position = stream.tell()
            for start, end in self.ranges:
                for record in read_records(stream, start, end):
                    self.translator.add(record)
            stream.seek(position)

    def add(self, record: Record, speech: Speech | None) -> None:
        if self.ranges and self.ranges[-1][1] == record.start:
            self.ranges[-1][1] = record.end
        else:
            self.ranges.append([record.start, record.end])
        self.size += record.end - record.start
        if record.is_message:
            self.last_message_at = record.start
        directory = text(record.body.get("cwd"))  # it follows `cd`
        if directory and directory != self.passage.cwd:
            self.visited.add(directory)
        self.translator.add(record, speech)

    def is_full_before(self, record: Record) -> bool:
        """Return True to cut a long turn here: before a new reply, when no call is waiting."""
        if record.kind != "assistant" or max(self.size, self.out.output_size) <= PASSAGE_BYTES:
            return False
        is_new_reply = text(record.message.get("id")) not in self.out.requests
        return is_new_reply and bool(self.out.requests) and not self.translator.queued

    def takes_in(self, record: Record, speech: Speech) -> bool:
        """Return True if a message that nobody typed belongs to this turn, and starts no other.

        It does if the turn is still at work, or has just ended and started the task that reports.
        """
        if (record.time or 0) - (self.out.ended_at or 0) > _IDLE_SECONDS:
            return False
        if speech.kind == "notification":
            call_id = tagged(speech.text, "tool-use-id")
            if call_id and call_id in self.out.calls:
                return True
        return self.translator.status == "unfinished"


class Scanner:
    def __init__(
        self,
        stream: BinaryIO,
        unit: Unit,
        notes: Notes,
        passages: Sequence[Passage],
        on_passage: OnPassage,
    ) -> None:
        self.notes = notes
        self.passages = list(passages)
        self._stream = stream
        self._unit = unit
        self._on_passage = on_passage
        self._project = project_folder(unit)
        self._is_subagent = is_subagent(unit.path)
        self._awaited = set(notes.missing)
        self._turn_of: dict[str, int] = {}  # by the digest of a record's uuid
        self._last_passage: dict[int, int] = {}  # by turn
        for passage in passages:
            self._turn_of |= dict.fromkeys(extent_of(passage).digests.split(), passage.turn)
            self._last_passage[passage.turn] = passage.number
        self._turn_count = max(self._last_passage, default=0)
        self._draft: Draft | None = None

    def steps(self) -> Iterator[Draft]:
        """Read on to the end of the file. After each record, yield the passage that took it."""
        records = read_records(self._stream, self.notes.end)
        for record in parents_first(records, self._turn_of):
            self.notes.end = max(self.notes.end, record.end)
            speech = speech_in(record.blocks, record.body) if record.kind == "user" else None
            if draft := self._place(record, speech):
                draft.add(record, speech)
                yield draft
        self._close()

    def _place(self, record: Record, speech: Speech | None) -> Draft | None:
        """Return the passage to which a record belongs, or None if it is left out."""
        notes = self.notes
        if not record.uuid and not record.is_message:
            notes.note_bookkeeping(record)
            self._note_exit(record)
            return self._last_of(notes.turn)
        if record.uuid in self._awaited:
            raise LateParentError
        key = uuid_digest(record.uuid)
        if key in self._turn_of:  # written a second time
            return None
        if record.in_sidechain and not self._is_subagent:
            if not notes.turn:  # a warm-up
                return None
            draft = self._last_of(notes.turn)
        else:
            draft = self._place_in_tree(record, speech)
            notes.turn = draft.passage.turn
            notes.note_tree_record(record, self._project)
        if key:
            self._turn_of[key] = notes.turn
            draft.digests.append(key)
        return draft

    def _note_exit(self, record: Record) -> None:
        """Note the turn at which a process was as it exited. At other times that can be stale."""
        if record.kind == "last-prompt" and self.notes.is_exiting:
            leaf = uuid_digest(text(record.body.get("leafUuid")))
            if turn := self._turn_of.get(leaf):
                self.notes.exits.append([turn, record.start])

    def _place_in_tree(self, record: Record, speech: Speech | None) -> Draft:
        turn = self._turn_of_parent(record)
        if speech and (opened_by := self._turn_opened_by(record, speech, turn)):
            return self._start_turn(record, turn, opened_by)
        draft = self._last_of(turn)
        # A turn's passages stay next to each other.
        if draft.is_full_before(record) and draft.passage.number == len(self.passages) - 1:
            return self._continue_turn(record)
        return draft

    def _turn_of_parent(self, record: Record) -> int:
        """Return the turn of a record's parent, or else that of the record before it."""
        notes = self.notes
        if not record.uuid:  # as in transcripts that were converted or written by hand
            return notes.turn
        parent = record.parent or text(record.body.get("logicalParentUuid"))
        if (turn := self._turn_of.get(uuid_digest(parent))) is not None:
            return turn
        if record.parent:
            notes.missing = [*notes.missing, parent][-_MISSING_PARENTS_KEPT:]
        is_root = "parentUuid" in record.body and not parent and record.kind != "assistant"
        is_compaction = record.is_compaction or record.body.get("isCompactSummary")
        return 0 if is_root and not is_compaction else notes.turn

    def _turn_opened_by(self, record: Record, speech: Speech, parent_turn: int) -> Kind | None:
        """Return what kind of turn a `user` record starts, or None if it starts none."""
        kind = speech.kind
        if kind in TYPED_KINDS:
            return kind
        if self.notes.schedule_fired and kind == "injected" and record.body.get("isMeta"):
            kind = "scheduled"  # in releases that do not mark the run itself
        if kind not in TRIGGER_KINDS:
            return None
        if kind == "mail" and self._is_subagent and not self._turn_count:
            return "prompt"  # its task
        if parent_turn and self._last_of(parent_turn).takes_in(record, speech):
            return None
        return kind

    def _start_turn(self, record: Record, follows: int, opened_by: Kind) -> Draft:
        self._close()
        self._turn_count += 1
        if opened_by == "prompt" or (opened_by in TRIGGER_KINDS and not self.notes.entrypoint):
            self.notes.entrypoint = text(record.body.get("entrypoint"))
        passage = Passage(
            number=len(self.passages),
            locator=Extent(follows=follows, opened_by=opened_by),
            turn=self._turn_count,
            turn_id=record.uuid or None,
            started_at=record.time,
            cwd=text(record.body.get("cwd")) or None,
        )
        return self._open(passage)

    def _continue_turn(self, record: Record) -> Draft:
        self._close()
        before = self.passages[-1]
        passage = Passage(
            number=len(self.passages),
            locator=Extent(follows=extent_of(before).follows),
            turn=before.turn,
            continues=True,
            turn_id=before.turn_id,
            started_at=record.time,
            cwd=before.cwd,
        )
        return self._open(passage)

    def _last_of(self, turn: int) -> Draft:
        if self._draft and self._draft.passage.turn == turn:
            return self._draft
        self._close()
        if turn in self._last_passage:
            return self._open(self.passages[self._last_passage[turn]])
        return self._open(Passage(len(self.passages), Extent(), turn))

    def _open(self, passage: Passage) -> Draft:
        if passage.number == len(self.passages):
            self.passages.append(passage)
        self._last_passage[passage.turn] = passage.number
        self._draft = Draft(self._stream, self._unit, passage, self.notes.tasks)
        return self._draft

    def _close(self) -> None:
        draft = self._draft
        if draft is None:
            return
        self._draft = None
        passage = self._finish(draft)
        self.passages[passage.number] = passage
        if draft.translator.tasks is not draft.tasks_before:
            self.notes.tasks = draft.translator.tasks
        self._on_passage(passage, draft.out.entries)

    def _finish(self, draft: Draft) -> Passage:
        notes = self.notes
        translator = draft.translator
        out = draft.out
        place = draft.passage
        out.turn_id = place.turn_id
        out.started_at = place.started_at
        out.cwd = place.cwd
        if notes.other_id and notes.told_cwd and place.turn <= notes.copied_turns:
            out.cwd = notes.told_cwd
        if out.model:
            out.window = estimate_window(out.model, notes.model_id, out.peak_tokens)
        if translator.status:
            out.status = translator.status
        elif translator.is_aside and draft.extent.follows:  # the turn before stays as it ended
            before = self.passages[self._last_passage[draft.extent.follows]]
            out.status = before.status
            out.ended_at = before.ended_at
            out.model = before.model
        elif translator.is_aside or not place.turn:
            out.status = "completed"
            out.ended_at = place.started_at
        passage = out.finish(place)
        # A quiet commit announces nothing in its output.
        quiet = [sha for sha in translator.commits if sha not in passage.commits]
        return passage._replace(
            locator=self._extent(draft, passage),
            headline=one_line(translator.headline) or passage.headline,
            commits=[*passage.commits, *quiet],
            visited=sorted(draft.visited),
        )

    def _extent(self, draft: Draft, passage: Passage) -> Extent:
        translator = draft.translator
        likeness = ""
        if passage.requests and self.notes.version.startswith(("0.", "1.")):
            likeness = digest(passage.requests[0].request + passage.headline)
        return draft.extent._replace(
            ranges=draft.ranges,
            digests=" ".join(draft.digests),
            is_aside=translator.is_aside,
            last_message=translator.last_message,
            last_message_at=draft.last_message_at,
            tasks=None if translator.tasks is draft.tasks_before else draft.tasks_before,
            likeness=likeness,
        )
