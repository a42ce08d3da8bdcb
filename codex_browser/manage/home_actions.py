"""Changing the sessions of one home, with the guards that are checked at the last moment."""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

from codex_browser.base import log
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import require_inside
from codex_browser.base.ids import valid_id
from codex_browser.catalogue import keep_and_restore
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.kept import KeptCopies
from codex_browser.manage.guards import Guards, OtherHome, list_parts
from codex_browser.manage.planning import Refusal
from codex_browser.manage.trash import Trash, Trashed, in_order
from codex_browser.model import Session
from codex_browser.sources.abilities import Family, Manager
from codex_browser.sources.protocol import Ability, Source

Progress = Callable[[int, int], object]  # how many are done, and of how many


def quietly(done: int, total: int) -> None:
    pass


class Batch:
    """The results of an action on many sessions. A failure is recorded, and the rest go on."""

    def __init__(self, total: int, progress: Progress = quietly) -> None:
        self.done: list[Session] = []
        self.failed: list[Refusal] = []
        self.notes: list[str] = []
        self._total = total
        self._progress = progress
        self._attempts = 0

    @contextmanager
    def attempt(self, family: Family) -> Iterator[None]:
        self._progress(self._attempts, max(self._total, self._attempts + 1))
        self._attempts += 1
        try:
            yield
        except (BrowserError, OSError) as error:
            self.failed.append((family[0], log.describe(error)))
        else:
            self.done += family

    def fail_after_all(self, sessions: Sequence[Session], reason: str) -> None:
        """Record that a last step, which was to change all of these at once, has failed."""
        ids = {session.id for session in sessions}
        self.done = [session for session in self.done if session.id not in ids]
        self.failed += [(session, reason) for session in sessions]

    @contextmanager
    def in_one_home(self, sessions: Sequence[Session]) -> Iterator[None]:
        """Record a failure of a whole home against its own sessions, and go on."""
        before = self._attempts
        try:
            yield
        except (BrowserError, OSError) as error:
            if self._attempts == before:
                self.failed += [(session, log.describe(error)) for session in sessions]
            else:
                self.notes.append(log.describe(error))


def rename(index: IndexedHome, names: Sequence[tuple[Session, str]], batch: Batch) -> None:
    with index.source.manager() as manager:
        for session, name in names:
            with batch.attempt([session]):
                manager.rename(keep_and_restore.put_back(index, session), name)


def pin(index: IndexedHome, sessions: Sequence[Session], pinned: bool, batch: Batch) -> None:
    done = []
    with _manager_if_any(index) as manager:
        for session in sessions:
            with batch.attempt([session]):
                is_ours = session.id in index.own_labels.read().pinned
                theirs = session._replace(pinned=session.pinned and not is_ours)
                in_agent = manager is not None and manager.pin(theirs, pinned)
                index.own_labels.mark("pinned", [session.id], pinned and not in_agent)
                done.append(session._replace(pinned=pinned))
    if pinned:
        batch.failed += keep_and_restore.keep(index, done)
    else:
        _note_last_copies(index, done, batch)


def tag(index: IndexedHome, wanted: Sequence[tuple[Session, Set[str]]], batch: Batch) -> None:
    """Give each session exactly these tags. One that its agent gave it can only go there."""
    ours = index.own_labels.read().tags
    added = {}
    removed = {}
    done = []
    for session, names in wanted:
        with batch.attempt([session]):
            going = set(session.tags) - names
            if theirs := sorted(going - ours.get(session.id, frozenset())):
                agent = index.home.agent.title
                raise BrowserError(f"“{theirs[0]}” is {agent}'s own tag. Remove it there.")
            added[session.id] = names - set(session.tags)
            removed[session.id] = going
            done.append(session._replace(tags=sorted(names)))
    try:
        index.own_labels.tag(added, removed)
    except BrowserError as error:
        batch.fail_after_all(done, str(error))
        return
    batch.failed += keep_and_restore.keep(index, [session for session in done if session.tags])
    _note_last_copies(index, [session for session in done if not session.marked], batch)


def archive(guards: Guards, families: Sequence[Family], archived: bool, batch: Batch) -> None:
    index = guards.home
    done: list[Session] = []
    with _manager_if_any(index) as manager:
        for family in families:
            with batch.attempt(family):
                guards.require_closed(family)
                _archive(index, manager, family, archived)
                done += family
    if archived:
        batch.failed += keep_and_restore.keep(index, done)
    else:
        _note_last_copies(index, done, batch)


def _archive(index: IndexedHome, manager: Manager | None, family: Family, archived: bool) -> None:
    """Use the agent's archive where it has one, and our mark for the rest."""
    ours = index.own_labels.read().archived
    theirs = [
        member._replace(archived=member.archived and member.id not in ours) for member in family
    ]
    in_agent = manager.set_archived(theirs, archived) if manager else ()
    ids = {session.id for session in family}
    if archived:
        ids -= {session.id for session in in_agent}
    index.own_labels.mark("archived", ids, archived)


def _manager_if_any(index: IndexedHome) -> AbstractContextManager[Manager | None]:
    if Ability.MANAGER in index.source.abilities:
        return index.source.manager()
    return nullcontext()


