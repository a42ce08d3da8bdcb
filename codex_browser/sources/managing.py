"""The ability to change sessions. The guards are above it, and the same for every agent."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, Protocol

from msgspec import Struct, field

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import private_folder
from codex_browser.model import Session

Family = Sequence[Session]  # a session, then its subagents


class Kept(Struct, frozen=True):
    """A session's copy in an entry of the trash."""

    session: Session  # on the way back, it has only what a manifest keeps: see manage/trash.py
    files: Sequence[str]  # relative to the entry's folder
    details: Mapping[str, Any] = field(default_factory=dict)  # the source's own, as JSON
    needs: Sequence[str] = ()  # the keys of units of other sessions that hold its earlier history
    offers: Sequence[str] = ()  # the keys of its own units


class Manager(Protocol):
    """Changes sessions, for one action on many. Each step can be run again after a kill."""

    def rename(self, session: Session, name: str) -> None: ...

    def pin(self, session: Session, pinned: bool) -> bool:
        """Set or clear the agent's own pin. Return False if it has none, so that ours is used."""
        return False

    def set_archived(self, family: Family, archived: bool) -> Family:
        """Use the agent's own archive. Return the sessions that have one; the rest get our mark."""
        return ()

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        """Copy what `restore` needs into an empty folder. Raises if a delete cannot be undone."""

    def not_restored(self, family: Family) -> str | None:
        """Name what these sessions have that `restore` could not bring back, if anything."""
        return None

    def remove(self, family: Family) -> None:
        """Take them out of the home. Those that are gone already are passed over.

        A session without `files` has left the list, and only what is kept beside it may remain.
        """

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        """Put sessions back. Return only once all is safely in the home, as the copy then goes."""

    def leftovers(self) -> str:
        """Say where the agent itself may still keep text of a session deleted for ever."""


def require_inside(names: Collection[str]) -> None:
    """Raise unless each path from a manifest stays in the folder that it is relative to.

    A path below another one is refused too, since that other one could be made as a link.
    """
    for name in names:
        if not isinstance(name, str) or "\0" in name:
            raise BrowserError(f"Its saved copy names a file that cannot exist: {name!r}.")
    paths = {PurePath(name) for name in names}
    for path in paths:
        leaves = path.anchor or ".." in path.parts or not path.parts
        if leaves or not paths.isdisjoint(path.parents):
            raise BrowserError(f"Its saved copy names a file outside the home: {path}.")


def duplicate(source: Path, target: Path) -> None:
    """Hard-link a file, which takes no room and catches a last append, or else copy it."""
    private_folder(str(target.parent))
    try:
        os.link(source.resolve(), target)
    except FileExistsError:
        raise
    except OSError:
        draft = target.with_name(f"{target.name}.tmp")
        try:
            shutil.copy2(source, draft)
            system.flush(draft)
            draft.rename(target)
        finally:
            draft.unlink(missing_ok=True)
