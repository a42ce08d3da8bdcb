"""Sending a message to a session's agent. It never lands in a shell or in a dialog.

A closed session is resumed with it: see `launching.reopen`. An open one gets it pasted, unsent.
"""

from enum import Enum

from codex_browser.base import processes, system, tmux
from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError
from codex_browser.base.tmux import PaneView
from codex_browser.model import Message, Session
from codex_browser.service.attention import Pane, pane_of, with_present_state
from codex_browser.service.browser import Browser

# How much of a session's last message has to be in a pane, in letters and digits.
_ENDING_LENGTH = 60
_SHORTEST_ENDING = 20


class Delivery(Enum):
    RESUMED = "resumed"
    PASTED = "pasted"
    COPIED = "copied"


class NotAtPromptError(BrowserError):
    """Nothing was pasted. The caller copies the message instead."""


def paste(browser: Browser, session: Session, message: str) -> str:
    """Paste a message at an open session's empty prompt, unsent, and return that pane's id."""
    session = with_present_state(browser, session)
    agent = browser.agent_of(session).title
    if session.state == "approval":
        raise NotAtPromptError(f"{agent} is waiting for your answer in a dialog.")
    if session.state == "working":  # a dialog could open at any moment
        raise NotAtPromptError(f"{agent} is still working.")
    pane = pane_of(browser, session)
    if pane is None:
        raise NotAtPromptError(f"{agent} has this session open outside this tmux.")
    view = tmux.view(pane.id)  # first, so that what is checked next is no older than it
    if not _is_in_front(browser, session, pane):
        raise NotAtPromptError(f"{agent} is not what runs in its pane now.")
    if not _is_only_session_shown(browser, session, pane, view):
        raise NotAtPromptError(f"{agent}'s pane may be showing another session.")
    launcher = browser.source_of(session).launcher()
    if not (view.takes_input and launcher.is_at_prompt(view)):
        raise NotAtPromptError(f"{agent} does not clearly show an empty prompt.")
    # The space closes a list of completions, which would take the person's Enter.
    if not tmux.paste(pane.id, launcher.as_text(visible(message)) + " ", view):
        raise NotAtPromptError(f"{agent}'s pane changed just now.")
    return pane.id


def _is_in_front(browser: Browser, session: Session, pane: Pane) -> bool:
    """Return whether the agent gets the pane's input. After Ctrl+Z, a shell does."""
    pid = session.presence and session.presence.pid
    if pid and processes.has_terminal(pid):
        return processes.is_in_foreground(pid)
    # A daemon has the session, and the pane has a client of it.
    panes = tmux.panes()
    clients = [
        process.pid
        for process in processes.named(browser.agent_of(session).program)
        if panes.get(system.session_leader(process.pid) or 0) == pane.id
    ]
    return bool(clients) and all(map(processes.is_in_foreground, clients))


def _is_only_session_shown(browser: Browser, session: Session, pane: Pane, view: PaneView) -> bool:
    """Return whether the pane shows this session, of all that its process has open.

    If the process has several sessions or the pane is a guess, this session's last answer must be
    on screen, and no other's.
    """
    presence = session.presence
    if not (presence and presence.certain):
        return False
    home = browser.home_of(session)
    others = [
        home.sessions.get(session_id)
        for session_id, other in home.live_now().items()
        if other.pid == presence.pid and session_id != session.id
    ]
    if pane.certain and not others:
        return True
    shown = _letters("".join(view.lines))
    ending = _last_words(browser, session)
    if len(ending) < _SHORTEST_ENDING or ending not in shown:
        return False
    # One that is not indexed has just been started, perhaps in this very pane.
    return all(other and _last_words(browser, other) not in shown for other in others)


def _last_words(browser: Browser, session: Session) -> str:
    """Return how the last message ends, without what wrapping and Markdown would change."""
    transcript = browser.transcript(session)
    if not transcript.passages:
        return ""
    for entry in reversed(transcript.entries(len(transcript.passages) - 1)):
        if isinstance(entry, Message) and entry.role == "answer":
            return _letters(entry.text)[-_ENDING_LENGTH:]
    return ""


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))
