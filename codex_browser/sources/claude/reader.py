"""Reading Claude Code's transcripts: outlining each file, and making one session of its files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import asdict, replace

from codex_browser.base.display import one_line
from codex_browser.model import Entry, Passage, Session, Turn, Unit, Usage, count_once
from codex_browser.model.tags import agents_tag
from codex_browser.sources import titles
from codex_browser.sources.claude.branches import (
    Origin,
    origin_of,
    roots_of,
    start_name,
    turns_of,
    without_parents_work,
)
from codex_browser.sources.claude.costs import share_out
from codex_browser.sources.claude.paths import id_in_name, is_subagent, owner_in_path
from codex_browser.sources.claude.records import read_records, speech_in
from codex_browser.sources.claude.scanner import (
    Draft,
    LateParentError,
    Notes,
    Scanner,
    extent_of,
    has_content,
    notes_of,
)
from codex_browser.sources.claude.translator import ClaudeTranslator
from codex_browser.sources.jsonl import checksum_of_ends, open_jsonl, stretches
from codex_browser.sources.outlines import last_reading
from codex_browser.sources.protocol import Arrangement, Finder, OnPassage, Outline, Reader

_FINGERPRINT_BYTES = 2**12
_PEEK_BYTES = 2**18
_WARM_UP = "Warmup"
_SOURCES = {"sdk-cli": "exec", "claude-vscode": "vscode"}


class ClaudeReader(Reader):
    def peek(self, unit: Unit) -> Outline:
        notes = Notes(id_in_name(unit.path))
        # Scanning it fails again, and records why.
        with suppress(OSError), open_jsonl(unit.path) as stream:
            scanner = Scanner(stream, unit, notes, (), lambda passage, entries: None)
            for draft in scanner.steps():
                notes.preview = one_line(draft.translator.headline)
                notes.preview = notes.preview or titles.headline(draft.out.entries)
                if notes.preview or notes.end > _PEEK_BYTES:
                    break
            else:
                return Outline(unit, _session_in(unit, notes, scanner.passages), asdict(notes))
        session = None if _is_warm_up(unit, notes.preview) else _id_of(unit, notes)
        return Outline(unit, session, asdict(notes))

    def scan(self, unit: Unit, earlier: Outline | None, on_passage: OnPassage) -> Outline:
        with open_jsonl(unit.path) as stream:
            if earlier and _only_grew(stream, unit, earlier):
                with suppress(LateParentError):
                    return _scan(
                        stream, unit, deepcopy(notes_of(earlier)), earlier.passages, on_passage
                    )
            outline = _scan(stream, unit, Notes(id_in_name(unit.path)), (), on_passage)
        return replace(outline, started_over=bool(earlier))

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        with open_jsonl(unit.path) as stream:
            for passage in passages:
                yield Draft(stream, unit, passage, {}).out.entries

    def prose(self, unit: Unit, first: int = 0) -> Iterator[list[Entry]]:
        for lines in stretches(unit.path, first, _may_hold_prose):
            translators = [ClaudeTranslator(unit, {}, None)]
            for record in read_records(lines):
                speech = speech_in(record.blocks, record.body) if record.kind == "user" else None
                if speech and speech.kind in ("prompt", "command"):
                    translators.append(ClaudeTranslator(unit, {}, speech.kind))
                translators[-1].add(record, speech)
            yield [entry for translator in translators for entry in translator.out.entries]

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        files, problem = _without_copies(own)
        first = files[0]
        notes = notes_of(first)
        latest = notes_of(files[-1])
        subagent = is_subagent(first.unit.path)
        origin = Origin() if subagent else origin_of(first, find)
        turns = _counted(turns_of(files, origin), files, origin, find)
        reading = last_reading(turns)
        modified = max(file.unit.modified for file in files)
        created = notes.opened_at or modified
        if origin.source or any(turn.inherited for turn in turns):
            # Copied records keep their times, so it is as old as its first turn of its own.
            own_starts = (turn.started_at for turn in turns if not turn.inherited)
            created = next(own_starts, None) or modified
        # Not the file's time if it can be helped: opening, copying and restoring all change that.
        updated = modified
        if latest.written_at and all(file.complete for file in files):
            updated = max(latest.written_at, created)
        copies = [outline for outline in own if outline not in files]
        session = Session(
            id=first.session or notes.id,
            title=one_line(_generated_title(latest, turns, find)) or notes.preview,
            name=latest.name or notes.name,
            tags=agents_tag(latest.tag),
            pull_request=latest.pull_request or notes.pull_request,
            created_at=created,
            updated_at=updated,
            files=[outline.unit.path for outline in (*files, *copies)],
            bytes=sum(outline.unit.size for outline in own),
            cwd=notes.cwd,
            branch=notes.branch,
            model=reading.model if reading else None,
            source="subagent" if subagent else _started_from(latest, turns),
            forked_from=origin.source,
            fork_inferred=origin.inferred,
            parent=_parent_of(first.unit, notes) if subagent else None,
            context_tokens=reading.tokens if reading else None,
            context_window=reading.window if reading else None,
            window_estimated=True,
            problem=problem,
        )
        return Arrangement(session, turns)


# One file


def _may_hold_prose(line: bytes) -> bool:
    if b'"tool_use_id"' in line:  # a tool's result
        return False
    return b'"text"' in line or b'"user"' in line or b'"queue' in line


def _only_grew(stream: BinaryIO, unit: Unit, earlier: Outline) -> bool:
    """Return True if a file was only appended to, so that what was read of it still stands."""
    same_inode = unit.version.partition(" ")[0] == earlier.unit.version.partition(" ")[0]
    if not same_inode or unit.size <= earlier.unit.size:
        return False
    notes = notes_of(earlier)
    return checksum_of_ends(stream, notes.end, _FINGERPRINT_BYTES) == notes.fingerprint


def _scan(
    stream: BinaryIO, unit: Unit, notes: Notes, known: Sequence[Passage], on_passage: OnPassage
) -> Outline:
    def found_unless_warm_up(passage: Passage, entries: Sequence[Entry]) -> None:
        on_passage(passage, () if _is_warm_up(unit, passage.headline) else entries)

    scanner = Scanner(stream, unit, notes, known, found_unless_warm_up)
    for _ in scanner.steps():
        pass
    passages = scanner.passages
    notes.fingerprint = checksum_of_ends(stream, notes.end, _FINGERPRINT_BYTES)
    needs, offers = _links(unit, notes, passages)
    session = _session_in(unit, notes, passages)
    return Outline(unit, session, asdict(notes), passages, True, needs, offers)


def _links(unit: Unit, notes: Notes, passages: Sequence[Passage]) -> tuple[list[str], list[str]]:
    """Return the names that a file needs, and those that it offers."""
    if is_subagent(unit.path):
        parent = _parent_of(unit, notes)
        if parent and _may_hold_copies(notes, passages):
            return [_replies_name(parent)], []
        return [], []
    roots = roots_of(notes, passages)
    needs = [start_name(root) for root in roots]
    if notes.leaf and not notes.generated_title:
        needs.append(_title_name(notes.leaf))
    starts = [start_name(uuid) for uuid in (*roots, *notes.boundaries)]
    return needs, [*starts, *map(_title_name, notes.summaries), _replies_name(notes.id)]


def _may_hold_copies(notes: Notes, passages: Sequence[Passage]) -> bool:
    """Return True for a subagent that may begin with its parent's conversation.

    Claude Code's own have a label in their id, as in `aside_question-` (/btw) and `acompact-`.
    """
    replies_before_task = any(passage.usage for passage in passages if not passage.turn)
    return notes.is_forked_agent or "-" in notes.id or replies_before_task


def _title_name(leaf: str) -> str:
    """Return the name that a file offers if it has a title for the chat that ends at a record."""
    return f"title:{leaf}"


def _replies_name(session_id: str) -> str:
    """Return the name under which a session's file offers its replies to its subagents."""
    return f"replies:{session_id}"


