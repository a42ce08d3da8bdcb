"""What the rest of the program asks of an agent's home."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager
from enum import Enum
from functools import cache, cached_property
from glob import iglob
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, field

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.model import Agent, Entry, Goal, Home, Passage, Presence, Session, Turn, Unit
from codex_browser.sources.abilities import (
    ChatPlugin,
    Launcher,
    Manager,
    McpServers,
    Memories,
    Retention,
    Snapshots,
)
from codex_browser.sources.headless import Headless
from codex_browser.sources.hooks import Hooks

_UNKNOWN_FORMAT = "is in a newer format than codex-browser knows"


class BusyError(BrowserError):
    """The home cannot be read just now. What is known of it stays, and it is tried again."""


class UnableError(BrowserError):
    """A source lacks the ability that an action takes."""


class Ability(Enum):
    """What a source may do besides reading. Each is named after the method that provides it."""

    LAUNCHER = "open sessions"
    HEADLESS = "run sessions without a terminal"
    MANAGER = "change sessions"
    HOOKS = "install hooks"
    MCP_SERVERS = "register an MCP server"
    CHAT_PLUGIN = "route jobs through a Telegram bot"
    MEMORIES = "read memories"
    RETENTION = "change how long sessions are kept"


class Listing(Struct, frozen=True):
    units: Sequence[Unit]
    problems: Sequence[str] = ()  # what could not be listed, and why


# What is known of the last few long units stays in memory, so that an append touches only the end.
LONG_UNIT = 200  # passages
CACHED_UNITS = 4
# A result can arrive after the next turn has begun, so the last turns may still change.
OPEN_TURNS = 3


class Outline(Struct, frozen=True):
    """What the catalogue keeps of a unit."""

    unit: Unit
    session: str | None  # None for a unit that is no session, or no part of one
    notes: Any = None  # the source's own JSON: what a header says, and how far it has read
    passages: Sequence[Passage] = ()
    complete: bool = False  # scanned, and not only peeked at
    # A session is arranged again when a unit changes that offers a name which it needs.
    # Every unit offers its key.
    needs: Sequence[str] = ()
    offers: Sequence[str] = ()
    problem: str | None = None
    started_over: bool = False  # its scan could not go on from the earlier one; it is not stored


class Arrangement(Struct, frozen=True):
    """A session with its turns in order. `summarise` then adds whatever follows from the turns."""

    session: Session
    turns: Sequence[Turn]


class Labels(Struct, frozen=True):
    """Names, marks and tags that are stored outside the conversations, by session id."""

    names: Mapping[str, str] = field(default_factory=dict)
    pinned: Set[str] = frozenset()
    archived: Set[str] = frozenset()  # besides those that are arranged as archived
    imported: Set[str] = frozenset()
    tags: Mapping[str, Set[str]] = field(default_factory=dict)
    parents: Mapping[str, str] = field(default_factory=dict)  # of subagents that do not name theirs
    goals: Mapping[str, Goal] = field(default_factory=dict)
    problems: Sequence[str] = ()  # stores that could not be read, so that a pin may be missing


class Setting(Struct, frozen=True):
    """A setting of the agent's, with the level of its configuration that it comes from."""

    name: str
    value: str
    origin: str  # the level that it comes from, and its file
    overrides: Sequence[str] = ()


class Diagnosis(Struct, frozen=True):
    """What `doctor` reports that only the source can know."""

    files: Mapping[str, int]  # those that hold sessions, with their sizes
    version: str | None = None  # of the agent's program
    supports: Mapping[str, bool | None] = field(default_factory=dict)  # None where unknown
    database: str | None = None
    without_database: str = ""  # what follows from having none, for an agent that may have one
    unreadable: Sequence[str] = ()
    problems: Sequence[str] = ()
    settings: Sequence[Setting] = ()  # that bear on our hooks, in the current directory


OnPassage = Callable[[Passage, Sequence[Entry]], object]
Finder = Callable[[str], Sequence[Outline]]  # the units that offer a name
FileContent = Path | Iterable[bytes]  # a file to link or copy, or the bytes for a new one
SessionFiles = Callable[[Session], Mapping[str, FileContent]]  # by path in the home, with "/"


