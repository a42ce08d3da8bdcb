"""What a source may do besides reading: launch, manage, read memories and so on.

Each is a protocol. Hooks and headless runs, which share more code, have modules of their own.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, field

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import (
    APP_NAME,
    current_directory,
    read_text,
    same_file,
)
from codex_browser.base.tmux import PaneView
from codex_browser.model import FileChange, Home, Session, Transcript, Turn
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.config_edits import Edit
from codex_browser.sources.json_values import Json, mapping, text
from codex_browser.sources.own_worktrees import SettingsFiles


class Launcher(Protocol):
    """Opens sessions in their agent.

    A `directory` is absolute, or None for the session's own. Given `arguments` go last.
    """

    settings_files: SettingsFiles = SettingsFiles()  # those that follow into a worktree of ours
    resume_risks_session: bool = False  # the agent may delete it, so we keep a copy first

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        """Return the command that resumes a session with the provider and model that it had."""

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch | None:
        """Return a command that forks as it opens, or None if `fork` has to come first."""
        return None

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        """Make a fork that ends with `last`, or where the session does, and return its id."""

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        """Return the command for a new session. The prompt is only text, and may be empty."""

    def as_text(self, prompt: str) -> str:
        """Escape whatever the agent would take for a command, or for a file to attach."""
        return as_plain_text(prompt)

    def resume_prompt(self, session: Session, prompt: str) -> Sequence[str]:
        """Return the last arguments of a resume that sends a prompt, or none if it cannot."""
        return ()

    def is_at_prompt(self, view: PaneView) -> bool:
        """Return whether the cursor is certainly at the start of the agent's message box."""
        return False


def own_directory(home: Home, session: Session, directory: str | None) -> str:
    """Return where to resume, for an agent that goes on only where the session began."""
    own = session.recorded_cwd
    if directory and own and not same_file(directory, own):
        raise BrowserError(
            f"{home.agent.title} resumes a session only in its own directory, {own}. "
            "Fork it or hand it off to go on in another."
        )
    return own or directory or current_directory()


def as_plain_text(prompt: str, special: str = "/!@&$-") -> str:
    """Escape a first character that would make a prompt a command, a file or an option."""
    return f"\\{prompt.lstrip()}" if prompt.lstrip().startswith(tuple(special)) else prompt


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


class TurnTrees(Struct, frozen=True):
    """The working tree around a turn, as the ids of git trees. Those may have expired since."""

    before: str | None = None
    after: str | None = None
    folder: str = ""  # if they are right for only this folder of the repository


class Snapshots(Protocol):
    """Says exactly what a turn changed, for an agent that snapshots the files."""

    def object_folders(self, session: Session) -> Sequence[str]:
        """Return the folders of git objects that hold its trees, besides the repository's own."""

    def trees(self, turn: Turn) -> TurnTrees: ...

    def changes(self, turn: Turn) -> Sequence[FileChange] | None:
        """Return all that changed between a turn's trees, if the agent wrote that down too."""


SERVER_NAME = APP_NAME

Step = Launch | Edit


class Server(Struct, frozen=True):
    command: Sequence[str]
    variables: Mapping[str, str]

    def as_entry(self) -> Json:
        """Return the `command`, `args` and `env` that most agents' settings have."""
        program, *arguments = self.command
        return {"command": program, "args": arguments, "env": dict(self.variables)}

    @classmethod
    def from_entry(cls, entry: object) -> "Server | None":
        """Read what `as_entry` writes. Return None if there is no entry."""
        if not (fields := mapping(entry)):
            return None
        arguments = fields.get("args")
        command = [fields.get("command"), *(arguments if isinstance(arguments, list) else [])]
        return cls([text(word) for word in command], mapping(fields.get("env")))


class McpServers(Protocol):
    """Adds our MCP server to the user's own in an agent. A project's settings are left alone."""

    home_variables: Sequence[str]  # by which the agent's home is found
    # Set where `registered` has to run the agent, which writes to its home: the command to ask.
    listed_by: str | None = None

    def registered(self) -> Server | None:
        """Return our server as the agent's settings have it, if they do."""

    def why_unused(self) -> str | None:
        """Name the setting that keeps the agent from starting the server that is registered."""
        return None

    def plan_add(self, server: Server) -> Sequence[Step]:
        """Plan to register the server, in place of any that is registered."""

    def plan_remove(self) -> Sequence[Step]: ...


class ChatPlugin(Protocol):
    """Has an agent's Telegram bot pass the job commands on to us."""

    def plan_add(self, relay: Server) -> Sequence[Step]:
        """Plan to install a plugin that starts `relay`, in place of any that is installed."""

    def plan_remove(self) -> Sequence[Step]:
        """Plan to remove the plugin. There are no steps if it is not installed."""