def _session_in(unit: Unit, notes: Notes, passages: Sequence[Passage]) -> str | None:
    """Return the id of the session that a file is part of, or None if it has nothing to show."""
    first_prompt = next((passage.headline for passage in passages if passage.turn), "")
    if _is_warm_up(unit, first_prompt):
        return None
    session_id = _id_of(unit, notes)
    shows = notes.name or any(has_content(passage) or passage.skipped for passage in passages)
    return session_id if shows or session_id != notes.id else None


def _id_of(unit: Unit, notes: Notes) -> str:
    return notes.id if is_subagent(unit.path) else notes.continued or notes.id


def _parent_of(subagent: Unit, notes: Notes) -> str | None:
    return owner_in_path(subagent) or notes.other_id


def _is_warm_up(unit: Unit, first_prompt: str) -> bool:
    return first_prompt == _WARM_UP and is_subagent(unit.path)


# One session


def _without_copies(own: Sequence[Outline]) -> tuple[list[Outline], str | None]:
    """Return a session's files in order, and a problem if a copy that is left out differs.

    Of several files with one id, such as a project that moved has, the fullest is shown.
    """
    fullest: dict[str, Outline] = {}
    problem = None
    for outline in sorted(own, key=_fullest_first):
        shown = fullest.setdefault(notes_of(outline).id, outline)
        if shown is not outline and shown.complete and not _digests(outline) <= _digests(shown):
            problem = (
                f"The copy {outline.unit.path} differs from {shown.unit.path}, and is not shown."
            )
    return sorted(fullest.values(), key=_oldest_first), problem


