"""Chooses the few sessions, and the parts of them, worth reading to explain some lines."""

import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from codex_browser.base.errors import BrowserError
from codex_browser.base.recorded_paths import is_within, pure_path
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.library import Library
from codex_browser.changes.attribution import CLOCK_SLACK, began_before, changed_texts
from codex_browser.changes.blame import Arrival, File
from codex_browser.changes.git import Repository, is_object_id
from codex_browser.changes.repository_paths import in_scope
from codex_browser.model import (
    Entry,
    FileChange,
    Passage,
    Session,
    ToolCall,
    Transcript,
    Turn,
    Unit,
)
from codex_browser.model.transcript import Reader

# A shell edit leaves no trace in the catalogue, so the sessions just before a commit are tried.
_LATEST_SESSIONS = 2


class Candidates:
    """The sessions that may have changed a repository, latest first, from the catalogue alone."""

    def __init__(
        self, library: Library, repository: Repository, among: Sequence[Session] | None = None
    ) -> None:
        """Choose from the whole library, or only from the sessions in `among`."""
        ids = None if among is None else [session.id for session in among]
        self._library = library
        self._repository = repository
        self._patched: dict[str, str] = {}
        self._in_git: dict[str, str] = {}
        self._commits: dict[str, list[str]] = {}
        for index in library.homes:
            if index.sessions:
                with open_catalogue(index.home) as tables:
                    self._patched |= tables.patched_files(ids)
                    self._in_git |= tables.git_files(ids)
                    self._commits |= tables.announced_commits(ids)
        considered = library.sessions.values() if among is None else among
        sessions = sorted(considered, key=lambda session: -session.updated_at)
        self._sessions = list(filter(self._belonging(sessions), sessions))
        self._everywhere = sessions

    def _belonging(self, sessions: Sequence[Session]) -> Callable[[Session], bool]:
        """Return a test of whether a session worked on this repository.

        Where a session's directory is gone, the repository may be that one, moved.
        """
        root = self._repository.root
        inside = in_scope("repository", root)
        exists = cache(os.path.isdir)
        first_commits = {session.commit or "" for session in sessions}
        feed = "\n".join(filter(is_object_id, first_commits)).encode()
        described = self._repository.git.text("cat-file", "--batch-check", feed=feed)
        here = {line.split()[0] for line in described.splitlines() if " commit " in line}

        def belongs(session: Session) -> bool:
            if session.commit in here or f"{root}/" in self._patched.get(session.id, ""):
                return True
            may_be = not session.commit or session.repo == os.path.basename(root)
            return (may_be and not exists(session.cwd or "")) or inside(session)

        return belongs

    def committers(self, arrival: Arrival) -> list[Session]:
        """Return the sessions that name the commit, or else were in a turn when it was made."""
        if not arrival.commit:
            return []
        naming = []
        for session_id, announced in self._commits.items():
            if arrival.commit.startswith(tuple(announced)) and session_id in self._library.sessions:
                naming.append(self._library.sessions[session_id])
        if naming:
            return naming
        moments = {arrival.time, arrival.authored}
        return [session for session in self._sessions if self.was_busy(session, moments)]

    def was_busy(self, session: Session, moments: Collection[float]) -> bool:
        """Return whether the session was in a turn at one of these moments."""

        def spans(start: float | None, end: float | None) -> bool:
            first = (start or 0) - CLOCK_SLACK
            return any(first <= moment <= (end or moment) + CLOCK_SLACK for moment in moments)

        return spans(session.created_at, session.updated_at) and any(
            spans(turn.started_at, turn.ended_at) for turn in self._turns(session)
        )

    def patchers(
        self, files: Sequence[File], latest: Arrival, may_have: Callable[[Session], bool]
    ) -> Iterator[Session]:
        """Yield the sessions with a patch that changes one of the lines."""
        for session in self._changing(self._patched, files, latest):
            if may_have(session) and self.has_a_line(session, files, latest):
                yield session

    def has_a_line(self, session: Session, files: Sequence[File], latest: Arrival) -> bool:
        """Return whether one of its patches changes one of the lines."""
        with suppress(OSError, BrowserError):  # the list says what is wrong with it
            return self._adds_a_line(session, files, latest)
        return False

    def active_since(self, moment: float) -> list[Session]:
        return [session for session in self._sessions if session.updated_at >= moment]

    def idle_since(self, moment: float) -> list[Session]:
        return [session for session in self._sessions if session.updated_at < moment]

    def changed_by(self, session: Session, paths: Container[str]) -> set[str]:
        """Return those of the relative paths that its patches, commits or checkpoints changed."""
        changed = f"{self._patched.get(session.id, '')}\n{self._in_git.get(session.id, '')}"
        matching = set()
        for path in changed.replace("\\", "/").split("\n"):
            while path:  # the repository may have been somewhere else
                if path in paths:
                    matching.add(path)
                path = path.partition("/")[2]
        return matching

    def others(self, files: Sequence[File], latest: Arrival) -> Iterator[Session]:
        """Yield the sessions that may have written the lines by shell commands."""
        unpatched = {}
        for session_id, paths in self._in_git.items():
            patched = self._patched.get(session_id, "").split("\n")
            unpatched[session_id] = "\n".join(set(paths.split("\n")).difference(patched))
        deadline = latest.time + CLOCK_SLACK
        before = [session for session in self._sessions if session.created_at <= deadline]
        yield from before[:_LATEST_SESSIONS]
        yield from self._changing(unpatched, files, latest)

    def nearby(self, latest: Arrival) -> list[Session]:
        """Return all that ran in the repository, or in a folder above it, before the lines came."""
        belonging = {session.id for session in self._sessions}
        is_above = cache(lambda cwd: bool(cwd) and is_within(self._repository.root, cwd))
        return [
            session
            for session in self._everywhere
            if not latest.commit or session.created_at <= latest.time + CLOCK_SLACK
            if session.id in belonging or is_above(session.cwd)
        ]

    def made_calls(self, session: Session, latest: Arrival) -> bool:
        """Return whether it may have used a tool before the lines came."""
        if session.turn_count is None or session.problem or session.skipped_lines:
            return True
        turns = (turn for turn in self._turns(session) if began_before(turn, latest))
        return any(passage.calls for turn in turns for passage in turn.passages)

    def _changing(
        self, changed: dict[str, str], files: Sequence[File], latest: Arrival
    ) -> Iterator[Session]:
        endings = [f"/{name}\n" for file in files for name in file.names]
        for session in self._sessions:
            if not latest.commit or session.created_at <= latest.time + CLOCK_SLACK:
                paths = _as_lines(changed.get(session.id, ""))
                if any(ending in paths for ending in endings):
                    yield session

    def _adds_a_line(self, session: Session, files: Sequence[File], latest: Arrival) -> bool:
        """Look for a patch to the lines from the last turn back, following files to older names."""
        texts: dict[str, set[str]] = {}
        for file in files:
            for name in file.names:
                texts.setdefault(f"/{name}\n", set()).update(file.wanted_texts)
        for turn in reversed(self._turns(session)):
            paths = _as_lines("\n".join(turn.changed))
            if not any(ending in paths for ending in texts):
                continue
            for change in reversed(self._changes(session, turn)):
                path = _as_lines(change.path)
                wanted: set[str] = set()
                for ending, lines in texts.items():
                    if path.endswith(ending):
                        wanted |= lines
                if began_before(turn, latest) and wanted & changed_texts(change.hunks):
                    return True
                if wanted and change.old_path:
                    texts[_as_lines(change.old_path)] = wanted
        return False

    def _turns(self, session: Session) -> list[Turn]:
        with open_catalogue(self._library.home_of(session).home) as tables:
            return [turn for _, turn in tables.turns(session=session.id) if not turn.inherited]

    def _changes(self, session: Session, turn: Turn) -> list[FileChange]:
        source = self._library.home_of(session).source
        read = source.read(turn.unit, [passage for passage in turn.passages if passage.changed])
        calls = (entry for entries in read for entry in entries if isinstance(entry, ToolCall))
        return [change for call in calls if call.applied for change in call.changes]


