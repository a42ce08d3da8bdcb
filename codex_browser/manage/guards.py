"""The guards against changing a session: a pin, a running agent or a fork, in any home.

One session can be in several homes of an agent: as a copy, as a hard link, or in a folder that
they share. Each home has its own pins and locks, so all of them are asked.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base import processes, wsl
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.base.settings import read_settings
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.kept import KeptCopies, list_units
from codex_browser.manage.moved_homes import pins_left_behind
from codex_browser.manage.trash import Trash, Trashed
from codex_browser.model import Agent, Home, Presence, Session
from codex_browser.search.open_homes import OpenHomes
from codex_browser.sources import registry
from codex_browser.sources.abilities import Family
from codex_browser.sources.presence import presences
from codex_browser.sources.protocol import Labels, Source


class SessionPart(Struct, frozen=True):
    """One unit of a session."""

    session: str
    needs: Sequence[str]
    offers: Sequence[str]  # its key too
    path: str


def list_parts(source: Source, remnants: bool = True) -> list[SessionPart]:
    """List the units that a home has now. The catalogue may lag, so it only saves reading."""
    known: dict[str, SessionPart] = {}
    with suppress(BrowserError), open_catalogue(source.home) as tables:
        needs = tables.links(offered=False)
        offers = tables.links(offered=True)
        for stored in tables.units():
            if stored.session:
                unit = stored.unit
                names = [unit.key, *offers.get(stored.id, ())]
                needed = needs.get(stored.id, ())
                known[unit.key] = SessionPart(stored.session, needed, names, unit.path)
    parts = []
    for unit in list_units(source).units:
        if not remnants and source.is_remnant(unit):
            continue
        if unit.key in known:
            parts.append(replace(known[unit.key], path=unit.path))
        elif (outline := source.peek(unit)).session:
            names = [unit.key, *outline.offers]
            parts.append(SessionPart(outline.session, outline.needs, names, unit.path))
    return [replace(part, needs=()) for part in parts] if source.self_contained else parts


def dependants(parts: Sequence[SessionPart]) -> dict[str, set[str]]:
    """Map each session to the others whose history is partly in its units."""
    needing: defaultdict[str, set[str]] = defaultdict(set)
    forks: defaultdict[str, set[str]] = defaultdict(set)
    for part in parts:
        for name in part.needs:
            needing[name].add(part.session)
    for part in parts:
        for name in needing.keys() & part.offers:
            forks[part.session] |= needing[name] - {part.session}
    return dict(forks)


class OtherHome:
    """Another home of the same agent. It is read from disk, since it may have no index."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.path = source.home.path
        self.kept = KeptCopies(source)

    @cached_property
    def parts(self) -> list[SessionPart]:
        return list_parts(self.source)

    @cached_property
    def _files(self) -> Mapping[str, list[str]]:
        files = defaultdict(list)
        for part in self.parts:
            files[part.session].append(part.path)
        return dict(files)

    @cached_property
    def _indexed(self) -> IndexedHome:
        home = IndexedHome(self.source)
        with suppress(BrowserError):
            home.refresh()
        return home

    @cached_property
    def _labels(self) -> Labels:
        return _with_pins_left_behind(IndexedHome(self.source).labels_now(), self.source.home)

    @cached_property
    def trashed(self) -> list[Trashed]:
        return Trash(self.source.home).entries()

    @cached_property
    def trashed_ids(self) -> set[str]:
        return {session.id for entry in self.trashed for session in entry.sessions}

    def has(self, session: Session) -> bool:
        return session.id in self._files

    def shares(self, session: Session) -> bool:
        """Return whether removing the session's own files would take it from this home as well."""
        removed = set(map(_directory_entry, session.files))
        files = self._files.get(session.id, [])
        return bool(files) and all(_is_lost_with(path, removed) for path in files)

    def is_pinned(self, session: Session) -> bool:
        """Raise if this home has the session, and its pins cannot be read."""
        if not self.has(session):
            return False
        labels = self._labels
        _require_readable(labels, self.path)
        copy = self._indexed.sessions.get(session.id)
        return session.id in labels.pinned or (copy is not None and copy.pinned)

    def open_sessions(self, sessions: Mapping[str, Session]) -> dict[str, Presence]:
        """Return those of the sessions that an agent has open in this home."""
        held = {session.id: session for session in sessions.values() if self.has(session)}
        if not held:
            return {}
        return presences(self.source, {**held, **self._indexed.sessions})