class Reader(Protocol):
    """The part of a source that knows what is inside its units."""

    def peek(self, unit: Unit) -> Outline:
        """Read just enough of a unit to list its session before it is scanned."""

    def scan(self, unit: Unit, earlier: Outline | None, on_passage: OnPassage) -> Outline:
        """Read what is new since `earlier`. `on_passage` gets each new or changed passage."""

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        """Make one session of its units, with forks, reverts and branches in one row of turns."""

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        """Yield the entries of each passage, the same that `scan` found."""

    def skim(self, unit: Unit, passages: Sequence[Passage], words: Sequence[str]) -> list[Passage]:
        """Return the passages that may have these lower-case words in a row, without parsing."""
        return list(passages)

    def prose(self, unit: Unit, first: int = 0) -> Iterator[list[Entry]]:
        """Yield the prompts and answers of each stretch of a unit, from stretch `first` on.

        A first run makes these searchable before it scans. See `Source.reads_prose_first`.
        """
        return iter(())


class Source(Reader, Protocol):
    """One home. Reading changes nothing in it, and may happen in any thread or process."""

    home: Home
    # Whether a session holds its whole history, so that what it `needs` may be deleted before it.
    self_contained: bool = False
    # Where no delete can be undone: what a plan for one is refused with.
    why_no_trash: str | None = None
    # Whether the agent deletes old sessions by itself, so that we keep a copy of marked ones.
    sweeps: bool = False
    # Whether it has a `prose` that is much quicker than `scan`.
    reads_prose_first: bool = False

    def units(self) -> Listing:
        """List all that the home holds now. This is asked often, so it reads no contents."""

    def current(self, unit: Unit) -> Unit | None:
        """Return one unit as it is now, or None if it is no longer there."""

    def labels(self) -> Labels:
        """Return the agent's own labels. This is asked every second, so it should be quick."""
        return Labels()

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        """Return the sessions that a running agent has open."""
        return {}

    def knows_what_is_open(self) -> bool:
        """Return False if `live` has to guess, so that the `state` hook is trusted instead."""
        return True

    def live_folders(self) -> Sequence[str]:
        """Return the small folders in which a change may change `live`."""
        return ()

    def watch_paths(self) -> Sequence[str]:
        """Return the folders in which a change may change `units`."""
        return ()

    def stores(self, path: str) -> bool:
        """Return whether a file, under any name, is one in which the agent keeps sessions."""
        return any(same_file(path, stored) for stored in {unit.path for unit in self.units().units})

    def is_remnant(self, unit: Unit) -> bool:
        """Return whether the agent has deleted its session, and left this behind."""
        return False

    def copies(self, session_ids: Sequence[str]) -> list[str]:
        """Return the other sessions that hold only their turns, and so are erased with them."""
        return []

    def is_shared(self, name: str) -> bool:
        """Return whether one of the `session_files` also serves unrelated sessions."""
        return False

    def session_files(self) -> SessionFiles:
        """Return a function that finds the files to keep of a session. It serves one batch.

        The source must be able to read the session from a folder that has only these files.
        """

        def files_of(session: Session) -> dict[str, Path]:
            paths = filter(Path.is_file, map(Path, session.files))
            return {path.relative_to(self.home.path).as_posix(): path for path in paths}

        return files_of

    def diagnose(self) -> Diagnosis:
        listing = self.units()
        files = Counter[str]()
        for unit in listing.units:
            files[unit.path] += unit.size
        return Diagnosis(files, unreadable=listing.problems)

    def explain(self, reference: str, session: Session | None) -> str | None:
        """Say why the agent's own list hides a session or, without one, why none was found."""
        return None

    # Abilities. A source leaves out what its agent has no way to do, and the action then says so.

    @property
    def abilities(self) -> frozenset[Ability]:
        """The abilities whose methods this source defines. Asking loads and starts nothing."""
        return _abilities_of(type(self))

    def why_unable(self, ability: Ability) -> str | None:
        """Return what to tell the user if the source lacks this ability."""
        return None if ability in self.abilities else str(self._unable(ability))

    def launcher(self) -> Launcher:
        raise self._unable(Ability.LAUNCHER)

    def headless(self) -> Headless:
        raise self._unable(Ability.HEADLESS)

    def manager(self) -> AbstractContextManager[Manager]:
        raise self._unable(Ability.MANAGER)

    def hooks(self) -> Hooks:
        raise self._unable(Ability.HOOKS)

    def mcp_servers(self) -> McpServers:
        raise self._unable(Ability.MCP_SERVERS)

    def chat_plugin(self) -> ChatPlugin:
        raise self._unable(Ability.CHAT_PLUGIN)

    def memories(self) -> Memories:
        raise self._unable(Ability.MEMORIES)

    def retention(self) -> Retention:
        raise self._unable(Ability.RETENTION)

    def snapshots(self) -> Snapshots | None:
        """Return the agent's snapshots. Without them, changes come from edits and commits."""
        return None

    def _unable(self, ability: Ability) -> UnableError:
        return UnableError(f"codex-browser cannot {ability.value} for {self.home.agent.title}.")