def starter_of(library: Library, session: Session) -> Session:
    """Return the session that the person spoke to, whose timeline has its subagents' edits."""
    seen = {session.id}
    with suppress(KeyError):
        while True:
            parents = library.home_of(session).labels.parents
            parent = library.sessions[session.parent or parents[session.id]]
            if parent.id in seen:
                break
            session = parent
            seen.add(parent.id)
    return session


def _as_lines(paths: str) -> str:
    """Put each path between a slash and a newline, so one search finds any ending in a name."""
    return f"/{paths}\n".replace("\n", "\n/").removesuffix("/").replace("\\", "/")


# Shell commands that edit or commit without saying so are looked for in this many passages.
_LATEST_PASSAGES = 40


def narrowed(
    whole: Transcript, read: Reader, paths: Iterable[str], until: Arrival, kept: Collection[int]
) -> Transcript:
    """Return a transcript that ends when the lines arrived, and has no patches to other files.

    The turns whose numbers are in `kept` are read whatever they changed.
    """
    last = max((turn.number for turn in whole.turns if _matters(turn, until)), default=0)
    turns = whole.turns[:last]
    passages = [(turn.unit, passage) for turn in turns for passage in turn.passages]
    latest = {(unit.key, passage.number) for unit, passage in passages[-_LATEST_PASSAGES:]}
    for turn in turns:
        if turn.number in kept:
            latest.update((turn.unit.key, passage.number) for passage in turn.passages)
    names = _with_former_names(passages, read, set(map(_name, paths)))

    def is_needed(unit: Unit, passage: Passage) -> bool:
        is_latest = (unit.key, passage.number) in latest
        return is_latest or bool(passage.commits) or _touches(passage, names)

    def read_needed(unit: Unit, wanted: Sequence[Passage]) -> Iterator[list[Entry]]:
        needed = read(unit, [passage for passage in wanted if is_needed(unit, passage)])
        for passage in wanted:
            entries = next(needed) if is_needed(unit, passage) else []
            yield [_with_changes_to(names, entry) for entry in entries]

    return Transcript(whole.agent, whole.session, turns, read_needed)


