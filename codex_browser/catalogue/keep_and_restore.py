"""Which sessions we keep a copy of, and putting one back when its agent needs it.

A pinned, archived or tagged session is kept, with its subagents, and so is any other if the person
keeps everything. Its copy goes when the mark does, unless the agent has swept the original by then:
only a delete removes the last copy of a session. One that a resume puts at risk is held, which is
like a mark that stays.
"""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from codex_browser.base import log
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.cache_folder import open_catalogue, write_lock
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.kept import Copy, KeptCopies, versions_of
from codex_browser.catalogue.summaries import affected_sessions, write_summaries
from codex_browser.model import Session, Unit
from codex_browser.sources.abilities import Family
from codex_browser.sources.protocol import Labels, Source

_RETRY_SECONDS = 60
_FEW_SESSIONS = 100  # which are looked up one by one


class Keeper:
    """Keeps a home's copies current for the watcher, at little cost while nothing changes."""

    def __init__(self, source: Source) -> None:
        self._home = IndexedHome(source)
        self._seen: object = None
        self.problem = ""  # why a copy could not be made

    def poll(self) -> bool:
        """Update the copies if the index or the marks changed. Return whether `problem` did."""
        index = self._home
        if not index.source.sweeps:
            return False
        with open_catalogue(index.home) as tables:
            revision = tables.revision()
        retry = time.monotonic() // _RETRY_SECONDS if self.problem else None
        state = (revision, index.labels_now(), index.kept.keeps_everything(), retry)
        if state == self._seen:
            return False
        index.refresh()
        self._seen = state
        before = self.problem
        problems = keep_marked(index)
        self.problem = problems[0] if problems else ""
        return self.problem != before


def keep_marked(index: IndexedHome) -> list[str]:
    """Bring the copies in line with the marks and the home. Return what went wrong, if anything."""
    if not index.source.sweeps:
        return []
    try:
        copies = index.kept.read()
        marked = _wanted(index, index.labels)
        if not (marked or copies):
            return []
        index.kept.forget_removed(copies.keys() - index.sessions.keys())  # by a killed delete
        wanted = {session.id for session in _with_subagents(index, marked)}
        unwanted = [
            index.sessions[session_id]
            for session_id in copies.keys() - wanted
            if session_id in index.sessions
        ]
        staying = _release(index, unwanted)
    except (BrowserError, OSError) as error:
        return [f"Marked sessions are not being copied. {log.describe(error)}"]
    failures = keep(index, marked + staying)
    return [f"Session {session.id}: {reason}" for session, reason in failures[:3]]


def keep(index: IndexedHome, sessions: Sequence[Session]) -> list[tuple[Session, str]]:
    """Update the copies of these sessions and their subagents. Return those that failed."""
    if not (index.source.sweeps and sessions):
        return []
    sessions = _with_subagents(index, sessions)
    try:
        failures = {}
        if outdated := _outdated(index, sessions, index.kept.read()):
            sessions = [session for session, _ in outdated]
            with index.kept.locked():
                before = _swept_units(index, outdated)
                failures = index.kept.update(outdated)
                after = _swept_units(index, outdated)
            _note_packed(index, before, after)
    except (BrowserError, OSError) as error:
        failures = {session.id: log.describe(error) for session in sessions}
    problem = f"Cannot keep a copy, so {index.agent.title} may still delete it."
    # One that only we hold has its copy, even if there is no room to compress that.
    failed = [session for session in sessions if session.id in failures and not session.kept]
    return [(session, f"{problem} {failures[session.id]}") for session in failed]


def _swept_units(
    index: IndexedHome, sessions: Sequence[tuple[Session, Sequence[Unit]]]
) -> dict[str, Unit]:
    """Return the units of those sessions that only we hold, as they are now, by key."""
    swept = [unit for session, units in sessions if session.kept for unit in units]
    return {unit.key: unit for unit in map(index.kept.current, swept) if unit}


def _note_packed(index: IndexedHome, before: Mapping[str, Unit], after: Mapping[str, Unit]) -> None:
    """Tell the index that these units were only compressed, so that it need not read them again."""
    packed = [unit for key, unit in after.items() if key in before and unit != before[key]]
    if not packed:
        return
    with (
        suppress(BrowserError),  # they are then read again
        write_lock(index.home),
        open_catalogue(index.home, writing=True) as tables,
    ):
        noted = []
        for unit in packed:
            for stored in tables.units(key=unit.key):
                if stored.complete and stored.unit == before[unit.key]:
                    outline = replace(tables.outline(stored), unit=unit)
                    noted.append(tables.put_outline(outline, len(outline.passages), stored.shard))
        write_summaries(index.source, tables, affected_sessions(tables, noted))


