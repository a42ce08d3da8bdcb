"""Renaming, pinning, tagging, archiving, deleting and restoring sessions, each in its own home."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import one_line, visible
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.manage import home_actions
from codex_browser.manage.erasure import erase_from_indexes, erasing
from codex_browser.manage.guards import guards_for
from codex_browser.manage.home_actions import Batch, Progress, quietly
from codex_browser.manage.planning import Action, Plan, Refusal, joined, make_plan
from codex_browser.manage.trash import Trashed
from codex_browser.model import Session, public_json
from codex_browser.model.tags import is_tag, tag_name
from codex_browser.search.open_homes import OpenHomes

T = TypeVar("T")
Undo = Callable[[Progress], "Outcome"]

_PAST_TENSE = {
    Action.RENAME: "Renamed",
    Action.PIN: "Pinned",
    Action.UNPIN: "Unpinned",
    Action.TAG: "Tagged",
    Action.UNTAG: "Untagged",
    Action.ARCHIVE: "Archived",
    Action.UNARCHIVE: "Unarchived",
    Action.TRASH: "Trashed",
    Action.RESTORE: "Restored",
    Action.ERASE: "Deleted",
}


class Outcome(Struct, frozen=True):
    action: Action
    done: Sequence[Session]
    failed: Sequence[Refusal] = ()
    notes: Sequence[str] = ()
    undo: Undo | None = None

    @property
    def verb(self) -> str:
        """The action in the past tense, as in "Archived 3 sessions"."""
        return _PAST_TENSE[self.action]

    @property
    def bytes(self) -> int:
        return sum(session.bytes for session in self.done)

    def as_json(self) -> public_json.Json:
        return {
            "sessions": [public_json.summary(session) for session in self.done],
            "bytes": self.bytes,
            "failed": [{"id": session.id, "reason": reason} for session, reason in self.failed],
            "notes": self.notes,
        }


def valid_name(text: str) -> str:
    if not (name := visible(text).strip()):
        raise UsageError("A name cannot be blank.")
    return name


def rename(
    homes: OpenHomes, sessions: Sequence[Session], name: str, progress: Progress = quietly
) -> Outcome:
    return _rename(homes, [(session, valid_name(name)) for session in sessions], progress)


def _rename(homes: OpenHomes, names: Sequence[tuple[Session, str]], progress: Progress) -> Outcome:
    batch = _in_each_home(homes, names, lambda pair: pair[0], home_actions.rename, progress)
    # Not every agent can take a name away, so the old title stands in for none.
    before = [(session, session.name or session.title) for session in batch.done]
    return _outcome(Action.RENAME, batch, partial(_rename, homes, before))


def pin(
    homes: OpenHomes, sessions: Sequence[Session], pinned: bool, progress: Progress = quietly
) -> Outcome:
    def act(home: IndexedHome, own: Sequence[Session], batch: Batch) -> None:
        home_actions.pin(home, own, pinned, batch)

    if not pinned:
        sessions = [copy for session in sessions for copy in _pinned_copies(homes, session)]
    batch = _in_each_home(homes, sessions, lambda session: session, act, progress)
    changed = [done._replace(pinned=pinned) for done in batch.done if done.pinned != pinned]
    undo = partial(pin, homes, changed, not pinned)
    return _outcome(Action.PIN if pinned else Action.UNPIN, batch, undo)


def _pinned_copies(homes: OpenHomes, session: Session) -> list[Session]:
    """Return the session from each listed home that pins it, or else as it is."""
    copies = [home.sessions.get(session.id) for home in homes.library.homes]
    pinned = [copy for copy in copies if copy and copy.pinned]
    return pinned if pinned and session.elsewhere else [session]


def tags_in(words: Iterable[str]) -> set[str]:
    """Return the tags in what was typed. Spaces and commas part them, and a `#` is left out."""
    names = {tag_name(word) for word in " ".join(words).replace(",", " ").split()}
    for name in names:
        if not is_tag(name):
            raise UsageError(
                f"“{one_line(name, 50)}” cannot be a tag. One has up to 40 letters, digits and "
                "any of - _ . / + @, and starts with a letter or a digit."
            )
    return names


def tag(
    homes: OpenHomes,
    sessions: Sequence[Session],
    added: Set[str],
    removed: Set[str],
    progress: Progress = quietly,
) -> Outcome:
    wanted = [(session, {*session.tags, *added} - removed) for session in sessions]
    return _set_tags(homes, wanted, progress)


def _set_tags(
    homes: OpenHomes, wanted: Sequence[tuple[Session, Set[str]]], progress: Progress
) -> Outcome:
    batch = _in_each_home(homes, wanted, lambda pair: pair[0], home_actions.tag, progress)
    done = {session.id for session in batch.done}
    before = [
        (session._replace(tags=sorted(names)), set(session.tags))
        for session, names in wanted
        if session.id in done
    ]
    only_removes = all(names <= set(session.tags) for session, names in wanted)
    is_change = any(names != set(session.tags) for session, names in wanted)
    action = Action.UNTAG if only_removes and is_change else Action.TAG
    return _outcome(action, batch, partial(_set_tags, homes, before))


def plan(
    homes: OpenHomes,
    action: Action,
    sessions: Sequence[Session],
    with_forks: bool = False,
    bulk: bool = False,
) -> Plan:
    """Work out what an action would take with it, and what it must refuse.

    `bulk` is for the results of a query or marked rows: pinned ones stay, and those that are
    already archived or unarchived are passed over.
    """
    if bulk and action in (Action.ARCHIVE, Action.UNARCHIVE):
        sessions = [target for target in sessions if target.archived != (action == Action.ARCHIVE)]
    plans = []
    for home, own in _by_home(homes, sessions, lambda session: session).items():
        plans.append(make_plan(guards_for(homes, home, own), action, own, with_forks, bulk))
    return joined(action, plans)


def carry_out(homes: OpenHomes, plan: Plan, progress: Progress = quietly) -> Outcome:
    trashed: list[Trashed] = []

    def act(home: IndexedHome, families: Sequence[Sequence[Session]], batch: Batch) -> None:
        sessions = [session for family in families for session in family]
        guards = guards_for(homes, home, sessions)
        if plan.skips_pinned and any(map(guards.is_pinned, sessions)):
            raise BrowserError("One of these sessions was pinned meanwhile. Try again.")
        if plan.action == Action.TRASH:
            trashed.extend(home_actions.delete(guards, families, batch))
        elif plan.action == Action.ERASE:
            sharing = guards.sharing(sessions)
            with erasing(homes, home.source, families, batch.notes):
                home_actions.erase(guards, families, batch)
            batch.notes += erase_from_indexes(homes, [other.source for other in sharing])
        else:
            home_actions.archive(guards, families, plan.action == Action.ARCHIVE, batch)

    batch = _in_each_home(homes, plan.families, lambda family: family[0], act, progress)
    undo: Undo | None = None
    if plan.action == Action.TRASH:
        undo = partial(restore, homes, trashed)
    elif plan.action == Action.ARCHIVE:
        undo = partial(_plan_and_carry_out, homes, Action.UNARCHIVE, batch.done)
    elif plan.action == Action.UNARCHIVE:
        undo = partial(_plan_and_carry_out, homes, Action.ARCHIVE, batch.done)
    failed = [*plan.refused, *batch.failed]
    notes = [*plan.notes, *batch.notes]
    return Outcome(plan.action, batch.done, failed, notes, undo)


def restore(homes: OpenHomes, entries: Sequence[Trashed], progress: Progress = quietly) -> Outcome:
    """Bring sessions back from the trash, with the entries that hold their earlier history."""
    batch = _in_each_home(
        homes, entries, lambda entry: entry.session, home_actions.restore, progress
    )
    return _outcome(
        Action.RESTORE, batch, partial(_plan_and_carry_out, homes, Action.TRASH, batch.done)
    )


def purge(homes: OpenHomes, entries: Sequence[Trashed], progress: Progress = quietly) -> Outcome:
    """Delete entries of the trash for ever. It needs no index, which a full disk may lack."""

    def act(home: IndexedHome, own: Sequence[Trashed], batch: Batch) -> None:
        roots = [entry.session for entry in own]
        guards = guards_for(homes, home, [])
        places = {place for root in roots for place in guards.copies_elsewhere(root)}
        batch.notes += [f"A copy stays in {place}." for place in sorted(places)]
        # Each stands alone, since a subagent that is back in the home was not asked for.
        singles = [[session] for entry in own for session in entry.sessions]
        with erasing(homes, home.source, singles, batch.notes):
            home_actions.purge(home, own, batch)

    batch = _in_each_home(homes, entries, lambda entry: entry.session, act, progress)
    return _outcome(Action.ERASE, batch, None)


def settled(homes: OpenHomes, outcome: Outcome) -> Outcome:
    """Update the index, and return the outcome with its sessions as they now are."""
    now: dict[tuple[str, str], Session] = {}
    for home in _by_home(homes, outcome.done, lambda session: session):
        try:
            now |= {(new.home, new.id): new for new in homes.reindex(home.source).sessions.values()}
        except BrowserError as error:  # the action stands, and may be what frees the disk
            homes.observer.warn(str(error))
    return replace(outcome, done=[now.get((old.home, old.id), old) for old in outcome.done])


def _plan_and_carry_out(
    homes: OpenHomes, action: Action, sessions: Sequence[Session], progress: Progress
) -> Outcome:
    plans = []
    for earlier, own in _by_home(homes, sessions, lambda session: session).items():
        home = homes.reindex(earlier.source)
        present = [home.sessions[target.id] for target in own if target.id in home.sessions]
        plans.append(make_plan(guards_for(homes, home, present), action, present))
    return carry_out(homes, joined(action, plans), progress)


def _in_each_home(
    homes: OpenHomes,
    items: Sequence[T],
    session_of: Callable[[T], Session],
    act: Callable[[IndexedHome, Sequence[T], Batch], object],
    progress: Progress,
) -> Batch:
    batch = Batch(len(items), progress)
    for home, own in _by_home(homes, items, session_of).items():
        with batch.in_one_home([session_of(item) for item in own]):
            act(home, own, batch)
    return batch


def _by_home(
    homes: OpenHomes, items: Iterable[T], session_of: Callable[[T], Session]
) -> dict[IndexedHome, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[homes.home_of(session_of(item))].append(item)
    return groups


def _outcome(action: Action, batch: Batch, undo: Undo | None) -> Outcome:
    return Outcome(action, batch.done, batch.failed, batch.notes, undo)