@cache
def _abilities_of(source_class: type) -> frozenset[Ability]:
    abilities = set()
    for ability in Ability:
        method = ability.name.lower()
        if getattr(source_class, method) is not getattr(Source, method):
            abilities.add(ability)
    return frozenset(abilities)


# Takes the program, the folders to leave writable, and an empty folder for the sandbox's own files.
# Returns the words to put before a command.
SandboxPrefix = Callable[[str, Sequence[str], str], list[str]]


class Driver(Struct, frozen=True):
    """Finds and opens an agent's homes. It is light, so that an absent agent costs nothing."""

    agent: Agent
    usual_homes: Callable[[], Sequence[str]]  # by its variables or defaults; they need not exist
    recognises: Callable[[str], bool]  # whether a folder is one of its homes
    open: Callable[[Home], Source]
    in_profile: str | None = None  # where its home is within a person's folder on Windows
    # For an agent whose program can confine any command. See `jobs/sandbox.py`.
    sandbox_prefix: SandboxPrefix | None = None


def has_any(folder: str, patterns: Iterable[str]) -> bool:
    """Return whether a folder has a path that matches one of these globs."""
    return any(any(iglob(pattern, root_dir=folder)) for pattern in patterns)


class LazySource(Source):
    """A source that imports its parser only when a unit is first read."""

    @abstractmethod
    def load_reader(self) -> Reader:
        """Import the parser and return a reader. It is called on first use, so opening is cheap."""

    @cached_property
    def _reader(self) -> Reader:
        return self.load_reader()

    def peek(self, unit: Unit) -> Outline:
        return self._reader.peek(unit)

    def scan(self, unit: Unit, earlier: Outline | None, on_passage: OnPassage) -> Outline:
        return self._reader.scan(unit, earlier, on_passage)

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        return self._reader.arrange(own, find)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        return self._reader.read(unit, passages)

    def skim(self, unit: Unit, passages: Sequence[Passage], words: Sequence[str]) -> list[Passage]:
        return self._reader.skim(unit, passages, words)

    def prose(self, unit: Unit, first: int = 0) -> Iterator[list[Entry]]:
        return self._reader.prose(unit, first)


def require_home(home: Home) -> None:
    """Raise unless the home exists, so that writing never creates a mistyped one."""
    if not os.path.isdir(home.path):
        raise BrowserError(f"{home.path} does not exist. Name the home with --home.")


def unknown_format(store: str, sign: str = "") -> str:
    """Return the problem to report for a store that is newer than we know, or that we skip."""
    reason = f" ({sign})" if sign else ""
    return f"{store} {_UNKNOWN_FORMAT}{reason}, so sessions may be missing or out of date."


def is_unknown_format(problem: str | None) -> bool:
    return _UNKNOWN_FORMAT in (problem or "")


def newer_version(version: object, newest_known: int) -> str | None:
    """Return the problem of a session whose header has this version, if it is a newer one."""
    if version is None or (isinstance(version, int) and version <= newest_known):
        return None
    return unknown_format("This session", f"version {version!s:.20}")