def _with_pins_left_behind(labels: Labels, home: Home) -> Labels:
    try:
        return replace(labels, pinned=pins_left_behind(home).union(labels.pinned))
    except BrowserError as error:
        return replace(labels, problems=[*labels.problems, str(error)])


def _require_readable(labels: Labels, home: str) -> None:
    if labels.problems:
        raise BrowserError(f"Cannot tell whether it is pinned in {home}. {labels.problems[0]}")


def _why_blind(source: Source) -> str | None:
    """Return a refusal if the folders that show which sessions are open cannot be listed."""
    for folder in source.live_folders():
        try:
            os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            title = source.home.agent.title
            return f"Cannot tell whether {title} has it open. {folder}: {error.strerror}."
    return None


def why_hidden_by_wsl(source: Source) -> str | None:
    """Return a refusal for a home on Windows whose agent leaves no file while a session is open."""
    if not wsl.is_on_windows(source.home.path):
        return None
    if source.live_folders() and source.knows_what_is_open():
        return None
    title = source.home.agent.title
    return (
        f"Cannot tell whether {title} on Windows has it open, since WSL does not see Windows's "
        "processes. Delete it from Windows."
    )


def _directory_entry(path: str) -> str:
    """Return what removing this path removes. A link to a file is not followed."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _is_lost_with(path: str, removed: Set[str]) -> bool:
    return _directory_entry(path) in removed or os.path.realpath(path) in removed


class Guards:
    """The checks for one action on the sessions of `home`."""

    def __init__(self, index: IndexedHome, others: Iterable[Source] = ()) -> None:
        self.home = index
        self.others = [OtherHome(source) for source in others]

    @cached_property
    def _labels(self) -> Labels:
        return _with_pins_left_behind(self.home.labels_now(), self.home.home)

    def is_pinned(self, session: Session) -> bool:
        """Return whether any home pins the session.

        Raise if pins that could tell cannot be read.
        """
        if session.pinned or session.id in self._labels.pinned:
            return True
        _require_readable(self._labels, self.home.path)
        return any(other.is_pinned(session) for other in self.others)

    def presence(self, session: Session) -> Presence | None:
        """Return what has the session open now, in this home or in another."""
        if presence := self.home.live_now().get(session.id):
            return presence
        for other in self.others:
            if presence := other.open_sessions({session.id: session}).get(session.id):
                return presence
        return None

    def why_open(self, families: Sequence[Family]) -> dict[str, str]:
        """Return the refusal for each family that may be open, by the id of its first session."""
        reasons = self._why_open_in(self.home.source, self.home.live_now(), families)
        for other in self.others:
            if held := [family for family in families if any(map(other.has, family))]:
                live = other.open_sessions(self.home.sessions)
                reasons = self._why_open_in(other.source, live, held) | reasons
        title = self.home.agent.title
        for family in families:
            if family[0].id not in reasons and any(map(self._is_being_written, family)):
                reasons[family[0].id] = f"{title} has its file open. Quit that {title} first."
        return reasons

    def _why_open_in(
        self, source: Source, live: Mapping[str, Presence], families: Sequence[Family]
    ) -> dict[str, str]:
        if blind := _why_blind(source):
            return {family[0].id: blind for family in families}
        title = source.home.agent.title
        where = "" if source is self.home.source else f" in {source.home.path}"
        reasons = {}
        for family in families:
            if holders := [live[session.id] for session in family if session.id in live]:
                has = "has" if any(presence.certain for presence in holders) else "probably has"
                reasons[family[0].id] = f"{title} {has} it open{where}. Quit that {title} first."
        return reasons

    def _is_being_written(self, session: Session) -> bool:
        """Return whether an agent has the file open to write, with or without a lock."""
        # A database is open for the sake of any of its sessions.
        logs = [path for path in session.files if path.endswith(".jsonl")]
        return any(same_file(log, path) for log in logs for path in self._written_logs)

    @cached_property
    def _written_logs(self) -> list[str]:
        """The logs that the agent is writing, listed before the action starts one of its own."""
        paths = processes.files_being_written(self.home.agent.program)
        return [path for path in paths if path.endswith(".jsonl")]

    def require_closed(self, family: Family) -> None:
        """Raise if any of these sessions is open now."""
        if reason := self.why_open([family]).get(family[0].id):
            raise BrowserError(reason)

    def forks(self) -> dict[str, set[str]]:
        """Return, for each session, the others that would lose history if it were removed."""
        needed_by = defaultdict(set, dependants(list_parts(self.home.source)))
        for other in self.others:
            for session_id, forks in dependants(other.parts).items():
                session = self.home.sessions.get(session_id)
                if session and other.shares(session):
                    needed_by[session_id] |= forks
        return dict(needed_by)

    def sharing(self, sessions: Sequence[Session]) -> list[OtherHome]:
        """Return the homes that lose any of these sessions when this one does."""
        return [other for other in self.others if any(map(other.shares, sessions))]

    def copies_elsewhere(self, session: Session) -> list[str]:
        """Return the other homes and trashes that keep the session when it is deleted here."""
        places = []
        for other in self.others:
            if other.has(session) and not other.shares(session):
                places.append(other.path)
            if session.id in other.trashed_ids:
                places.append(f"the trash of {other.path}")
        return places

    def surviving_copies(self, session: Session) -> list[str]:
        """Return `copies_elsewhere`, or else the files that the session's own only link to."""
        targets = [os.path.realpath(path) for path in session.files if os.path.islink(path)]
        return self.copies_elsewhere(session) or targets


