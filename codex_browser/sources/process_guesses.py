"""Guessing which sessions are open, for an agent that leaves no sign but its processes."""

from collections.abc import Mapping, Sequence

from codex_browser.base import processes
from codex_browser.model import Agent, Presence, Session


class ProcessGuesses:
    """A process probably has the session last written in its folder, or else the one it names."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._running: list[processes.Running] = []
        self._written: object = None  # how far the sessions were at the last look for processes

    def live(self, sessions: Mapping[str, Session]) -> dict[str, Presence]:
        if not sessions:
            return {}
        latest = max(session.updated_at for session in sessions.values())
        written = (latest, sum(session.bytes for session in sessions.values()))
        if written != self._written:
            self._running = _without_relaunches(processes.named(self._agent.program))
            self._written = written
        live: dict[str, Presence] = {}
        # The youngest process chooses first, since it has the fewest sessions to choose from.
        for process in sorted(self._running, key=lambda process: -process.started_at):
            free = [
                session
                for session in sessions.values()
                if session.id not in live and not session.subagent
            ]
            session = self._session_of(process, free)
            if session and processes.started_at(process.pid):
                opened_at = process.started_at
                live[session.id] = Presence(certain=False, pid=process.pid, opened_at=opened_at)
        return live | running_subagents(live, sessions)

    def _session_of(self, process: processes.Running, free: Sequence[Session]) -> Session | None:
        here = [session for session in free if session.cwd == process.directory]
        written = [session for session in here if session.updated_at >= process.started_at]
        if written:
            return max(written, key=lambda session: session.updated_at)
        if self._agent.fork_argument in process.arguments:
            return None
        named = {argument.rpartition("=")[2] for argument in process.arguments}
        return next((session for session in here if session.id in named), None)


def running_subagents(
    live: Mapping[str, Presence], sessions: Mapping[str, Session]
) -> dict[str, Presence]:
    """Return the unfinished subagents of open sessions. They run in their parent's process."""
    if not live:
        return {}
    return {
        session.id: Presence(certain=False, pid=live[session.parent].pid)
        for session in sessions.values()
        if session.unfinished and session.parent and session.parent in live
    }


def _without_relaunches(running: Sequence[processes.Running]) -> list[processes.Running]:
    """Count a program once if it starts itself again, as some do to get more memory."""
    by_pid = {process.pid: process for process in running}
    kept = []
    for process in running:
        parent = by_pid.get(process.parent)
        if parent is None or parent.arguments != process.arguments:
            kept.append(process)
    return kept
