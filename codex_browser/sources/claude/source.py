"""A Claude Code home as a source, and which of its sessions are open."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from codex_browser.base import wsl
from codex_browser.model import Home, Presence, Session, State, Unit
from codex_browser.sources.abilities import Launcher, Manager, McpServers, Memories
from codex_browser.sources.claude.paths import TRANSCRIPTS
from codex_browser.sources.claude.settings import ClaudeRetention
from codex_browser.sources.file_listing import current_file, find_files
from codex_browser.sources.headless import Headless
from codex_browser.sources.hooks import Hooks
from codex_browser.sources.json_values import Json, integer, mapping, parse_json, text
from codex_browser.sources.presence import ProcessGuesses, running_subagents
from codex_browser.sources.protocol import Diagnosis, LazySource, Listing, Reader, SessionFiles

_STATES: dict[str, State] = {"busy": "working", "waiting": "approval", "idle": "idle"}
_PROCESS_FOLDER = "sessions"
_LONGEST_START_SECONDS = 120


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
            return _live_sessions(self.home, sessions)
        return self._guesses.live(sessions)

    def knows_what_is_open(self) -> bool:
        return os.path.isdir(self.home / _PROCESS_FOLDER)

    def live_folders(self) -> Sequence[str]:
        return [self.home / _PROCESS_FOLDER]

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


def _live_sessions(home: Home, sessions: Mapping[str, Session]) -> dict[str, Presence]:
    """Return the open sessions. Each process keeps a file, which a kill leaves behind."""
    folder = Path(home / _PROCESS_FOLDER)
    live = {}
    for path in sorted(folder.glob("[0-9]*.json")):
        with suppress(OSError, ValueError):
            process = mapping(parse_json(path.read_text("utf-8")))
            pid = integer(process.get("pid"))
            since = integer(process.get("statusUpdatedAt"))
            if wsl.local_path(cwd := text(process.get("cwd"))) != cwd:  # its pid is Windows's
                live[text(process.get("sessionId"))] = Presence(_state_of(process), certain=False)
            elif pid and _is_running(pid, process):
                state = _state_of(process)
                opened_at = (integer(process.get("startedAt")) or 0) / 1000
                live[text(process.get("sessionId"))] = Presence(
                    state, since / 1000 if since else None, pid=pid, opened_at=opened_at
                )
    return live | running_subagents(live, sessions)


def _state_of(process: Json) -> State | None:
    if process.get("waitingFor") == "dialog open":  # such as an offer; no turn waits for it
        return "idle"
    return _STATES.get(text(process.get("status")))


def _is_running(pid: int, noted: Json) -> bool:
    """Return whether the noted process still runs, and not a later one with its number."""
    import psutil  # slow to load, and most homes have no such file

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        started: float = process.create_time()
    except (psutil.NoSuchProcess, OverflowError):
        return False
    except psutil.AccessDenied:
        return True
    if sys.platform == "linux" and (ticks := text(noted.get("procStart"))).isdecimal():
        # Counted from boot, so setting the clock or sleeping does not move it.
        since_boot: float = started - psutil.boot_time()
        return abs(since_boot - int(ticks) / os.sysconf("SC_CLK_TCK")) < 1.5
    noted_at = integer(noted.get("startedAt"))
    return noted_at is None or -2 < noted_at / 1000 - started < _LONGEST_START_SECONDS
