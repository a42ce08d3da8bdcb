"""The ability to change sessions. The guards are above it, and the same for every agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from codex_browser.model import Session

Family = Sequence[Session]  # a session, then its subagents


@dataclass(frozen=True)
class Kept:
    """A session's copy in an entry of the trash."""

    session: Session
    files: Sequence[str]  # relative to the entry's folder
    details: Mapping[str, Any] = field(default_factory=dict)  # the source's own, as JSON
    needs: Sequence[str] = ()  # the keys of units of other sessions that hold its earlier history
    offers: Sequence[str] = ()  # the keys of its own units


class Manager(Protocol):
    """It lives for one action on many sessions. Each step can be run again after a kill."""

    def rename(self, session: Session, name: str) -> None: ...

    def pin(self, session: Session, pinned: bool) -> None: ...

    def set_archived(self, family: Family, archived: bool) -> None: ...

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        """Copy what `restore` needs into an empty folder. Raises if a delete cannot be undone."""

    def remove(self, family: Family) -> None:
        """Take them out of the home. Those that are gone already are passed over."""

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        """Returns only once all of it is safely in the home, since the copy is then dropped."""

    def leftovers(self) -> str:
        """Where the agent itself may still keep text of a session that was deleted for ever."""
