"""An OpenClaw state folder as a source."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from codex_browser.model import Home, Presence, Session, Unit
from codex_browser.sources.base import (
    BusyError,
    Diagnosis,
    Driver,
    Labels,
    Listing,
    Reader,
    SessionFiles,
)
from codex_browser.sources.chat_plugin import ChatPlugin
from codex_browser.sources.launching import Launcher
from codex_browser.sources.lazy import LazySource
from codex_browser.sources.managing import Manager
from codex_browser.sources.memories import Memories
from codex_browser.sources.openclaw.chat_plugin import OpenClawChatPlugin
from codex_browser.sources.openclaw.copies import TranscriptCopies
from codex_browser.sources.openclaw.gateway import Gateway
from codex_browser.sources.openclaw.launcher import OpenClawLauncher
from codex_browser.sources.openclaw.listing import Lister
from codex_browser.sources.openclaw.manager import NO_UNDO, OpenClawManager
from codex_browser.sources.openclaw.mcp_servers import OpenClawMcpServers
from codex_browser.sources.openclaw.stored import Facts

# An entry still says "running" after a crash, so one that has been silent this long is not.
SILENT_SECONDS = 30 * 60


class OpenClawSource(LazySource):
    why_no_trash = NO_UNDO
    sweeps = True

    def __init__(self, home: Home, harness: Driver) -> None:
        self.home = home
        self._lister = Lister(home)
        self._harness = harness

    def units(self) -> Listing:
        problems: list[str] = []
        return Listing([each.as_unit() for each in self._lister.transcripts(problems)], problems)

    def current(self, unit: Unit) -> Unit | None:
        listed = self._lister.transcripts([])
        return next((each.as_unit() for each in listed if each.key == unit.key), None)

    def load_reader(self) -> Reader:
        from codex_browser.sources.openclaw.reading import OpenClawReader

        return OpenClawReader(self.home, self._lister, self._harness)

    def labels(self) -> Labels:
        return Labels(problems=self._lister.unreadable_entries())

    def session_files(self) -> SessionFiles:
        return TranscriptCopies(self._lister).files_to_keep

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
        return nullcontext(OpenClawManager(gateway, self._lister))

    def chat_plugin(self) -> ChatPlugin:
        return OpenClawChatPlugin(Gateway(self.home, self._lister))

    def memories(self) -> Memories:
        from codex_browser.sources.openclaw.memories import OpenClawMemories  # needs the parser

        return OpenClawMemories(self.home, self._lister)


def _left_by_rewinds(session_id: str, windows: Mapping[str, Facts]) -> list[str]:
    """The old windows in which rewinds left the same turns."""
    ids = [session_id]
    while (window := windows.get(ids[-1])) and window.previous and window.previous not in ids:
        before = windows.get(window.previous)
        if before is None or before.standing != "superseded":
            break
        ids.append(before.id)
    return ids[1:]
