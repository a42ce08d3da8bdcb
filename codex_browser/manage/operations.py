"""Renaming, pinning, archiving, deleting and restoring. Each goes to the home a session names."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.manage import home_actions
from codex_browser.manage.erasure import erase_from_indexes, erasing
from codex_browser.manage.guards import guards_for
from codex_browser.manage.home_actions import Progress, Tally, quietly
from codex_browser.manage.planning import Action, Plan, Refusal, joined, make_plan
from codex_browser.manage.trash import Trashed
from codex_browser.model import Session, public_json
from codex_browser.open_homes import OpenHomes

T = TypeVar("T")
Undo = Callable[[Progress], "Outcome"]

_PAST_TENSE = {
    Action.RENAME: "Renamed",
    Action.PIN: "Pinned",
    Action.UNPIN: "Unpinned",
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
    tally = _in_each_home(homes, names, lambda pair: pair[0], home_actions.rename, progress)
    # Not every agent can take a name away, so the old title stands in for none.
    before = [(session, session.name or session.title) for session in tally.done]
    return _outcome(Action.RENAME, tally, partial(_rename, homes, before))


def pin(
    homes: OpenHomes, sessions: Sequence[Session], pinned: bool, progress: Progress = quietly
) -> Outcome:
    def act(home: IndexedHome, own: Sequence[Session], tally: Tally) -> None:
        home_actions.pin(home, own, pinned, tally)

    if not pinned:
        sessions = [copy for session in sessions for copy in _pinned_copies(homes, session)]
    tally = _in_each_home(homes, sessions, lambda session: session, act, progress)
    changed = [each._replace(pinned=pinned) for each in tally.done if each.pinned != pinned]
    undo = partial(pin, homes, changed, not pinned)
    return _outcome(Action.PIN if pinned else Action.UNPIN, tally, undo)


def _pinned_copies(homes: OpenHomes, session: Session) -> list[Session]:
    """Return the session from each listed home that pins it, or else as it is."""
    copies = [home.sessions.get(session.id) for home in homes.library.homes]
    pinned = [copy for copy in copies if copy and copy.pinned]
    return pinned if pinned and session.elsewhere else [session]


def plan(
    homes: OpenHomes,
    action: Action,
    sessions: Sequence[Session],
    with_forks: bool = False,
    bulk: bool = False,
) -> Plan:
    """`bulk` is for the results of a query or marked rows: pinned ones stay, and those that are
    archived or unarchived already are passed over."""
    if bulk and action in (Action.ARCHIVE, Action.UNARCHIVE):
        sessions = [each for each in sessions if each.archived != (action == Action.ARCHIVE)]
    plans = []
    for home, own in _by_home(homes, sessions, lambda session: session).items():
        plans.append(make_plan(guards_for(homes, home, own), action, own, with_forks, bulk))
    return joined(action, plans)


def carry_out(homes: OpenHomes, plan: Plan, progress: Progress = quietly) -> Outcome:
    trashed: list[Trashed] = []

    def act(home: IndexedHome, families: Sequence[Sequence[Session]], tally: Tally) -> None:
        sessions = [session for family in families for session in family]
        guards = guards_for(homes, home, sessions)
        if plan.skips_pinned and any(map(guards.is_pinned, sessions)):
            raise BrowserError("One of these sessions was pinned meanwhile. Try again.")
        if plan.action == Action.TRASH:
            trashed.extend(home_actions.delete(guards, families, tally))
        elif plan.action == Action.ERASE:
            sharing = guards.sharing(sessions)
            with erasing(homes, home.source, families, tally.notes):
                home_actions.erase(guards, families, tally)
            tally.notes += erase_from_indexes(homes, [other.source for other in sharing])
        else:
            home_actions.archive(guards, families, plan.action == Action.ARCHIVE, tally)

    tally = _in_each_home(homes, plan.families, lambda family: family[0], act, progress)
    undo: Undo | None = None
    if plan.action == Action.TRASH:
        undo = partial(restore, homes, trashed)
    elif plan.action == Action.ARCHIVE:
        undo = partial(_plan_and_carry_out, homes, Action.UNARCHIVE, tally.done)
    elif plan.action == Action.UNARCHIVE:
        undo = partial(_plan_and_carry_out, homes, Action.ARCHIVE, tally.done)
    failed = [*plan.refused, *tally.failed]
    notes = [*plan.notes, *tally.notes]
    return Outcome(plan.action, tally.done, failed, notes, undo)


def restore(homes: OpenHomes, entries: Sequence[Trashed], progress: Progress = quietly) -> Outcome:
    """Entries that hold their earlier history come back too."""
    tally = _in_each_home(
        homes, entries, lambda entry: entry.session, home_actions.restore, progress
    )
    return _outcome(
        Action.RESTORE, tally, partial(_plan_and_carry_out, homes, Action.TRASH, tally.done)
    )


def purge(homes: OpenHomes, entries: Sequence[Trashed], progress: Progress = quietly) -> Outcome:
    """Delete entries of the trash for ever. It needs no index, which a full disk may lack."""

    def act(home: IndexedHome, own: Sequence[Trashed], tally: Tally) -> None:
        roots = [entry.session for entry in own]
        guards = guards_for(homes, home, [])
        places = {place for root in roots for place in guards.copies_elsewhere(root)}
        tally.notes += [f"A copy stays in {place}." for place in sorted(places)]
        # Each stands alone, since a subagent that is back in the home was not asked for.
        singles = [[session] for entry in own for session in entry.sessions]
        with erasing(homes, home.source, singles, tally.notes):
            home_actions.purge(home, own, tally)

    tally = _in_each_home(homes, entries, lambda entry: entry.session, act, progress)
    return _outcome(Action.ERASE, tally, None)


def settled(homes: OpenHomes, outcome: Outcome) -> Outcome:
    """With the index brought up to date, and the sessions as they are after the action."""
    now: dict[tuple[str, str], Session] = {}
    for home in _by_home(homes, outcome.done, lambda session: session):
        try:
            now |= {(s.home, s.id): s for s in homes.read_anew(home.source).sessions.values()}
        except BrowserError as error:  # the action stands, and may be what frees the disk
            homes.observer.warn(str(error))
    return replace(outcome, done=[now.get((s.home, s.id), s) for s in outcome.done])


def _plan_and_carry_out(
    homes: OpenHomes, action: Action, sessions: Sequence[Session], progress: Progress
) -> Outcome:
    plans = []
    for earlier, own in _by_home(homes, sessions, lambda session: session).items():
        home = homes.read_anew(earlier.source)
        present = [home.sessions[each.id] for each in own if each.id in home.sessions]
        plans.append(make_plan(guards_for(homes, home, present), action, present))
    return carry_out(homes, joined(action, plans), progress)


def _in_each_home(
    homes: OpenHomes,
    items: Sequence[T],
    session_of: Callable[[T], Session],
    act: Callable[[IndexedHome, Sequence[T], Tally], object],
    progress: Progress,
) -> Tally:
    tally = Tally(len(items), progress)
    for home, own in _by_home(homes, items, session_of).items():
        with tally.in_one_home([session_of(item) for item in own]):
            act(home, own, tally)
    return tally


def _by_home(
    homes: OpenHomes, items: Iterable[T], session_of: Callable[[T], Session]
) -> dict[IndexedHome, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[homes.home_of(session_of(item))].append(item)
    return groups


def _outcome(action: Action, tally: Tally, undo: Undo | None) -> Outcome:
    return Outcome(action, tally.done, tally.failed, tally.notes, undo)
