"""The ability to say exactly what a turn changed, which an agent has if it snapshots the files."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from codex_browser.model import FileChange, Session, Turn


class TurnTrees(Struct, frozen=True):
    """The working tree around a turn, as the ids of git trees. Those may have expired since."""

    before: str | None = None
    after: str | None = None
    folder: str = ""  # if they are right for only this folder of the repository


class Snapshots(Protocol):
    """Says exactly what a turn changed, for an agent that snapshots the files."""
    def object_folders(self, session: Session) -> Sequence[str]:
        """Folders of git objects that hold its trees, together with the repository's own."""

    def trees(self, turn: Turn) -> TurnTrees: ...

    def changes(self, turn: Turn) -> Sequence[FileChange] | None:
        """All that changed between the trees, if the agent wrote that down too.

        Paths are relative to the repository. The change to a binary file has no text.
        """
