"""Removing every trace of sessions from our files, and naming those that are out of reach."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from codex_browser.base import stored_file
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.library import resolve
from codex_browser.manage import home_actions
from codex_browser.manage.guards import Guards, list_parts, other_homes
from codex_browser.manage.trash import Trash
from codex_browser.model import Home, Session
from codex_browser.search.open_homes import OpenHomes
from codex_browser.sources.abilities import Family
from codex_browser.sources.protocol import Source
from codex_browser.sources.registry import open_source


class Erasure(Struct, frozen=True):
    """These fields are a stored format. None holds a session's text."""

    ids: list[str]  # a session, then its subagents and any copies of them
    directories: list[str]  # where they ran, which leads to their checkpoints


class _Record(Struct, frozen=True):
    """The erasures that have begun, stored so that the next run can finish a killed one."""

    erasures: list[Erasure]


@contextmanager
def erasing(
    homes: OpenHomes, source: Source, families: Sequence[Family], notes: list[str]
) -> Iterator[None]:
    """Record an erasure, let the caller remove the sessions, then remove their other traces.

    It holds the trash's lock, and adds to the notes where text may still be.
    """
    with Trash(source.home).locked():
        erasures = read_erasures(source.home) + [_erasure(source, family) for family in families]
        _record(source.home, erasures)
        yield
        notes += _finish(homes, source, erasures)


def erase_from_indexes(homes: OpenHomes, sources: Iterable[Source]) -> list[str]:
    """Remove the words of every session that has left these homes. Return what went wrong."""
    notes = []
    for source in sources:
        try:
            if os.path.isdir(source.home.cache):
                homes.sync(source).erase()
        except BrowserError as error:
            notes.append(f"The index of {source.home.path} may still have its words. {error}")
    return notes


def finish_erasures(homes: OpenHomes) -> list[str]:
    """Finish the erasures that a killed run began. Return notes for the user."""
    notes = []
    for home in (*homes.scope.homes, *homes.scope.others):
        try:
            if record_path(home).exists():
                with Trash(home).locked():
                    if unfinished := _finish(homes, open_source(home), read_erasures(home)):
                        notes += ["Finishing a deletion that was cut short.", *unfinished]
        except (BrowserError, OSError) as error:
            notes.append(f"Cannot finish a deletion that was cut short. {error}")
    return notes


def _erasure(source: Source, family: Family) -> Erasure:
    ids = [session.id for session in family]
    return Erasure(ids + source.copies(ids), [session.cwd for session in family if session.cwd])


def _record(home: Home, erasures: Sequence[Erasure]) -> None:
    with suppress(OSError):  # a full disk must not stop what would free it
        write_erasures(home, erasures)


def _finish(homes: OpenHomes, source: Source, erasures: Sequence[Erasure]) -> list[str]:
    """Remove what is left of the erased sessions. Every step can be run again."""
    from codex_browser.manage import erasure_leftovers  # heavy, and every command comes here

    index = IndexedHome(source)
    with suppress(BrowserError):  # an outdated index will do, and so will none
        index.refresh()
    remaining = _remaining_sessions(source, remnants=False)
    # A session that is still there was refused, or not reached. Nothing of it is touched.
    begun = [erasure for erasure in erasures if erasure.ids[0] not in remaining]
    _record(index.home, begun)
    if not begun:
        return []
    ids = {session_id for erasure in begun for session_id in erasure.ids}
    notes = _remove_from_agent(index, ids, _remaining_sessions(source))
    ids -= _remaining_sessions(source)
    directories = {directory for erasure in begun for directory in erasure.directories}
    notes += erasure_leftovers.remove_handoffs(index.home, ids)
    notes += erasure_leftovers.remove_checkpoints(index, ids, directories)
    erasure_leftovers.remove_killed_saves(index.home)
    try:
        homes.sync(source).erase()
        write_erasures(index.home, [])
    except BrowserError as error:
        notes.append(f"The index may still have its words, until the next run. {error}")
    return notes


def _remaining_sessions(source: Source, remnants: bool = True) -> set[str]:
    trashed = {session.id for entry in Trash(source.home).entries() for session in entry.sessions}
    return trashed | {part.session for part in list_parts(source, remnants)}


def _remove_from_agent(index: IndexedHome, ids: set[str], remaining: set[str]) -> list[str]:
    """Remove leftover files, orphaned subagents, and the agent's rows for deleted sessions."""
    agent = index.home.agent
    with index.source.manager() as manager:
        notes = [manager.leftovers()]
        for session_id in sorted(ids & remaining):
            try:
                left = resolve(session_id, index.sessions.values())
                guards = Guards(index, other_homes(index.home, [left]))
                guards.require_closed([left])
                home_actions.remove(guards, manager, [left])
            except (BrowserError, OSError) as error:
                notes.append(f"Session {session_id} is left. {error}")
        try:
            for session_id in sorted(ids - remaining):
                gone = Session(session_id, "", 0, 0, agent.name, index.path)
                home_actions.remove(Guards(index), manager, [gone])
        except (BrowserError, OSError) as error:
            notes.append(f"{agent.title} may still have a record of {session_id}. {error}")
    home_actions.forget_copies(Guards(index), ids)
    return list(filter(None, notes))


def record_path(home: Home) -> Path:
    return Path(home.data, "erasing.json")


def read_erasures(home: Home) -> list[Erasure]:
    path = record_path(home)
    try:
        return stored_file.load(path, _Record).erasures
    except FileNotFoundError:
        return []
    except ValueError as error:
        raise BrowserError(f"Cannot read {path}: {error}. Remove it to go on.") from error


def write_erasures(home: Home, erasures: Sequence[Erasure]) -> None:
    if erasures:
        stored_file.save(record_path(home), _Record(list(erasures)))
    else:
        record_path(home).unlink(missing_ok=True)