def _fullest_first(outline: Outline) -> tuple[int, int, str]:
    return -outline.unit.size, len(os.path.basename(outline.unit.path)), outline.unit.key


def _oldest_first(outline: Outline) -> tuple[bool, float]:
    notes = notes_of(outline)
    return notes.id != outline.session, notes.opened_at or 0


def _digests(outline: Outline) -> set[str]:
    digests = set()
    for passage in outline.passages:
        digests.update(extent_of(passage).digests.split())
    return digests


def _counted(
    turns: Sequence[Turn], files: Sequence[Outline], origin: Origin, find: Finder
) -> Sequence[Turn]:
    """Return the turns with each request counted once, at Claude Code's own cost if it has one."""
    file = files[-1]
    if is_subagent(file.unit.path) and file.needs:
        parent: list[Passage] = []
        for outline in find(file.needs[0]):
            parent += outline.passages
        return without_parents_work(turns, parent)
    turns = count_once(turns)
    notes = notes_of(file)
    if not notes.bill:
        return turns

    def is_billed(turn: Turn, passage: Passage) -> bool:
        is_own = turn.unit == file.unit and not turn.inherited
        return is_own and any(start < notes.billed_to for start, _ in extent_of(passage).ranges)

    subagents = Path(file.unit.path).with_suffix("").glob("subagents/**/agent-*.jsonl")
    is_alone = not origin.source and not any(subagents)
    return share_out([Usage(*row) for row in notes.bill], turns, is_billed, is_alone)


def _generated_title(notes: Notes, turns: Sequence[Turn], find: Finder) -> str:
    if not turns or turns[0].inherited:  # a fork copies its source's title
        return ""
    if notes.generated_title:
        return notes.generated_title
    holders = find(_title_name(notes.leaf))
    return notes_of(holders[0]).summaries.get(notes.leaf, "") if holders else ""


def _started_from(notes: Notes, turns: Sequence[Turn]) -> str | None:
    # A fork for a rewind is made without a terminal, but for someone at one.
    if not notes.entrypoint or all(turn.inherited for turn in turns):
        return None
    return _SOURCES.get(notes.entrypoint, notes.entrypoint)
