"""Which sessions a running Claude Code has open. Each process keeps a file that outlives a kill."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from codex_browser.base import processes, wsl
from codex_browser.model import Home, Presence, Session, State
from codex_browser.sources.records import Json, integer, mapping, parse_json, text

_STATES: dict[str, State] = {"busy": "working", "waiting": "approval", "idle": "idle"}
PROCESS_FOLDER = "sessions"
_LONGEST_START_SECONDS = 120


class Guesses:
    """Early releases keep no such file. A process probably has its folder's latest session."""

    def __init__(self, home: Home) -> None:
        self._program = home.agent.program
        self._running: list[processes.Running] = []
        self._latest = 0.0  # write, when the processes were last looked for

    def live(self, sessions: Mapping[str, Session]) -> dict[str, Presence]:
        latest = max((session.updated_at for session in sessions.values()), default=0)
        if latest > self._latest:
            self._running, self._latest = processes.named(self._program), latest
        live: dict[str, Presence] = {}
        for process in self._running:
            since = process.started_at
            here = [s for s in sessions.values() if s.cwd == process.directory and not s.subagent]
            free = [each for each in here if each.updated_at >= since and each.id not in live]
            if free and processes.started_at(process.pid):
                session = max(free, key=lambda each: each.updated_at)
                live[session.id] = Presence(certain=False, pid=process.pid, opened_at=since)
        return live


def live_sessions(home: Home, sessions: Mapping[str, Session]) -> dict[str, Presence]:
    folder = Path(home / PROCESS_FOLDER)
    live = {}
    for path in sorted(folder.glob("[0-9]*.json")):
        with suppress(OSError, ValueError):
            process = mapping(parse_json(path.read_text("utf-8")))
            pid, since = integer(process.get("pid")), integer(process.get("statusUpdatedAt"))
            if wsl.local_path(cwd := text(process.get("cwd"))) != cwd:  # its pid is Windows's
                live[text(process.get("sessionId"))] = Presence(_state_of(process), certain=False)
            elif pid and _is_running(pid, process):
                state = _state_of(process)
                opened_at = (integer(process.get("startedAt")) or 0) / 1000
                live[text(process.get("sessionId"))] = Presence(
                    state, since / 1000 if since else None, pid=pid, opened_at=opened_at
                )
    return (live | _running_subagents(live, sessions)) if live else live


def _state_of(process: Json) -> State | None:
    if process.get("waitingFor") == "dialog open":  # such as an offer; no turn waits for it
        return "idle"
    return _STATES.get(text(process.get("status")))


def _running_subagents(
    live: Mapping[str, Presence], sessions: Mapping[str, Session]
) -> dict[str, Presence]:
    """They run in their parent's process, which names only the parent."""
    return {
        session.id: Presence(certain=False, pid=live[session.parent].pid)
        for session in sessions.values()
        if session.unfinished and session.parent and session.parent in live
    }


def _is_running(pid: int, noted: Json) -> bool:
    """The same process, and not a later one that was given its number."""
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
