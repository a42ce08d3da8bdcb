"""Actions on many sessions. One that fails is reported, and the rest go on."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from codex_browser.display import plural, size
from codex_browser.errors import BrowserError
from codex_browser.index.library import Library
from codex_browser.index.sync import update
from codex_browser.manage.erasing import erasing
from codex_browser.manage.operations import SessionOperations
from codex_browser.manage.plan import IN_USE, Action, Family, Plan, Refusal, make_plan
from codex_browser.manage.restoring import in_order, restore_entry
from codex_browser.manage.trash import Trash, Trashed
from codex_browser.model import Home, Session
from codex_browser.sources.codex.locks import live_sessions
from codex_browser.sources.codex.rollout.files import rollout_key

T = TypeVar("T")
Progress = Callable[[int, int], object]  # how many are done, and of how many

_NEEDED_IN_TRASH = "A fork in the trash needs its history. Delete that for ever first."


class Outcome(NamedTuple):
    verb: str  # as in "Archived 3 sessions"
    done: list[Session]
    failed: list[Refusal]
    undo: "Callable[[Progress], Outcome] | None" = None
    notes: Sequence[str] = ()


def _quietly(done: int, total: int) -> None:
    pass


def _each(
    verb: str,
    items: Sequence[T],
    sessions_of: Callable[[T], Family],
    act: Callable[[T], object],
    progress: Progress,
) -> Outcome:
    outcome = Outcome(verb, [], [])
    for position, item in enumerate(items):
        progress(position, len(items))
        try:
            act(item)
            outcome.done.extend(sessions_of(item))
        except (BrowserError, OSError) as error:
            outcome.failed.append((sessions_of(item)[0], str(error)))
    return outcome


def _members(entry: Trashed) -> Family:
    return [member.session for member in entry.members]


def rename(
    home: Home, names: Sequence[tuple[Session, str]], progress: Progress = _quietly
) -> Outcome:
    with SessionOperations(home) as operations:
        outcome = _each(
            "Renamed", names, lambda pair: pair[:1], lambda pair: operations.rename(*pair), progress
        )
    # Codex has no way to take a name away, so the old title stands in for none.
    before = [(session, session.name or session.title) for session in outcome.done]
    return outcome._replace(undo=partial(rename, home, before))


def pin(
    home: Home, sessions: Sequence[Session], pinned: bool, progress: Progress = _quietly
) -> Outcome:
    with SessionOperations(home) as operations:
        act = partial(operations.pin, pinned=pinned)
        outcome = _each("Pinned" if pinned else "Unpinned", sessions, lambda s: [s], act, progress)
    changed = [session for session in outcome.done if session.pinned != pinned]
    return outcome._replace(undo=partial(pin, home, changed, not pinned))


def carry_out(home: Home, plan: Plan, progress: Progress = _quietly) -> Outcome:
    if plan.action in ("archive", "unarchive"):
        outcome = _archive(home, plan, progress)
    elif plan.action == "erase":
        outcome = _erase(home, plan, progress)
    else:
        outcome = _delete(home, plan, progress)
    return outcome._replace(
        failed=plan.refused + outcome.failed, notes=[*plan.notes, *outcome.notes]
    )


def _require_ready(operations: SessionOperations, family: Family) -> None:
    """Codex may have opened or moved one since the plan was made."""
    if live_sessions(operations.home) & {session.id for session in family}:
        raise BrowserError(IN_USE)
    if not operations.files(family[0]):
        raise BrowserError("Its file is no longer where it was.")


def _archive(home: Home, plan: Plan, progress: Progress) -> Outcome:
    def move(family: Family) -> None:
        _require_ready(operations, family)
        operations.set_archived(family, plan.action == "archive")

    with SessionOperations(home) as operations:
        outcome = _each(f"{plan.action.title()}d", plan.families, list, move, progress)
    opposite: Action = "unarchive" if plan.action == "archive" else "archive"
    return outcome._replace(undo=partial(_act_anew, home, opposite, outcome.done))


def _act_anew(home: Home, action: Action, sessions: Family, progress: Progress) -> Outcome:
    """On the sessions as they are by now."""
    update(home)
    (library := Library(home)).refresh()
    present = [library.sessions[each.id] for each in sessions if each.id in library.sessions]
    return carry_out(home, make_plan(library, action, present), progress)


def _delete(home: Home, plan: Plan, progress: Progress) -> Outcome:
    trash = Trash(home)
    kept: list[Trashed] = []

    def delete(family: Family) -> None:
        _require_ready(operations, family)
        queued = operations.queued_messages(family)
        files = [(session, paths) for session in family if (paths := operations.files(session))]
        entry = trash.keep(files, queued)
        try:
            operations.remove(family)
        except BrowserError:
            if all(os.path.exists(path) for _, paths in files for path in paths):
                trash.discard(entry)
            raise
        kept.append(entry)

    with trash.locked(), SessionOperations(home) as operations:
        outcome = _each("Trashed", plan.families, list, delete, progress)
    return outcome._replace(undo=partial(restore, home, kept))


def _erase(home: Home, plan: Plan, progress: Progress) -> Outcome:
    trash = Trash(home)

    def erase(family: Family) -> None:
        _require_ready(operations, family)
        entries = trash.entries()
        _require_unneeded(entries, family, [p for s in family for p in operations.files(s)])
        operations.erase(family)
        for entry in entries:  # left by a delete that was cut short
            if entry.session.id in {session.id for session in family}:
                trash.discard(entry)

    with (
        trash.locked(),
        erasing(home, plan.families) as notes,
        SessionOperations(home) as operations,
    ):
        outcome = _each("Deleted", plan.families, list, erase, progress)
    return outcome._replace(notes=notes)


def _require_unneeded(entries: Sequence[Trashed], family: Family, paths: Sequence[str]) -> None:
    keys, ids = set(map(rollout_key, paths)), {session.id for session in family}
    members = (member for entry in entries for member in entry.members if member.id not in ids)
    if any(keys.intersection(member.bases) for member in members):
        raise BrowserError(_NEEDED_IN_TRASH)


def restore(home: Home, entries: Sequence[Trashed], progress: Progress = _quietly) -> Outcome:
    trash = Trash(home)
    with trash.locked(), SessionOperations(home) as operations:
        ordered = in_order(list(entries), trash.entries())
        outcome = _each(
            "Restored", ordered, _members, partial(restore_entry, operations, trash), progress
        )
    return outcome._replace(undo=partial(_act_anew, home, "delete", outcome.done))


def purge_question(entries: Sequence[Trashed]) -> str:
    count, total = sum(len(e.members) for e in entries), sum(e.bytes for e in entries)
    return f"Delete {plural(count, 'session')} ({size(total)}) in the trash for ever?"


def purge(home: Home, entries: Sequence[Trashed], progress: Progress = _quietly) -> Outcome:
    """Delete entries of the trash for ever."""
    trash = Trash(home)
    # Each stands alone, since a subagent that is back in the home was not asked for.
    sessions = [[session] for entry in entries for session in _members(entry)]

    def discard(entry: Trashed) -> None:
        _require_unneeded(staying, _members(entry), entry.files)
        trash.discard(entry)

    with trash.locked(), erasing(home, sessions) as notes:
        going = {entry.folder for entry in entries}
        staying = [entry for entry in trash.entries() if entry.folder not in going]
        outcome = _each("Deleted", entries, _members, discard, progress)
    return outcome._replace(notes=notes)
