"""A transcript as a unit: peeking at it, and reading on from where the last scan stopped."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import BinaryIO

from msgspec.structs import asdict

from codex_browser.model import Entry, Passage, Unit
from codex_browser.sources import titles
from codex_browser.sources.base import Found, Outline
from codex_browser.sources.claude.transcript import files
from codex_browser.sources.claude.transcript.notes import Notes, extent_of
from codex_browser.sources.claude.transcript.scan import LateParentError, Scanner
from codex_browser.sources.jsonl import checksum_of_ends, open_jsonl

_FINGERPRINT_BYTES, _PEEK_BYTES = 2**12, 2**18
_WARM_UP = "Warmup"


def notes_of(outline: Outline) -> Notes:
    return Notes(**outline.notes)


def peek(unit: Unit) -> Outline:
    notes = Notes(files.id_in_name(unit.path))
    # Scanning it fails again, and records why.
    with suppress(OSError), open_jsonl(unit.path) as stream:
        scanner = Scanner(stream, unit, notes, (), lambda passage, entries: None)
        for builder in scanner.steps():
            notes.preview = titles.headline(builder.entries)
            if notes.preview or notes.end > _PEEK_BYTES:
                break
        else:
            return Outline(unit, _session(unit, notes, scanner.passages), asdict(notes))
    session = None if _is_warm_up(unit, notes.preview) else _id_of(unit, notes)
    return Outline(unit, session, asdict(notes))


def read_on(unit: Unit, earlier: Outline | None, found: Found) -> Outline:
    with open_jsonl(unit.path) as stream:
        if earlier and _carries_on(stream, unit, earlier):
            with suppress(LateParentError):
                return _scan(stream, unit, deepcopy(notes_of(earlier)), earlier.passages, found)
        return _scan(stream, unit, Notes(files.id_in_name(unit.path)), (), found)


def _scan(
    stream: BinaryIO, unit: Unit, notes: Notes, known: Sequence[Passage], found: Found
) -> Outline:
    def found_unless_warm_up(passage: Passage, entries: Sequence[Entry]) -> None:
        found(passage, () if _is_warm_up(unit, passage.headline) else entries)

    scanner = Scanner(stream, unit, notes, known, found_unless_warm_up)
    for _ in scanner.steps():
        pass
    notes.fingerprint = checksum_of_ends(stream, notes.end, _FINGERPRINT_BYTES)
    needs, offers = ([], []) if files.is_subagent(unit.path) else _links(notes, scanner.passages)
    session = _session(unit, notes, scanner.passages)
    return Outline(unit, session, asdict(notes), scanner.passages, True, needs, offers)


def start_name(uuid: str) -> str:
    """Offered by each file from which a fork could start with this record."""
    return f"start:{uuid}"


def title_name(leaf: str) -> str:
    """Offered by a file with a title for the conversation that ends with this record."""
    return f"title:{leaf}"


def roots_of(notes: Notes, passages: Sequence[Passage]) -> list[str]:
    """What a file's start shares with its relatives. A fork that names its source needs none."""
    likeness = next((extent_of(passage).likeness for passage in passages if passage.turn), "")
    return [] if notes.other_id else [each for each in (notes.root, likeness) if each]


def _links(notes: Notes, passages: Sequence[Passage]) -> tuple[list[str], list[str]]:
    roots = roots_of(notes, passages)
    needs = [start_name(root) for root in roots]
    if notes.leaf and not notes.generated_title:
        needs.append(title_name(notes.leaf))
    starts = [start_name(uuid) for uuid in (*roots, *notes.boundaries)]
    return needs, [*starts, *map(title_name, notes.summaries)]


def has_content(passage: Passage) -> bool:
    """As opposed to settings, injected text and commands such as /exit."""
    is_turn = passage.turn and not extent_of(passage).is_aside
    return bool(is_turn or passage.calls or passage.compactions or passage.usage)


def _session(unit: Unit, notes: Notes, passages: Sequence[Passage]) -> str | None:
    if _is_warm_up(unit, next((p.headline for p in passages if p.turn), "")):
        return None
    shows = notes.name or any(has_content(passage) or passage.skipped for passage in passages)
    return _id_of(unit, notes) if shows or _id_of(unit, notes) != notes.id else None


def _id_of(unit: Unit, notes: Notes) -> str:
    return notes.id if files.is_subagent(unit.path) else notes.continued or notes.id


def _is_warm_up(unit: Unit, first_prompt: str) -> bool:
    return first_prompt == _WARM_UP and files.is_subagent(unit.path)


def _carries_on(stream: BinaryIO, unit: Unit, earlier: Outline) -> bool:
    """Whether what was read of a file still stands: it was only appended to."""
    if files.inode_of(unit) != files.inode_of(earlier.unit) or unit.size <= earlier.unit.size:
        return False
    notes = notes_of(earlier)
    return checksum_of_ends(stream, notes.end, _FINGERPRINT_BYTES) == notes.fingerprint
