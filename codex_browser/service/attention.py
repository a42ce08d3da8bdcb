"""Noticing sessions that need the person, announcing each once, and finding its tmux pane."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec import Struct

from codex_browser.base import processes, system, tmux
from codex_browser.base.display import one_line
from codex_browser.base.seen_marks import seen_marks
from codex_browser.manage.guards import guards_for
from codex_browser.masking.secrets import mask
from codex_browser.model import Session, State
from codex_browser.service.browser import Browser
from codex_browser.service.health import Monitor
from codex_browser.service.indexer import background_indexer
from codex_browser.service.scope import Scope
from codex_browser.sources.presence import live_fingerprint

_LOOK_SECONDS = 0.25

StateSince = tuple[State, float | None]


def watch(browser: Browser, changed: Callable[[], object], stop: threading.Event) -> None:
    """Call `changed` when an agent's state changes. The indexer sees only writes to sessions."""
    before = None
    while not stop.wait(_LOOK_SECONDS):
        now = [live_fingerprint(home.source, home.live) for home in browser.library.homes]
        if now != before:
            before = now
            changed()


class NewlyWaiting:
    """Reports each session once when it begins to wait, unless that was before `started_at`."""

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        self._seen: dict[str, StateSince] = {}  # by session
        self._told: dict[str, StateSince] = {}

    def among(self, live: Iterable[Session]) -> list[Session]:
        arrived = []
        seen = {}
        for session in live:
            now = (session.state, session.state_since)
            seen[session.id] = now
            before = self._seen.get(session.id)
            is_news = before != now if before else self._ended_unnoticed(session)
            if session.waiting and is_news and self._told.get(session.id) != now:
                arrived.append(session)
                self._told[session.id] = now
        self._seen = seen
        return arrived

    def _ended_unnoticed(self, session: Session) -> bool:
        """Return whether a newly listed session's turn was over before it was seen to run."""
        opened_at = (session.presence and session.presence.opened_at) or 0
        return (session.turn_since or 0) > max(self._started_at, opened_at)


def announcement(browser: Browser, session: Session) -> str:
    """Return the text of a notification. It leaves the terminal, so secrets are masked."""
    what = "has failed" if session.failed else "has finished"
    if session.state == "approval":
        what = "probably needs approval" if session.state_is_guess else "needs approval"
    return f"{browser.agent_of(session).title} {what}: {one_line(mask(session.title), 80)}"


@contextmanager
def announcements(scope: Scope) -> Iterator[Callable[[], list[str]]]:
    """Watch without a screen. Yield a function that returns the notifications that are new."""
    browser = Browser(scope)
    arrivals = NewlyWaiting(time.time())
    with background_indexer(scope.homes) as indexer:
        monitor = Monitor(browser, indexer)
        threading.Thread(target=monitor.listen, args=(lambda: None,), daemon=True).start()

        def latest() -> list[str]:
            monitor.refresh()
            live = [session for session in browser.sessions.values() if session.live]
            return [announcement(browser, session) for session in arrivals.among(live)]

        yield latest


def mark_seen(browser: Browser, sessions: Iterable[Session]) -> None:
    """Stop finished or failed sessions from calling for attention, until their next turn ends."""
    for session in sessions:
        if session.attention in ("finished", "failure"):
            home = browser.home_of(session).home
            seen_marks(home.data).add({session.id: session.last_turn_at})


def with_present_state(browser: Browser, session: Session) -> Session:
    """Return the session with its state as of now, since the list may be a moment behind."""
    guards = guards_for(browser, browser.home_of(session), [session])
    return session._replace(presence=guards.presence(session))


class Pane(Struct, frozen=True):
    id: str
    certain: bool


def pane_of(browser: Browser, session: Session) -> Pane | None:
    """Return the tmux pane in which a session's agent shows it, if that can be found."""
    if not (session.presence and tmux.is_inside()) or browser.home_of(session).home.sample:
        return None
    panes = tmux.panes()
    pid = session.presence.pid
    if own := _pane_with(pid, panes):
        return Pane(own, session.presence.certain)
    if not pid or processes.has_terminal(pid) or session.source == "exec":
        return None
    # A daemon has it open. That leaves the terminals that are not known to have another.
    taken = set()
    for other in browser.sessions.values():
        if other.presence and other.id != session.id:
            taken.add(_pane_with(other.presence.pid, panes))
    agent = browser.agent_of(session)
    with_its_id = set()
    in_its_directory = set()
    for process in processes.named(agent.program):
        pane = _pane_with(process.pid, panes)
        if pane is None or pane in taken:
            continue
        if session.id in process.arguments and agent.fork_argument not in process.arguments:
            with_its_id.add(pane)
        if process.directory == session.cwd:
            in_its_directory.add(pane)
    likely = with_its_id or in_its_directory
    return Pane(min(likely), certain=bool(with_its_id)) if len(likely) == 1 else None


def _pane_with(pid: int | None, panes: Mapping[int, str]) -> str | None:
    return panes.get(system.session_leader(pid) or 0) if pid else None