def is_read_whole(transcript: Transcript) -> bool:
    """Return whether a narrowed transcript is short enough to have kept all its commands."""
    return len(transcript.passages) <= _LATEST_PASSAGES


def _matters(turn: Turn, arrival: Arrival) -> bool:
    return began_before(turn, arrival) or (arrival.commit or "").startswith(tuple(turn.commits))


def _name(path: str) -> str:
    """Return a file's name alone, as the repository may have been somewhere else."""
    return pure_path(path).name


def _touches(passage: Passage, names: set[str]) -> bool:
    return not names.isdisjoint(map(_name, passage.changed))


def _with_former_names(
    passages: Sequence[tuple[Unit, Passage]], read: Reader, names: set[str]
) -> set[str]:
    for unit, passage in reversed(passages):
        if len(passage.changed) > 1 and _touches(passage, names):
            calls = [entry for entry in next(read(unit, [passage])) if isinstance(entry, ToolCall)]
            for change in reversed([change for call in calls for change in call.changes]):
                if change.old_path and _name(change.path) in names:
                    names = names | {_name(change.old_path)}
    return names


def _with_changes_to(names: set[str], entry: Entry) -> Entry:
    if not isinstance(entry, ToolCall):
        return entry
    return entry._replace(
        changes=[change for change in entry.changes if _name(change.path) in names]
    )
