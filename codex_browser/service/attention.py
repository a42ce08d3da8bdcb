"""Which sessions need the person: hearing of it at once, saying it once, and going to them."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec import Struct

from codex_browser.base import processes, system, tmux
from codex_browser.base.display import one_line
from codex_browser.manage.guards import guards_for
from codex_browser.masking.secrets import mask
from codex_browser.model import Session, State
from codex_browser.service.browser import Browser
from codex_browser.service.health import Monitor
from codex_browser.service.indexer import background_indexer
from codex_browser.service.scope import Scope
from codex_browser.sources.presence import signs

_LOOK_SECONDS = 0.25

Spell = tuple[State, float | None]  # and since when


def watch(browser: Browser, changed: Callable[[], object], stop: threading.Event) -> None:
    """For the changes of state that write to no session, of which the indexer hears nothing."""
    before = None
    while not stop.wait(_LOOK_SECONDS):
        now = [signs(home.source, home.live) for home in browser.library.homes]
        if now != before:
            before = now
            changed()


class Arrivals:
    """Tells each wait once. It is silent on those that it finds, and on a session just opened."""

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        self._seen: dict[str, Spell] = {}  # by session
        self._told: dict[str, Spell] = {}

    def among(self, live: Iterable[Session]) -> list[Session]:
        arrived, seen = [], {}
        for session in live:
            now = seen[session.id] = session.state, session.state_since
            before = self._seen.get(session.id)
            is_news = before != now if before else self._is_fresh(session)
            if session.waiting and is_news and self._told.get(session.id) != now:
                arrived.append(session)
                self._told[session.id] = now
        self._seen = seen
        return arrived

    def _is_fresh(self, session: Session) -> bool:
        """Its first turn can be over before it was ever seen to run."""
        opened_at = (session.presence and session.presence.opened_at) or 0
        return (session.turn_since or 0) > max(self._started_at, opened_at)


def announcement(browser: Browser, session: Session) -> str:
    """It leaves the terminal, for a desktop or a phone, so it is masked."""
    what = "has failed" if session.failed else "has finished"
    if session.state == "approval":
        what = "probably needs approval" if session.state_is_guess else "needs approval"
    return f"{browser.agent_of(session).title} {what}: {one_line(mask(session.title), 80)}"


@contextmanager
def announcements(scope: Scope) -> Iterator[Callable[[], list[str]]]:
    """Without a screen. Each call of what it yields gives those since the last."""
    browser, arrivals = Browser(scope), Arrivals(time.time())
    with background_indexer(scope.homes) as indexer:
        monitor = Monitor(browser, indexer)
        threading.Thread(target=monitor.listen, args=(lambda: None,), daemon=True).start()

        def latest() -> list[str]:
            monitor.refresh()
            live = [session for session in browser.sessions.values() if session.live]
            return [announcement(browser, session) for session in arrivals.among(live)]

        yield latest


def with_present_state(browser: Browser, session: Session) -> Session:
    """A list is a moment behind an agent that has just opened or closed it."""
    guards = guards_for(browser, browser.home_of(session), [session])
    return session._replace(presence=guards.presence(session))


class Pane(Struct, frozen=True):
    id: str
    certain: bool


def pane_of(browser: Browser, session: Session) -> Pane | None:
    """The tmux pane in which its agent shows it."""
    if not (session.presence and tmux.is_inside()):
        return None
    panes, pid = tmux.panes(), session.presence.pid
    if own := _pane_with(pid, panes):
        return Pane(own, session.presence.certain)
    if not pid or processes.has_terminal(pid) or session.source == "exec":
        return None
    # A daemon has it open. That leaves the terminals that are not known to have another.
    others = (each.presence for each in browser.sessions.values() if each.id != session.id)
    taken = {_pane_with(each.pid, panes) for each in others if each}
    agent = browser.agent_of(session)
    running = processes.named(agent.program)
    free = [(p, pane) for p in running if (pane := _pane_with(p.pid, panes)) and pane not in taken]
    resuming = [(p, pane) for p, pane in free if agent.fork_argument not in p.arguments]
    named = {pane for p, pane in resuming if session.id in p.arguments}
    likely = named or {pane for p, pane in free if p.directory == session.cwd}
    return Pane(min(likely), certain=bool(named)) if len(likely) == 1 else None


def _pane_with(pid: int | None, panes: Mapping[int, str]) -> str | None:
    return panes.get(system.session_leader(pid) or 0) if pid else None
