"""A coding agent, and a folder in which it keeps sessions."""

import os
from collections.abc import Callable

from msgspec import Struct


def share_left(tokens: int, window: int) -> int:
    """Return the percentage of the window that is left, rounded as most agents show it."""
    return max(0, 100 - int(100 * tokens / window + 0.5))


class Agent(Struct, frozen=True):
    name: str  # in JSON, flags and queries
    title: str  # in sentences, and as the speaker
    program: str  # on PATH
    how_to_install: str = ""
    gauge: Callable[[int, int], int] = share_left  # tokens and window to the percentage left
    gauge_note: str = ""  # explains the gauge to people
    window_from_price_list: bool = False  # where a session does not record it
    records_commit: bool = False  # that a session began at, if it began in a repository
    fork_argument: str = ""  # with which its program opens a copy of the session that it is given
    usual_providers: tuple[str, ...] = ()  # which go without saying

    def context_left(self, tokens: int | None, window: int | None) -> int | None:
        return None if tokens is None or not window else self.gauge(tokens, window)


class Home(Struct, frozen=True):
    agent: Agent
    path: str
    program: str  # the agent's executable: a name on PATH, or a path
    cache: str  # our index of it
    data: str  # our trash and vault for it
    sample: bool = False  # the demo's, which no agent knows

    def __truediv__(self, name: str) -> str:
        return os.path.join(self.path, name)