def _note_last_copies(index: IndexedHome, sessions: Sequence[Session], batch: Batch) -> None:
    if count := sum(session.kept and not session.subagent for session in sessions):
        batch.notes.append(
            f"{index.home.agent.title} has deleted {count:,} of these. "
            "Our copy stays until you delete it."
        )


def delete(guards: Guards, families: Sequence[Family], batch: Batch) -> list[Trashed]:
    index = guards.home
    trash = Trash(index.home)
    entries = []
    with trash.locked(), index.source.manager() as manager:
        for family in families:
            with batch.attempt(family):
                guards.require_closed(family)
                entry = trash.keep(manager, _put_back_whole(guards, family))
                try:
                    remove(guards, manager, family)
                except BrowserError:
                    if _is_untouched(index.source, family):
                        trash.discard(entry)
                    raise
                entries.append(entry)
        forget_copies(guards, {session.id for family in families for session in family})
    return entries


def restore(index: IndexedHome, entries: Sequence[Trashed], batch: Batch) -> None:
    trash = Trash(index.home)
    with trash.locked(), index.source.manager() as manager:
        for entry in in_order(entries, trash.entries()):
            with batch.attempt(entry.sessions):
                if not entry.folder.exists():  # another instance held the lock first
                    raise BrowserError("It is no longer in the trash.")
                _require_safe_names(entry)
                manager.restore(entry.members, entry.folder)
                trash.discard(entry)


def erase(guards: Guards, families: Sequence[Family], batch: Batch) -> None:
    """Delete for ever. Hold the trash's lock."""
    index = guards.home
    trash = Trash(index.home)
    parts = list_parts(index.source)
    with index.source.manager() as manager:
        for family in families:
            with batch.attempt(family):
                guards.require_closed(family)
                ids = {session.id for session in family}
                entries = trash.entries()
                offers = {name for part in parts if part.session in ids for name in part.offers}
                _require_unneeded(offers, ids, entries)
                for other in guards.sharing(family):
                    _require_unneeded(offers, ids, other.trashed)
                remove(guards, manager, family)
                for entry in entries:  # left by a delete that was cut short
                    if entry.session.id in ids:
                        trash.discard(entry)
    forget_copies(guards, {session.id for family in families for session in family})


def purge(index: IndexedHome, entries: Sequence[Trashed], batch: Batch) -> None:
    """Delete entries of the trash for ever. Hold its lock."""
    trash = Trash(index.home)
    going = {entry.folder for entry in entries}
    staying = [entry for entry in trash.entries() if entry.folder not in going]
    for entry in entries:
        with batch.attempt(entry.sessions):
            _require_unneeded(entry.offers, {session.id for session in entry.sessions}, staying)
            trash.discard(entry)


def _require_safe_names(entry: Trashed) -> None:
    """Raise unless a manifest's ids and paths are fit to hand to an agent, and to put in a home."""
    for member in entry.members:
        if not valid_id(member.session.id):
            raise BrowserError(f"The trash names a session with no valid id in {entry.folder}.")
        require_inside(member.files)


def _require_unneeded(offers: Set[str], ids: Set[str], entries: Sequence[Trashed]) -> None:
    others = (saved for entry in entries for saved in entry.members if saved.session.id not in ids)
    if any(not offers.isdisjoint(member.needs) for member in others):
        raise BrowserError("A fork in the trash needs its history. Delete that for ever first.")


def _is_untouched(source: Source, family: Family) -> bool:
    """Return whether a failed removal has left the whole family in the home, as indexed."""
    try:
        with open_catalogue(source.home) as tables:
            units = [
                stored.unit for session in family for stored in tables.units(session=session.id)
            ]
        return bool(units) and all(source.current(unit) == unit for unit in units)
    except BrowserError:
        return False


def _put_back_whole(guards: Guards, family: Family) -> Family:
    """Put back every file that only our copies have, so that the trash can take it."""
    for copies in _copies_of(guards, family):
        keep_and_restore.put_back_from(copies, family)
    return [guards.home.kept.at_home(session) for session in family]


def remove(guards: Guards, manager: Manager, family: Family) -> None:
    """Remove sessions from the home, and then from our copies. End with `forget_copies`."""
    affected = _copies_of(guards, family)
    with ExitStack() as locks:  # so that no other instance copies them again meanwhile
        for copies in affected:
            locks.enter_context(copies.locked())
            copies.read()  # a delete that could not remove the copies must not begin
        manager.remove([guards.home.kept.at_home(session) for session in family])
        for copies in affected:
            copies.remove(family)


def forget_copies(guards: Guards, session_ids: Set[str]) -> None:
    """Finish the removal of these sessions' copies, once for all of them."""
    for copies in (guards.home.kept, *(other.kept for other in guards.others)):
        with suppress(BrowserError, OSError):  # as on a full disk; the next run does it
            copies.forget_removed(session_ids)


def _copies_of(guards: Guards, family: Family) -> list[KeptCopies]:
    """Return our copies for the home, and for those that share these sessions' files with it."""
    homes: list[IndexedHome | OtherHome] = [guards.home, *guards.sharing(family)]
    homes.sort(key=lambda home: home.source.home.data)  # every instance locks them in one order
    return [home.kept for home in homes if home.kept.exist()]