def guards_for(homes: OpenHomes, index: IndexedHome, sessions: Iterable[Session]) -> Guards:
    named = [*homes.scope.homes, *homes.scope.others]
    return Guards(index, other_homes(index.home, sessions, named))


def other_homes(
    home: Home, sessions: Iterable[Session], named: Iterable[Home] = ()
) -> list[Source]:
    """Open the same agent's other homes: `named`, usual, in the settings, or behind a link."""
    if home.sample:
        return []
    paths = [*_usual_paths(home.agent), *read_settings().homes, *_link_targets(home, sessions)]
    homes = [other for other in named if other.agent.name == home.agent.name]
    for path in dict.fromkeys(paths):
        driver = registry.recognise(path)
        if driver and driver.agent.name == home.agent.name:
            homes.append(registry.make_home(driver, path))
    by_cache: dict[str, Home] = {home.cache: home}
    for other in homes:
        by_cache.setdefault(other.cache, other)
    del by_cache[home.cache]
    return [registry.open_source(other) for other in by_cache.values()]


def _usual_paths(agent: Agent) -> Iterator[str]:
    """Yield the places where an agent has its homes unless it is told otherwise."""
    for driver in registry.DRIVERS:
        if driver.agent.name == agent.name:
            yield from driver.usual_homes()
            if driver.in_profile:  # the default, also while a variable names another
                yield os.path.join("~", driver.in_profile)
    for driver, path in registry.windows_homes():
        if driver.agent.name == agent.name:
            yield path


def _link_targets(home: Home, sessions: Iterable[Session]) -> Iterator[str]:
    """Yield the folders above each file that really lies outside the home."""
    own = Path(home.path).resolve()
    kept = Path(home.data).resolve()  # our copies are laid out like a home, but are none
    for session in sessions:
        for file in session.files:
            target = Path(os.path.realpath(file))
            if target.is_relative_to(own) or target.is_relative_to(kept):
                continue
            for folder in target.parents:
                yield str(folder)
