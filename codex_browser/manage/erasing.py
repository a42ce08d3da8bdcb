"""Removing every trace of sessions from our files, and naming those that are out of reach."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from codex_browser.changes.checkpoints import drop_checkpoints, read_checkpoints, repositories
from codex_browser.display import plural
from codex_browser.errors import BrowserError
from codex_browser.index.library import Library
from codex_browser.index.sync import update
from codex_browser.manage.erase_record import Erasure, read_erasures, write_erasures
from codex_browser.manage.operations import SessionOperations
from codex_browser.manage.plan import IN_USE, Family
from codex_browser.manage.trash import Trash
from codex_browser.model import Home
from codex_browser.notes.vault import open_vault, own_vault
from codex_browser.sources.codex.locks import live_sessions
from codex_browser.sources.codex.rollout.files import all_files, thread_in_name

_KEPT_BY_CODEX = {
    "history.jsonl": "prompts typed in its terminal",
    "session_index.jsonl": "names",
    "memories": "until its next consolidation, or longer",
    "shell_snapshots": "after a crash",
}


@contextmanager
def erasing(home: Home, families: Sequence[Family]) -> Iterator[list[str]]:
    """Record an erasure, let the caller remove the rollouts, then remove the other traces.

    Hold the trash's lock. Afterwards the list says where text may still be.
    """
    erasures = read_erasures(home) + [
        Erasure([session.id for session in family], [s.cwd for s in family if s.cwd])
        for family in families
    ]
    _record(home, erasures)
    notes: list[str] = []
    yield notes
    notes += _finish(home, erasures)


def finish_erasing(home: Home) -> list[str]:
    """Finish what a killed run began. Returns what there is to say about it."""
    try:
        with Trash(home).locked():
            notes = _finish(home, read_erasures(home))
    except (BrowserError, OSError) as error:
        return [f"Cannot finish a deletion that was cut short. {error}"]
    return ["Finishing a deletion that was cut short.", *notes] if notes else []


def _record(home: Home, erasures: Sequence[Erasure]) -> None:
    with suppress(OSError):  # a full disk must not stop what would free it
        write_erasures(home, erasures)


def _finish(home: Home, erasures: Sequence[Erasure]) -> list[str]:
    """Every step can be run again."""
    library = Library(home)
    with suppress(BrowserError):  # an outdated index will do, and so will none
        library.refresh()
    remaining = _remaining_sessions(library)
    # A session that is still there was refused, or not reached. Nothing of it is touched.
    begun = [erasure for erasure in erasures if erasure.ids[0] not in remaining]
    _record(home, begun)
    if not begun:
        return []
    ids = {each for erasure in begun for each in erasure.ids}
    notes = _remove_subagents(library, ids & remaining)
    ids -= _remaining_sessions(library)
    notes += _remove_handoffs(home, ids)
    directories = {directory for erasure in begun for directory in erasure.directories}
    notes += _remove_checkpoints(library, ids, directories)
    notes += _forget_in_codex(home, ids)
    try:
        update(home, erase=True)
        write_erasures(home, [])
    except BrowserError as error:
        notes.append(f"The index may still have its words, until the next run. {error}")
    return [_kept_by_codex(home), *notes]


def _remaining_sessions(library: Library) -> set[str]:
    """Those with a file in the home or the trash. A file's name need not hold the id."""
    home = library.home
    in_home = {thread_in_name(file.path) for file in all_files(home.path)}
    in_home |= {s.id for s in library.sessions.values() if any(map(os.path.exists, s.files))}
    return in_home | {member.id for entry in Trash(home).entries() for member in entry.members}


def _remove_subagents(library: Library, ids: set[str]) -> list[str]:
    notes, live = [], live_sessions(library.home)
    with SessionOperations(library.home) as operations:
        for session_id in sorted(ids):
            try:
                if session_id in live:
                    raise BrowserError(IN_USE)
                operations.erase([library.resolve(session_id)])
            except (BrowserError, OSError) as error:
                notes.append(f"Its subagent {session_id} is left. {error}")
    return notes


def _remove_handoffs(home: Home, ids: set[str]) -> list[str]:
    for path in own_vault(home).handoffs():
        if any(each in path.name for each in ids):
            with suppress(OSError):  # then it is named below
                path.unlink()
    left = {*own_vault(home).handoffs(), *open_vault(home).handoffs()}
    theirs = [path for path in sorted(left) if any(each in path.name for each in ids)]
    return [f"Left in your vault: {path}" for path in theirs]


def _remove_checkpoints(library: Library, ids: set[str], directories: set[str]) -> list[str]:
    notes, searched = [], set(directories)
    gone = sorted(directory for directory in directories if not os.path.isdir(directory))
    if gone:  # a removed worktree leaves its checkpoints in the repository
        searched |= {session.cwd for session in library.sessions.values() if session.cwd}
        more = f" and {plural(len(gone) - 1, 'other folder')}" if gone[1:] else ""
        notes.append(
            f"Cannot find {gone[0]}{more}. Any checkpoints made there were dropped only from "
            "repositories that other sessions ran in."
        )
    for repository in repositories(searched):
        try:
            theirs = [each for each in read_checkpoints(repository) if each.session in ids]
            drop_checkpoints(repository, theirs)
        except BrowserError as error:
            notes.append(f"Checkpoints may be left in {repository.root}: {error}")
    return notes


def _forget_in_codex(home: Home, ids: set[str]) -> list[str]:
    try:
        with SessionOperations(home) as operations:
            for session_id in sorted(ids):
                operations.forget(session_id)
    except (BrowserError, OSError) as error:
        return [f"Codex's database still has a row for {session_id}. {error}"]
    return []


def _kept_by_codex(home: Home) -> str:
    kept = [
        f"{name} ({what})" for name, what in _KEPT_BY_CODEX.items() if os.path.exists(home / name)
    ]
    places = ", ".join([*kept, "its logs and the free pages of its databases"])
    return (
        f"Codex itself may still keep text in {home.path}: {places}; and in forks that copied it."
    )
