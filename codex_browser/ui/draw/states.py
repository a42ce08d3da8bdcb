"""What a live session is doing, in a sign and a few words."""

import time

from codex_browser.base import display
from codex_browser.model import Session


def style(session: Session) -> str:
    if session.state == "working":
        return "good"
    if not session.waiting:
        return "muted"
    return "warning" if session.state == "approval" else "bad" if session.failed else "accent"


def sign(session: Session) -> str:
    if session.state == "working":
        return "●"
    return "◆" if session.state == "approval" else "◇"


def word(session: Session) -> str:
    if session.state == "approval":
        return "approve"
    if session.waiting:
        return "failed" if session.failed else "your turn"
    return session.state


def phrase(session: Session) -> str:
    words = "needs approval" if session.state == "approval" else word(session)
    return f"probably {words}" if session.state_is_guess else words


def elapsed(session: Session) -> str:
    """Seconds are counted only while it works, so that a screen of waiting sessions is still."""
    since = session.state_since or session.updated_at
    seconds = time.time() - since
    if session.state == "working" and seconds < 60:
        return f"{max(0, int(seconds))}s"
    return display.age(since)
