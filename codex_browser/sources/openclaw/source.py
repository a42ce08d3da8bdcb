"""An OpenClaw state folder as a source."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache

from codex_browser.display import one_line
from codex_browser.errors import BrowserError
from codex_browser.model import Entry, Home, Passage, Presence, Session, Unit
from codex_browser.sources.base import (
    Arrangement,
    BusyError,
    Diagnosis,
    Driver,
    Finder,
    Found,
    Labels,
    Listing,
    Outline,
    Source,
)
from codex_browser.sources.chat_plugin import ChatPlugin
from codex_browser.sources.launching import Launcher
from codex_browser.sources.managing import Manager
from codex_browser.sources.memories import Memories
from codex_browser.sources.openclaw.arranging import Notes, arrange, notes_of
from codex_browser.sources.openclaw.chat_plugin import OpenClawChatPlugin
from codex_browser.sources.openclaw.draft import Draft, Outside
from codex_browser.sources.openclaw.gateway import Gateway
from codex_browser.sources.openclaw.harness import Harness, matched
from codex_browser.sources.openclaw.launcher import OpenClawLauncher
from codex_browser.sources.openclaw.listing import Lister, open_store
from codex_browser.sources.openclaw.manager import NO_UNDO, OpenClawManager
from codex_browser.sources.openclaw.mcp_servers import OpenClawMcpServers
from codex_browser.sources.openclaw.memories import OpenClawMemories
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
from codex_browser.sources.own_labels import OwnLabels

# An entry still says "running" after a crash, so one that has been silent this long is not.
SILENT_SECONDS = 30 * 60


class OpenClawSource(Source):
    why_no_trash = NO_UNDO

    def __init__(self, home: Home, harness: Driver) -> None:
        self.home = home
        self._lister, self._own = Lister(home), OwnLabels(home)
        self._harness = Harness(harness, home)

    def units(self) -> Listing:
        problems: list[str] = []
        return Listing([each.as_unit() for each in self._lister.transcripts(problems)], problems)

    def current(self, unit: Unit) -> Unit | None:
        listed = self._lister.transcripts([])
        return next((each.as_unit() for each in listed if each.key == unit.key), None)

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

    def labels(self) -> Labels:
        return self._own.read()

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        running = []
        with suppress(BusyError):
            running = [each.id for each in self._lister.current_sessions().values() if each.running]
        since = time.time() - SILENT_SECONDS
        return {
            each: Presence("working", certain=False)
            for each in running
            if each in sessions and sessions[each].updated_at > since
        }

    def watch_paths(self) -> Sequence[str]:
        folders = self._lister.agent_folders([])
        return [os.path.join(folder, name) for folder in folders for name in ("agent", "sessions")]

    def is_remnant(self, unit: Unit) -> bool:
        return Facts.of(unit).standing == "deleted"

    def copies(self, session_ids: Sequence[str]) -> list[str]:
        windows = Gateway(self.home, self._lister).windows()
        return [copy for each in session_ids for copy in _left_by_rewinds(each, windows)]

    def diagnose(self) -> Diagnosis:
        """A unit in a database has only a guess for its size, so the files are measured."""
        listing, sizes = self.units(), {}
        for path in {unit.path for unit in listing.units}:
            with suppress(OSError):
                sizes[path] = os.path.getsize(path)
        return Diagnosis(sizes, unreadable=listing.problems)

    def mcp_servers(self) -> OpenClawMcpServers:
        return OpenClawMcpServers(Gateway(self.home, self._lister))

    def launcher(self) -> Launcher:
        return OpenClawLauncher(Gateway(self.home, self._lister))

    def manager(self) -> AbstractContextManager[Manager]:
        gateway = Gateway(self.home, self._lister)
        return nullcontext(OpenClawManager(gateway, self._lister, self._own))

    def chat_plugin(self) -> ChatPlugin:
        return OpenClawChatPlugin(Gateway(self.home, self._lister))

    def memories(self) -> Memories:
        return OpenClawMemories(self.home, self._lister)


def _session_id(unit: Unit, header: Header) -> str:
    """Commands go by the entry's id. Without an entry, the file's name may not be the id."""
    facts = Facts.of(unit)
    return facts.id if facts.key else header.id or facts.id


def _left_by_rewinds(session_id: str, windows: Mapping[str, Facts]) -> list[str]:
    """The old windows in which rewinds left the same turns."""
    ids = [session_id]
    while (window := windows.get(ids[-1])) and window.previous and window.previous not in ids:
        before = windows.get(window.previous)
        if before is None or before.standing != "superseded":
            break
        ids.append(before.id)
    return ids[1:]


def _only_grew(earlier: Outline, unit: Unit, header: Header) -> bool:
    same_generation = Facts.of(earlier.unit).generation == Facts.of(unit).generation
    return same_generation and unit.size >= earlier.unit.size and header == notes_of(earlier).header
