"""Rollout files as units: peeking, reading on from the last scan, and putting turns in order."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from codex_browser.model import Entry, Home, Passage, Unit
from codex_browser.sources.base import Arrangement, Finder, Found, Outline, Reader
from codex_browser.sources.codex import state
from codex_browser.sources.codex.rollout.files import RolloutFile, rollout_key, thread_in_name
from codex_browser.sources.codex.rollout.header import Header, is_rollout, read_header
from codex_browser.sources.codex.rollout.lineage import Rollout, history
from codex_browser.sources.codex.rollout.passages import extent_of, first_prompt, replay
from codex_browser.sources.codex.rollout.scan import scan
from codex_browser.sources.codex.rollout.skimming import may_hold
from codex_browser.sources.codex.rollout.summary import session_of
from codex_browser.sources.jsonl import checksum_of_ends, open_jsonl

_FINGERPRINT_BYTES = 2**16


class Notes(NamedTuple):
    header: Header
    preview: str = ""  # its first prompt, to show until it is read
    fingerprint: int = 0


def notes_of(outline: Outline) -> Notes:
    header, preview, fingerprint = outline.notes
    return Notes(Header._make(header), preview, fingerprint)


class CodexReader(Reader):
    def __init__(self, home: Home) -> None:
        self.home = home

    def peek(self, unit: Unit) -> Outline:
        try:
            with open_jsonl(unit.path) as stream:
                if not is_rollout(stream, unit.path):
                    return _unknown_format(unit)
                notes = Notes(read_header(stream, unit.path), first_prompt(stream))
        except OSError:  # scanning it fails again, and records why
            notes = Notes(Header(thread_in_name(unit.path)))
        return Outline(unit, notes.header.id, notes, needs=_needs(notes.header))

    def scan(self, unit: Unit, earlier: Outline | None, found: Found) -> Outline:
        with open_jsonl(unit.path) as stream:
            if not is_rollout(stream, unit.path):
                return _unknown_format(unit)
            header = read_header(stream, unit.path)
            passages: list[Passage] = []
            # A header differs from before if the file was only just being created then.
            if (
                earlier
                and header == notes_of(earlier).header
                and _carries_on(stream, unit, earlier)
            ):
                passages = list(earlier.passages)
            for passage, entries in scan(stream, header, passages):
                found(passage, entries)
            fingerprint = _fingerprint(stream, unit, passages[-1]) if passages else 0
        notes = Notes(header, fingerprint=fingerprint)
        return Outline(unit, header.id, notes, passages, complete=True, needs=_needs(header))

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        files = sorted(map(_rollout, own), key=lambda f: (f.header.created_at or 0, f.unit.key))
        by_key, current = {file.unit.key: file for file in files}, files[-1]
        if len(files) > 1:  # after a revert, only Codex's database says which one it resumes
            chosen = state.thread_row(self.home, current.header.id).get("rollout_path")
            current = by_key.get(rollout_key(str(chosen)), current)

        def find_base(key: str) -> Rollout | None:
            return by_key.get(key) or next(map(_rollout, find(key)), None)

        past = history(files, current, find_base)
        session = session_of(self.home.path, files, past, all(each.complete for each in own))
        if preview := notes_of(own[0]).preview:
            session = session._replace(title=session.title or preview)
        return Arrangement(session, past.turns)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        with open_jsonl(unit.path) as stream:
            for passage in passages:
                yield replay(stream, passage).entries()

    def skim(self, unit: Unit, passages: Sequence[Passage], words: Sequence[str]) -> list[Passage]:
        with open_jsonl(unit.path) as stream:
            return [passage for passage in passages if may_hold(stream, passage, words)]


def _unknown_format(unit: Unit) -> Outline:
    return Outline(unit, None, problem=f"{unit.path}: not a Codex session, so it is left out")


def _rollout(outline: Outline) -> Rollout:
    return Rollout(outline.unit, notes_of(outline).header, outline.passages)


def _needs(header: Header) -> list[str]:
    return [header.base] if header.base else []


def _carries_on(stream: BinaryIO, unit: Unit, earlier: Outline) -> bool:
    """Whether what was read of a file still stands: it was only moved, or appended to."""
    file, old = RolloutFile.of(unit), RolloutFile.of(earlier.unit)
    if file.inode != old.inode or file.compressed != old.compressed or not earlier.passages:
        return False
    if file.size == old.size:
        return file.path != old.path or file.modified_ns == old.modified_ns
    if file.size < old.size or file.compressed:
        return False
    return _fingerprint(stream, unit, earlier.passages[-1]) == notes_of(earlier).fingerprint


def _fingerprint(stream: BinaryIO, unit: Unit, last: Passage) -> int:
    if RolloutFile.of(unit).compressed:  # it never grows, and going back in it is slow
        return 0
    return checksum_of_ends(stream, extent_of(last).end, _FINGERPRINT_BYTES)
