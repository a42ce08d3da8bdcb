"""Which sessions are open, and what each is doing.

The evidence is the agent's own signs, our `state` hook and the session's last turn. For an agent
that leaves no sign, `ProcessGuesses` goes by its processes.
"""

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from codex_browser.base import processes, stored_file
from codex_browser.base.files import private_folder
from codex_browser.base.seen_marks import seen_marks
from codex_browser.model import Agent, Home, Presence, Session
from codex_browser.sources.hooks import Event
from codex_browser.sources.protocol import Source

# A command or an edit that has not begun after this long is probably waiting to be allowed.
APPROVAL_GUESS_SECONDS = 2


_KEPT_SECONDS = 86_400  # after its process has ended

# "asked" and "waiting" both mean that the agent wants approval. A later event ends "waiting", but
# none reports the answer to "asked".
Kind = Literal["open", "asked", "waiting", "closed"]
_KINDS: dict[str, Kind] = {
    "SessionStart": "open",
    "UserPromptSubmit": "open",
    "PermissionRequest": "asked",
    "SessionEnd": "closed",
    # From our plugins
    "PermissionAsked": "waiting",
    "PermissionReplied": "open",
}


class Note(Struct, frozen=True):
    """What the `state` hook stores for a session. It has none of the session's text."""

    kind: Kind
    time: float
    pid: int  # the agent's
    agent_started_at: float
    hook_started_at: float  # by the clock of processes, to compare with the starts of others

    @property
    def is_open(self) -> bool:
        started = None if self.kind == "closed" else processes.started_at(self.pid)
        return abs((started or 0) - self.agent_started_at) < processes.CLOCK_SLACK_SECONDS


def notes_folder(home: Home) -> str:
    return os.path.join(home.data, "states")


def record(home: Home, event: Event) -> None:
    kind = "asked" if event.asks_permission else _KINDS.get(event.name)
    pid = processes.caller()
    now = time.time()
    if kind is None or (started := processes.started_at(pid)) is None:
        return
    note = Note(kind, now, pid, started, processes.started_at(os.getpid()) or now)
    write_note(home, event.subagent or event.session, note)
    folder = Path(notes_folder(home))
    for session, old in read_notes(home).items():
        if now - old.time > _KEPT_SECONDS and not old.is_open:
            (folder / f"{session}.json").unlink(missing_ok=True)


def write_note(home: Home, session_id: str, note: Note) -> None:
    folder = Path(private_folder(notes_folder(home)))
    stored_file.save(folder / f"{session_id}.json", note)


def read_notes(home: Home) -> dict[str, Note]:
    """Return the hook's notes by session, skipping any that is damaged or of another format."""
    notes = {}
    with suppress(OSError), os.scandir(notes_folder(home)) as files:
        for file in files:
            if file.name.endswith(".json"):
                with suppress(OSError, ValueError):
                    notes[file.name.removesuffix(".json")] = stored_file.load(file.path, Note)
    return notes


def presences(source: Source, sessions: Mapping[str, Session]) -> dict[str, Presence]:
    """Return the open sessions. Each has a state, unless it is not indexed yet."""
    notes = {
        session_id: note
        for session_id, note in read_notes(source.home).items()
        if session_id in sessions
    }
    current = {session_id: note for session_id, note in notes.items() if note.is_open}
    live = dict(source.live(sessions))
    if not source.knows_what_is_open():
        # The hook's word replaces a guess about the same session, or the same process.
        heard = {note.pid for note in current.values()}
        live = {session_id: guess for session_id, guess in live.items() if guess.pid not in heard}
        live |= _presences_from_notes(current, sessions)
    hosted = Counter(presence.pid for presence in live.values())
    seen = seen_marks(source.home.data).read()
    for session_id in live.keys() & sessions.keys():
        session = sessions[session_id]
        is_alone = hosted[live[session_id].pid] == 1
        presence = _with_state(live[session_id], session, current.get(session_id), is_alone)
        live[session_id] = presence._replace(seen=seen.get(session_id) == session.last_turn_at)
    return live


def live_fingerprint(source: Source, live: Mapping[str, Presence]) -> object:
    """Return a cheap fingerprint of lock files and agent processes."""
    stamps = set()
    for folder in (notes_folder(source.home), *source.live_folders()):
        with suppress(OSError), os.scandir(folder) as files:
            stamps |= {(file.path, file.stat().st_mtime_ns) for file in files}
    running = {
        presence.pid
        for presence in live.values()
        if presence.pid and processes.started_at(presence.pid)
    }
    answered = {
        presence.pid
        for presence in live.values()
        if presence.pid
        and presence.asked_at
        and processes.has_started_another(presence.pid, presence.asked_at)
    }
    return stamps, running, answered


def _presences_from_notes(
    notes: Mapping[str, Note], sessions: Mapping[str, Session]
) -> dict[str, Presence]:
    """Return the sessions that each process is working on, and the one that it last heard from."""
    in_order = sorted(notes, key=lambda session_id: notes[session_id].time)
    latest = {
        notes[session_id].pid: session_id
        for session_id in in_order
        if not sessions[session_id].subagent
    }
    return {
        session_id: Presence(pid=note.pid, opened_at=note.agent_started_at)
        for session_id, note in notes.items()
        if sessions[session_id].unfinished or latest.get(note.pid) == session_id
    }


def _with_state(
    presence: Presence, session: Session, note: Note | None, is_alone: bool
) -> Presence:
    """Work out a session's state. `is_alone` is whether its process has no other session."""
    turn_since = session.turn_since or session.updated_at
    if presence.state:
        return presence._replace(since=presence.since or turn_since)
    opened_at = presence.opened_at or 0
    # A turn that is older than the process was cut short by the end of an earlier one.
    if not session.unfinished or turn_since < opened_at - processes.CLOCK_SLACK_SECONDS:
        return presence._replace(state="idle", since=max(turn_since, opened_at))
    working = presence._replace(state="working", since=turn_since)
    if note and note.kind == "waiting":
        return presence._replace(state="approval", since=note.time)
    if session.pending_since is None:
        return working
    if note:
        if note.kind != "asked" or note.time < session.pending_since:
            return working
        asked_at = note.hook_started_at if is_alone else None
        if asked_at and processes.has_started_another(note.pid, asked_at):
            return working
        return presence._replace(state="approval", since=session.pending_since, asked_at=asked_at)
    if _probably_awaits_approval(presence, session):
        return presence._replace(state="approval", since=session.pending_since, guessed=True)
    return working


def _probably_awaits_approval(presence: Presence, session: Session) -> bool:
    since = session.pending_since
    if not (since and presence.pid and session.pending_may_ask) or session.source == "exec":
        return False
    if time.time() - since < APPROVAL_GUESS_SECONDS:
        return False
    return not processes.has_started_another(presence.pid, since - processes.CLOCK_SLACK_SECONDS)


class ProcessGuesses:
    """Guesses which sessions are open from an agent's processes.

    A process probably has the session last written in its folder, or else the one that it names.
    """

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
