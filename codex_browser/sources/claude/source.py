"""A Claude Code home as a source."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from msgspec.structs import replace

from codex_browser.model import Home, Presence, Session, Unit
from codex_browser.sources.abilities import Launcher, Manager, McpServers, Memories
from codex_browser.sources.claude.live import PROCESS_FOLDER, live_sessions
from codex_browser.sources.claude.paths import TRANSCRIPTS
from codex_browser.sources.claude.settings import ClaudeRetention
from codex_browser.sources.file_listing import current_file, find_files
from codex_browser.sources.headless import Headless
from codex_browser.sources.hooks import Hooks
from codex_browser.sources.process_guesses import ProcessGuesses
from codex_browser.sources.protocol import Diagnosis, LazySource, Listing, Reader, SessionFiles


class ClaudeSource(LazySource):
    self_contained = True  # a fork is a copy
    sweeps = True
    reads_prose_first = True

    def __init__(self, home: Home) -> None:
        self.home = home
        self._guesses = ProcessGuesses(home.agent)  # early releases leave no other sign

    def units(self) -> Listing:
        problems: list[str] = []
        units = list(find_files(self.home / "projects", TRANSCRIPTS, problems))
        return Listing(units, sorted(problems))

    def current(self, unit: Unit) -> Unit | None:
        return current_file(unit)

    def load_reader(self) -> Reader:
        from codex_browser.sources.claude.reader import ClaudeReader

        return ClaudeReader()

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        if self.knows_what_is_open():
            return live_sessions(self.home, sessions)
        return self._guesses.live(sessions)

    def knows_what_is_open(self) -> bool:
        return os.path.isdir(self.home / PROCESS_FOLDER)

    def live_folders(self) -> Sequence[str]:
        return [self.home / PROCESS_FOLDER]

    def watch_paths(self) -> Sequence[str]:
        return [self.home / "projects"]

    def diagnose(self) -> Diagnosis:
        from codex_browser.sources.claude.program import version_of

        version = version_of(self.home)
        return replace(super().diagnose(), version=".".join(map(str, version or ())) or None)

    def explain(self, reference: str, session: Session | None) -> str | None:
        if session and session.subagent:
            return "Claude Code does not list subagents."
        if session and session.source == "exec":
            return "Claude Code does not list sessions that were started with -p."
        return None

    def retention(self) -> ClaudeRetention:
        return ClaudeRetention(self.home)

    # These load when they are asked for, since listing and searching need none of them.

    def session_files(self) -> SessionFiles:
        from codex_browser.sources.claude.session_files import SessionFileFinder

        return SessionFileFinder(self.home).files_to_keep

    def mcp_servers(self) -> McpServers:
        from codex_browser.sources.claude.integrations import ClaudeMcpServers

        return ClaudeMcpServers(self.home)

    def launcher(self) -> Launcher:
        from codex_browser.sources.claude.launcher import ClaudeLauncher

        return ClaudeLauncher(self.home)

    def headless(self) -> Headless:
        from codex_browser.sources.claude.launcher import ClaudeHeadless

        return ClaudeHeadless(self.home)

    def manager(self) -> AbstractContextManager[Manager]:
        from codex_browser.sources.claude.manager import ClaudeManager

        return nullcontext(ClaudeManager(self.home))

    def hooks(self) -> Hooks:
        from codex_browser.sources.claude.integrations import ClaudeHooks

        return ClaudeHooks(self.home)

    def memories(self) -> Memories:
        from codex_browser.sources.claude.memories import ClaudeMemories

        return ClaudeMemories(self.home)
