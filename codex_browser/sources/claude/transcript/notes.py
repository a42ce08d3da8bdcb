"""What is noted of a whole file as it is read, and where in it each passage lies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field

from codex_browser.ids import valid_id
from codex_browser.model import Passage, Usage
from codex_browser.sources.claude.transcript.files import is_project_of
from codex_browser.sources.claude.transcript.records import Record
from codex_browser.sources.records import Json, integer, mapping, text


class Extent(NamedTuple):
    """A passage's locator."""

    ranges: Sequence[Sequence[int]] = ()  # of bytes, in reading order
    digests: str = ""  # of its records' uuids, with spaces between
    follows: int = 0  # the turn of this file that its own turn goes on from
    is_aside: bool = False  # a command that the model did not take up, so no turn of its own
    last_message: str = ""
    tasks: Json | None = None  # the task list before it, if it changes that
    # Early releases of 1.0 copy turns under new uuids. This is the same for a turn and its copies.
    likeness: str = ""


def extent_of(passage: Passage) -> Extent:
    return Extent._make(passage.locator)


def _billed(model: str, counts: Json) -> Usage:
    fresh, cached, written, output = (
        integer(counts.get(f"{name}Tokens")) or 0
        for name in ("input", "cacheReadInput", "cacheCreationInput", "output")
    )
    cost = counts.get("costUSD")
    dollars = cost if isinstance(cost, int | float) and cost > 0 else None
    name = model.removesuffix("[1m]")
    return Usage(name, fresh + cached + written, cached, output, written, dollars)


class Notes(Struct):
    """It is stored as JSON, and reading goes on from it."""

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
    summaries: dict[str, str] = field(default_factory=dict)  # titles by leaf, mostly other files'
    root: str = ""  # the uuid of the first record
    version: str = ""  # of the Claude Code that wrote that
    root_parent: str = ""
    leaf: str = ""  # the uuid of the last message
    boundaries: list[str] = field(default_factory=list)  # a later fork starts at one of these
    has_own_id: bool = False  # on any record
    other_id: str | None = None  # on the last record that names another: a source, or a parent
    copied_turns: int = 0  # up to that record
    turn: int = 0  # of the last record
    live_turn: int = 0  # of the last message
    model_id: str = ""  # with the suffix that asks for a long window
    told_cwd: str = ""  # to the model, which a fork into another folder does not rewrite
    tasks: Json = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # the last few parents that were not found
    bill: Sequence[Sequence[Any]] = ()  # a Usage for each model, as of the last exit
    billed_to: int = 0  # the offset of that

    @property
    def continued(self) -> str | None:
        """Version 1.0 resumes a session in a new file, under the old id."""
        return self.other_id if self.root_parent and not self.has_own_id else None

    def take_bookkeeping(self, record: Record) -> None:
        body = record.body
        if record.kind == "custom-title" and body.get("sessionId", self.id) == self.id:
            self.name = text(body.get("customTitle")) or None
        elif record.kind == "ai-title":
            self.generated_title = text(body.get("aiTitle"))
        elif record.kind == "summary" and (leaf := text(body.get("leafUuid"))):
            self.summaries[leaf] = text(body.get("summary"))
        elif record.kind == "cost-state" and body.get("sessionId", self.id) == self.id:
            models = {} if body.get("hasUnknownModelCost") else mapping(body.get("modelUsage"))
            self.bill = [list(_billed(model, mapping(each))) for model, each in models.items()]
            self.billed_to = record.start
        elif record.kind == "queue-operation":
            self.opened_at = self.opened_at or record.time

    def take_link(self, record: Record, project: str) -> None:
        """For a record of the tree, once `turn` is the turn that it belongs to."""
        body = record.body
        if not self.root:
            self.root, self.root_parent = record.uuid, record.parent
            self.version = text(body.get("version"))
            self.opened_at = self.opened_at or record.time
        if record.kind in ("user", "assistant"):
            self.leaf, self.live_turn = record.uuid, self.turn
            self.written_at = max(self.written_at or 0, record.time or 0) or None
        elif record.is_compaction:
            self.boundaries.append(record.uuid)
        elif record.kind == "attachment":
            self._take_attachment(mapping(body.get("attachment")))
        self._take_place(text(body.get("cwd")), text(body.get("gitBranch")), project)
        self._take_ids(body)

    def _take_attachment(self, attachment: Json) -> None:
        if attachment.get("type") == "model":
            self.model_id = text(mapping(attachment.get("identity")).get("modelId"))
        elif attachment.get("type") == "environment":
            self.told_cwd = text(mapping(attachment.get("snapshot")).get("workingDirectory"))

    def _take_place(self, cwd: str, branch: str, project: str) -> None:
        """Later records follow `cd`, and a fork's first ones may be from where its source ran."""
        if not cwd or cwd == self.cwd or (self.cwd and is_project_of(project, self.cwd)):
            return
        if not self.cwd or is_project_of(project, cwd):
            self.cwd, self.branch = cwd, None if branch in ("", "HEAD") else branch

    def _take_ids(self, body: Json) -> None:
        written_in = body.get("sessionId")
        self.has_own_id = self.has_own_id or written_in == self.id
        branched_from = mapping(body.get("forkedFrom")).get("sessionId")
        for other in (branched_from, body.get("requestSessionId"), written_in):
            if other and other != self.id and valid_id(other):
                self.other_id, self.copied_turns = other, max(self.copied_turns, self.turn)
                return
