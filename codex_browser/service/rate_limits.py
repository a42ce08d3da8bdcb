"""How much of each account's rate limits is used, as its sessions last reported."""

import time
from collections.abc import Iterable, Sequence

from msgspec import Struct

from codex_browser.model import Session


class RateLimit(Struct, frozen=True):
    agent: str
    home: str
    used_percent: float
    window_minutes: int
    resets_at: float

    @property
    def label(self) -> str:
        """The window and the share used, such as `5h 62%`."""
        return f"{_duration(self.window_minutes)} {self.used_percent:.0f}%".lstrip()


def newest_limits(sessions: Iterable[Session]) -> list[RateLimit]:
    """Return the limits of each home's newest report. Each home may have another account."""
    newest: dict[str, Session] = {}
    for session in sessions:
        if session.limits:
            known = newest.get(session.home)
            if known is None or session.limits_at > known.limits_at:
                newest[session.home] = session
    limits = []
    for session in newest.values():
        for used, minutes, resets_at in session.limits:
            limits.append(RateLimit(session.agent, session.home, used, int(minutes), resets_at))
    return limits


def unexpired(limits: Iterable[RateLimit]) -> list[RateLimit]:
    now = time.time()
    return [limit for limit in limits if limit.resets_at > now]


def limits_line(limits: Sequence[RateLimit]) -> str:
    """Return the limits on one line, after the agent of each home."""
    by_home: dict[str, list[str]] = {}
    for limit in limits:
        by_home.setdefault(limit.home, [limit.agent]).append(limit.label)
    return " · ".join(" ".join(words) for words in by_home.values())


def _duration(minutes: int) -> str:
    for unit, length in (("d", 1440), ("h", 60), ("m", 1)):
        if minutes >= length:
            return f"{minutes / length:.2g}{unit}"
    return ""
