"""The ability of an agent that deletes old sessions by itself to say when, and to wait longer."""

from typing import Protocol

from codex_browser.model import Session
from codex_browser.sources.hooks import Edit


class Retention(Protocol):
    setting: str  # what the agent calls it

    def days(self) -> int:
        """For how long it keeps a session."""

    def counts_from(self, session: Session) -> float | None:
        """When a session's days began. None for one that goes with another, or is gone."""

    def plan(self, days: int) -> Edit: ...
