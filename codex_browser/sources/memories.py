"""The ability to see what an agent remembers from one session to the next."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from codex_browser.base.files import read_text
from codex_browser.model import Session


class MemoryFile(Struct, frozen=True):
    name: str
    kind: str
    path: str
    text: str
    session: str | None = None  # the one that it sums up
    sessions: Sequence[str] = ()  # all that it names
    short_name: str = ""  # for a list, where the name is too long
    header: str = ""  # the start of its text, where that only says which session it is of


class Setting(Struct, frozen=True):
    name: str
    value: object
    default: object


class Verdict(Struct, frozen=True):
    """Whether a session is remembered, and if not, why not."""

    state: str
    reason: str
    eligible_at: float | None = None
    uses: int | None = None
    summary_file: str | None = None
    allowed: bool = True  # False while the session's own switch is off

    @property
    def label(self) -> str:
        return self.state.replace("non_", "non-").replace("_", " ")


class Survey(Struct, frozen=True):
    enabled: bool
    settings: Sequence[Setting]
    files: Sequence[MemoryFile]
    verdicts: Mapping[str, Verdict]  # by session id, newest first
    has_database: bool = False
    caveat: str = ""  # why it may not be the whole truth


class Memories(Protocol):
    """Reads what an agent remembers from one session to the next."""
    note_remark: str = ""  # what the agent does with a note, to say before one is written

    def files(self) -> Sequence[MemoryFile]: ...

    def survey(self, sessions: Iterable[Session], now: float, profile: str | None) -> Survey:
        """Say what is remembered of each session. `profile` names the settings to judge by."""

    def add_note(self, text: str) -> str:
        """Write a note to a new file, and return its path. The agent's own are never edited."""

    def allow(self, session: Session, allowed: bool) -> None:
        """Let the agent remember a session, or not."""


def memory_text(path: Path) -> str:
    try:
        return read_text(path, errors="replace")
    except OSError as error:
        return f"Cannot read this file: {error.strerror}."