def hold(index: IndexedHome, session: Session) -> None:
    """Keep a session that is in the home until it is deleted here. Raise if it cannot be copied."""
    try:
        with index.kept.locked():
            index.kept.hold(session)
    except OSError as error:
        raise BrowserError(f"Cannot keep a copy of the session. {log.describe(error)}") from error
    if failures := keep(index, [session]):
        raise BrowserError(failures[0][1])


def _wanted(index: IndexedHome, labels: Labels) -> list[Session]:
    """Return the sessions to keep, without their subagents."""
    sessions = index.sessions.values()
    if index.kept.keeps_everything():
        # A source may pass over one that is only kept for being in its agent's archive.
        return [s._replace(archived=False) if s.archived else s for s in sessions]
    held = [session_id for session_id, copy in index.kept.read().items() if copy.held]
    ids = {*labels.pinned, *labels.archived, *labels.tags, *held}
    return [session for session in sessions if session.marked or session.id in ids]


def put_back(index: IndexedHome, session: Session) -> Session:
    """Put a swept session back in its agent's home. Return it with the paths that it has there."""
    is_missing = not all(map(os.path.exists, session.files))  # swept since it was listed
    if index.kept.exist() and (index.kept.is_swept(session) or is_missing):
        put_back_from(index.kept, _with_subagents(index, [session]))
    return index.kept.at_home(session)


def put_back_from(copies: KeptCopies, family: Family) -> None:
    """Put the files that only these copies still have back into the home."""
    try:
        with copies.locked():
            for session in reversed(family):
                copies.put_back(session)
    except OSError as error:
        raise BrowserError(f"Cannot put the session back. {log.describe(error)}") from error


def _with_subagents(index: IndexedHome, sessions: Sequence[Session]) -> list[Session]:
    by_id = {session.id: session for session in sessions}
    for subagents in index.descendants(sessions).values():
        for subagent in subagents:
            by_id.setdefault(subagent.id, subagent)
    return list(by_id.values())


def _units(index: IndexedHome, session_ids: Sequence[str]) -> dict[str, list[Unit]]:
    units: dict[str, list[Unit]] = {session_id: [] for session_id in session_ids}
    with open_catalogue(index.home) as tables:
        if len(units) > _FEW_SESSIONS:
            rows = tables.units()
        else:
            rows = [row for session_id in units for row in tables.units(session=session_id)]
    for stored in rows:
        if stored.session in units:
            units[stored.session].append(stored.unit)
    return units


def _outdated(
    index: IndexedHome, sessions: Sequence[Session], copies: Mapping[str, Copy]
) -> list[tuple[Session, Sequence[Unit]]]:
    """Return the sessions that have changed since they were copied, each with its units."""
    units = _units(index, [session.id for session in sessions])
    files_of = index.source.session_files()
    outdated: list[tuple[Session, Sequence[Unit]]] = []
    for session in sessions:
        if copy := copies.get(session.id):
            is_outdated = (
                copy.units != versions_of(units[session.id])
                or session.kept != copy.packed
                or any(index.kept.lacks(copy, unit) for unit in units[session.id])
            )
        else:
            is_outdated = bool(files_of(index.kept.at_home(session)))
        if is_outdated and units[session.id]:
            outdated.append((session, units[session.id]))
    return outdated


def _release(index: IndexedHome, sessions: Sequence[Session]) -> list[Session]:
    """Drop the copies of those unmarked sessions that are whole in the home. Return the others."""
    if index.labels.problems:  # any of them may be marked
        return list(sessions)
    spare = [session for session in sessions if not index.kept.is_swept(session)]
    released: set[str] = set()
    if spare:
        with index.kept.locked():
            # Both are read again, since another instance or the agent may have been quicker.
            labels = index.labels_now()
            in_home = {unit.key for unit in index.source.units().units}
            wanted = {session.id for session in _with_subagents(index, _wanted(index, labels))}
            for session_id, units in _units(index, [session.id for session in spare]).items():
                is_whole = bool(units) and all(unit.key in in_home for unit in units)
                if is_whole and session_id not in wanted and not labels.problems:
                    released.add(session_id)
            index.kept.release(released)
    return [session for session in sessions if session.id not in released]
