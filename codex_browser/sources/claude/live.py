"""Which sessions a running Claude Code has open. Each process keeps a file that outlives a kill."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from codex_browser.base import wsl
from codex_browser.model import Home, Presence, Session, State
from codex_browser.sources.process_guesses import running_subagents
from codex_browser.sources.records import Json, integer, mapping, parse_json, text

_STATES: dict[str, State] = {"busy": "working", "waiting": "approval", "idle": "idle"}
PROCESS_FOLDER = "sessions"
_LONGEST_START_SECONDS = 120


def live_sessions(home: Home, sessions: Mapping[str, Session]) -> dict[str, Presence]:
    folder = Path(home / PROCESS_FOLDER)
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
