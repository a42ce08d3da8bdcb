"""The ability of an agent that deletes old sessions by itself to say when, and to wait longer."""

from collections.abc import Iterable
from typing import Protocol

from codex_browser.model import Session
from codex_browser.sources.file_edits import Edit


class Retention(Protocol):
    """Reads and changes how long an agent keeps sessions before it deletes them by itself."""
    setting: str  # what the agent calls it

    def days(self) -> int:
        """Return for how long the user's own setting keeps a session."""

    def project_periods(self, directories: Iterable[str]) -> dict[str, int]:
        """Return the days that these projects' settings put in its place, by settings file."""

    def counts_from(self, session: Session) -> float | None:
        """Return when a session's days began, or None if it goes with another or is gone."""

    def plan(self, days: int) -> Edit: ...
