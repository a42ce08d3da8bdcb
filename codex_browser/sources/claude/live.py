"""Which sessions a running Claude Code has open. Each process keeps a file that outlives a kill."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from codex_browser.model import Home, Presence, Session, State
from codex_browser.sources.records import Json, integer, mapping, parse_json, text

_STATES: dict[str, State] = {"busy": "working", "waiting": "approval", "idle": "idle"}
# Early releases keep no such file. There, a session that was just written is probably open.
_RECENT_SECONDS = 120
_LONGEST_START_SECONDS = 120


def live_sessions(home: Home, sessions: Mapping[str, Session]) -> dict[str, Presence]:
    folder = Path(home / "sessions")
    if not folder.is_dir():
        now = time.time()
        recent = (s.id for s in sessions.values() if _seems_open(s, now))
        return dict.fromkeys(recent, Presence(certain=False))
    live = {}
    for path in sorted(folder.glob("[0-9]*.json")):
        with suppress(OSError, ValueError):
            process = mapping(parse_json(path.read_text("utf-8")))
            pid, since = integer(process.get("pid")), integer(process.get("statusUpdatedAt"))
            if pid and _is_running(pid, process):
                state = _state_of(process)
                live[text(process.get("sessionId"))] = Presence(
                    state, since / 1000 if since else None, pid=pid
                )
    return (live | _running_subagents(live, sessions)) if live else live


def _seems_open(session: Session, now: float) -> bool:
    exits_when_done = session.source == "exec" or session.subagent
    is_recent = 0 <= now - session.updated_at < _RECENT_SECONDS
    return is_recent and (session.unfinished or not exits_when_done)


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
