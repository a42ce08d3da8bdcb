"""Reading one home's sessions and transcripts, from its catalogue and its source."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from operator import attrgetter

from msgspec import Struct

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError, UnusableIndexError
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.kept import KeptCopies, list_units
from codex_browser.catalogue.own_labels import OwnLabels
from codex_browser.catalogue.prices import with_estimated_window
from codex_browser.catalogue.repositories import with_repository_of
from codex_browser.catalogue.tables import Position, Revision
from codex_browser.model import Entry, Goal, Passage, Presence, Session, Transcript, Turn, Unit
from codex_browser.sources.outlines import summarise
from codex_browser.sources.presence import presences, read_notes
from codex_browser.sources.protocol import LONG_UNIT, Labels, Outline, Source, is_unknown_format

UNTITLED = "(no prompt)"


class Excerpt(Struct, frozen=True):
    passage: Passage
    position: Position | None
    entries: list[Entry]


class IndexedHome:
    """A home's sessions with their labels and transcripts. It never writes."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.home = source.home
        self.path = source.home.path
        self.agent = source.home.agent
        self.own_labels = OwnLabels(source.home)
        self.kept = KeptCopies(source)
        self.sessions: Mapping[str, Session] = {}  # replaced, never changed
        self.labels = Labels()
        self.revision = Revision(0, -1)
        self.without_text: Set[str] = frozenset()  # sessions whose prose cannot be searched yet
        self._prose_only: Set[int] = frozenset()  # units
        self._unreadable: Sequence[str] = ()
        self._newer_sessions: Sequence[str] = ()  # their problems
        self.writes_unknown_records = False  # in its latest session
        self._stored: dict[str, Session] = {}
        self.live: Mapping[str, Presence] = {}

    def refresh(self) -> None:
        """Load what has changed. Raise UnusableIndexError if there is no index to read."""
        before = self.revision, self.labels, self.live
        self._load_sessions()
        self.labels = self.labels_now()
        self.live = self.live_now()
        if before != (self.revision, self.labels, self.live):
            self.sessions = self._labelled()

    def session_count(self) -> int:
        with open_catalogue(self.home) as tables:
            return tables.session_count()

    def top_of_list(self, trees: int, also: Iterable[str]) -> Mapping[str, Session]:
        """Return only the latest trees of sessions, and those that are pinned, open or `also`."""
        part = IndexedHome(self.source)  # so that this one is never half loaded
        part.labels = self.labels_now()
        wanted = {*also, *part.labels.pinned, *read_notes(self.home), *self.source.live({})}
        with open_catalogue(self.home) as tables:
            part._stored = {session.id: session for session in tables.top_of_list(trees, wanted)}
        part.live = part.live_now()
        return part._labelled()

    def labels_now(self) -> Labels:
        """Read the agent's labels and ours, since `labels` is only as new as the last refresh."""
        return self.own_labels.added_to(self.source.labels())

    def live_now(self) -> dict[str, Presence]:
        """Ask which sessions are open, since `live` is only as new as the last refresh."""
        return presences(self.source, self._stored)

    @property
    def unreadable(self) -> list[str]:
        """Return the folders, files and databases that are left out, each with the reason."""
        return list(dict.fromkeys([*self._unreadable, *self.labels.problems]))

    @property
    def unknown_formats(self) -> list[str]:
        """The problems that say that a store is newer than we know, or is one that we skip."""
        return [*filter(is_unknown_format, self._unreadable), *self._newer_sessions[:1]]

    def _load_sessions(self) -> None:
        with open_catalogue(self.home) as tables:
            revision = tables.revision()
            if revision == self.revision:
                return
            since = self.revision.number if revision.identity == self.revision.identity else -1
            known = self._stored | {session.id: session for session in tables.sessions(since)}
            if len(known) != tables.session_count():
                known = _without_removed(known, tables.session_ids())
            self._stored = known
            self._unreadable = tables.problems() + tables.unreadable()
            self.without_text = tables.sessions_without_text()
            self._prose_only = tables.prose_only()
            self.revision = revision
        self._note_format_changes()

    def _note_format_changes(self) -> None:
        sessions = self._stored.values()
        troubled = [session for session in sessions if session.problem]
        self._newer_sessions = [
            f"{session.id}: {session.problem}"
            for session in troubled
            if is_unknown_format(session.problem)
        ]
        latest = max(sessions, key=attrgetter("updated_at"), default=None)
        self.writes_unknown_records = bool(latest and latest.unknown_records)

    def _labelled(self) -> dict[str, Session]:
        labels = self.labels
        sessions = dict(self._stored)
        untitled = [session.id for session in sessions.values() if not session.title]
        marked = {*labels.names, *labels.pinned, *labels.archived, *labels.imported, *self.live}
        marked.update(labels.tags)
        if self.kept.exist():
            marked.update(s.id for s in sessions.values() if self.kept.is_swept(s))
        for session_id in marked.union(untitled) & sessions.keys():
            sessions[session_id] = self._with_labels(sessions[session_id])
        return sessions

    def _with_labels(self, session: Session) -> Session:
        session = self.kept.labelled(session)
        name = self.labels.names.get(session.id, session.name)
        return session._replace(
            title=one_line(name or "") or session.title or UNTITLED,
            name=name,
            pinned=session.pinned or session.id in self.labels.pinned,
            archived=session.archived or session.id in self.labels.archived,
            tags=sorted({*session.tags, *self.labels.tags.get(session.id, ())}),
            imported=session.id in self.labels.imported,
            presence=self.live.get(session.id),
        )

    def children(self) -> dict[str, list[Session]]:
        """Return the subagents of each session, oldest first."""
        children = defaultdict(list)
        for session in self.sessions.values():
            if parent := session.parent or self.labels.parents.get(session.id):
                children[parent].append(session)
        for siblings in children.values():
            siblings.sort(key=attrgetter("created_at"))
        return dict(children)

    def descendants(self, roots: Iterable[Session]) -> dict[str, list[Session]]:
        """Return the subagents of each root at any depth, with parents before children."""
        children = self.children()
        by_root = {}
        for root in roots:
            family = [root]
            seen = {root.id}
            for member in family:  # which grows on the way
                new = [child for child in children.get(member.id, ()) if child.id not in seen]
                family += new
                seen.update(child.id for child in new)
            by_root[root.id] = family[1:]
        return by_root

    def read(self, unit_id: int, number: int) -> Excerpt | None:
        """Read a passage that the text index names. Return None if it has gone or moved."""
        with open_catalogue(self.home) as tables:
            units = tables.units(id=unit_id)
            place = tables.place(unit_id, number)
        if units and unit_id in self._prose_only:
            with suppress(OSError, BrowserError):
                entries = next(self.source.prose(units[0].unit, number), [])
                return Excerpt(Passage(number, None, 0), None, entries)
        if units and place:
            passage, position = place
            with suppress(OSError, BrowserError):
                unit = self.kept.fullest(units[0].unit, units[0].session)
                return Excerpt(passage, position, next(self.source.read(unit, [passage])))
        return None

    def skim(self, unit_id: int, numbers: Iterable[int], words: Sequence[str]) -> list[int]:
        """Return those of a unit's passages that may have these lower-case words in a row."""
        if unit_id in self._prose_only:
            return list(numbers)
        with open_catalogue(self.home) as tables:
            units = tables.units(id=unit_id)
            stored = [tables.passage(unit_id, number) for number in numbers]
        passages = [passage for passage in stored if passage]
        if units:
            with suppress(OSError, BrowserError):
                unit = self.kept.fullest(units[0].unit, units[0].session)
                return [passage.number for passage in self.source.skim(unit, passages, words)]
        return []

    def transcript(self, session: Session) -> Transcript:
        """Return a session's turns as they are now, even if the catalogue is behind or absent."""
        try:
            own = self._outlines(session)
            arranged = self.source.arrange(own, self._offering)
        except OSError as error:
            raise BrowserError(f"Cannot read {error.filename}: {error.strerror}.") from error
        fresh = self._stored_summary(session, own) or summarise(self.home, own, arranged)
        fresh = self._with_labels(fresh)
        turns = arranged.turns
        goal = self.labels.goals.get(session.id) or _last_goal(turns)
        fresh = fresh._replace(
            elsewhere=session.elsewhere, cost=session.cost, subagents_cost=session.subagents_cost
        )
        fresh = with_repository_of(session, fresh)
        if self.home.agent.window_from_price_list and fresh.model == session.model:
            fresh = with_estimated_window(self.home, fresh, session.context_window)
            if fresh.window_estimated:
                turns = [_with_window(turn, fresh) for turn in turns]

        def read(unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
            return self.source.read(self.kept.fullest(unit, session.id), passages)

        return Transcript(self.home.agent, fresh, turns, read, goal)

    def _stored_summary(self, session: Session, own: Sequence[Outline]) -> Session | None:
        """Return a long session's stored summary, if it was made from exactly these outlines."""
        is_long = any(len(outline.passages) >= LONG_UNIT for outline in own)
        if not is_long or any(outline.needs or outline.problem for outline in own):
            return None
        with suppress(BrowserError), open_catalogue(self.home) as tables:
            summed = [stored.unit for stored in tables.units(session=session.id) if stored.complete]
            if summed == [outline.unit for outline in own]:
                return tables.session(session.id)
        return None

    def _outlines(self, session: Session) -> list[Outline]:
        known = []
        with suppress(BrowserError), open_catalogue(self.home) as tables:
            known = [tables.outline(stored) for stored in tables.units(session=session.id)]
        outlines = self._updated(known)
        if set(session.files) - {outline.unit.path for outline in known}:
            keys = {outline.unit.key for outline in outlines}
            listed = list_units(self.source).units
            unknown = [u for u in listed if u.path in session.files and u.key not in keys]
            own = [unit for unit in unknown if self.source.peek(unit).session == session.id]
            outlines += [self._scan(unit, None) for unit in own]
        if not outlines:
            raise BrowserError(f"This session is no longer in {self.home.path}.")
        return outlines

    def _offering(self, name: str) -> list[Outline]:
        known = []
        with suppress(BrowserError), open_catalogue(self.home) as tables:
            known = [tables.outline(stored) for stored in tables.offering(name)]
        with suppress(OSError):  # the session then says what it lacks
            if known:
                return self._updated(known)
            return [self._scan(unit, None)] if (unit := self._listed(name)) else []
        return []

    def _updated(self, outlines: Sequence[Outline]) -> list[Outline]:
        current = []
        for outline in outlines:
            unit = self.source.current(outline.unit) or self._listed(outline.unit.key)
            usable = outline.complete and not outline.problem
            if usable and unit == outline.unit:
                current.append(outline)
            elif unit:
                current.append(self._scan(unit, outline if usable else None))
        return current

    def _listed(self, key: str) -> Unit | None:
        return next((unit for unit in list_units(self.source).units if unit.key == key), None)

    def _scan(self, unit: Unit, earlier: Outline | None) -> Outline:
        return self.source.scan(unit, earlier, lambda passage, entries: None)


def _last_goal(turns: Sequence[Turn]) -> Goal | None:
    for turn in reversed(turns):
        if not turn.inherited:
            for passage in reversed(turn.passages):
                goal: Goal | None = passage.goal
                if goal:
                    return goal
    return None


def _without_removed(known: Mapping[str, Session], ids: Set[str]) -> dict[str, Session]:
    if not ids <= known.keys():
        raise UnusableIndexError("The index is damaged: a session is missing.")
    return {session_id: session for session_id, session in known.items() if session_id in ids}


def _with_window(turn: Turn, session: Session) -> Turn:
    """Give the session's estimated window to a turn's readings that are of the same model."""
    passages = []
    for passage in turn.passages:
        if passage.tokens and passage.model == session.model:
            passage = passage._replace(window=passage.window or session.context_window)
        passages.append(passage)
    return turn._replace(passages=passages)
