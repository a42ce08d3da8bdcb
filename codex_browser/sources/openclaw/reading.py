"""Transcripts as units: peeking, reading on from the last scan, and reading passages back."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

from codex_browser.display import one_line
from codex_browser.errors import BrowserError
from codex_browser.model import Entry, Home, Passage, Unit
from codex_browser.sources.base import (
    Arrangement,
    BusyError,
    Driver,
    Finder,
    Found,
    Outline,
    Reader,
)
from codex_browser.sources.openclaw.arranging import Notes, arrange, notes_of
from codex_browser.sources.openclaw.draft import Draft, Outside
from codex_browser.sources.openclaw.harness import Harness, matched
from codex_browser.sources.openclaw.listing import Lister, open_store
from codex_browser.sources.openclaw.scan import (
    Header,
    LookUp,
    first_prompt,
    read_header,
    read_passages,
    replay,
    standing_passages,
)
from codex_browser.sources.openclaw.stored import Facts, Store


class OpenClawReader(Reader):
    def __init__(self, home: Home, lister: Lister, harness: Driver) -> None:
        self._lister, self._harness = lister, Harness(harness, home)

    def peek(self, unit: Unit) -> Outline:
        try:
            with open_store(unit) as store:
                notes = Notes(read_header(store), one_line(first_prompt(store)))
        except BusyError:
            raise
        except (OSError, BrowserError):  # scanning it fails again, and records why
            notes = Notes(Header())
        return Outline(unit, _session_id(unit, notes.header), notes)

    def scan(self, unit: Unit, earlier: Outline | None, found: Found) -> Outline:
        with open_store(unit) as store:
            header, known = read_header(store), earlier.passages if earlier else ()
            appended = earlier and _only_grew(earlier, unit, header)
            kept = standing_passages(store, known) if appended else 0
            passages = list(known[:kept])
            for passage, entries in read_passages(
                store, header, known, kept, self._outside(unit, store)
            ):
                passages.append(passage)
                found(passage, entries)
        return Outline(unit, _session_id(unit, header), Notes(header), passages, complete=True)

    def _outside(self, unit: Unit, store: Store) -> LookUp:
        agent_folder = os.path.dirname(os.path.dirname(unit.path))
        by_key = cache(self._lister.current_sessions)

        def look_up(draft: Draft) -> Outside:
            codes = {}
            if draft.thread and draft.harness_commands:
                ran = self._harness.exit_codes(agent_folder, draft.thread, draft.harness_turn)
                codes = matched(draft.harness_commands, ran)
            agents = {c: by_key()[key].id for c, key in draft.spawned.items() if key in by_key()}
            is_open = draft.status == "unfinished" and bool(draft.run)
            return Outside(is_open and store.was_aborted(draft.run), codes, agents)

        return look_up

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        return arrange(own)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        with open_store(unit) as store:
            for passage in passages:
                yield replay(store, passage)


def _session_id(unit: Unit, header: Header) -> str:
    """Commands go by the entry's id. Without an entry, the file's name may not be the id."""
    facts = Facts.of(unit)
    return facts.id if facts.key else header.id or facts.id


def _only_grew(earlier: Outline, unit: Unit, header: Header) -> bool:
    same_generation = Facts.of(earlier.unit).generation == Facts.of(unit).generation
    return same_generation and unit.size >= earlier.unit.size and header == notes_of(earlier).header
