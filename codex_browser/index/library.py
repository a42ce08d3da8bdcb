"""A home's sessions, as the screen and the command line both see them."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from codex_browser.codex import state
from codex_browser.codex.home import Home
from codex_browser.codex.locks import live_sessions
from codex_browser.display import one_line, plural, size
from codex_browser.errors import BrowserError
from codex_browser.index.catalogue import open_catalogue
from codex_browser.model import Session

if TYPE_CHECKING:
    from codex_browser.index.excerpts import Excerpts
    from codex_browser.index.search import Search
    from codex_browser.index.terms import TermFinder

UNTITLED = "(no prompt)"


class NoSuchSessionError(BrowserError):
    """As opposed to a reference that fits several."""


class Library:
    """Reads the index and never writes it. `sessions` is replaced, not changed, by `refresh`."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.sessions: dict[str, Session] = {}
        self.unread = 0  # sessions that a search cannot see the whole of yet
        self._bytes_read = 0
        self._unlisted: list[str] = []
        self._stored: dict[str, Session] = {}
        self._identity = self._revision = -1
        self._labels = state.Labels({}, set(), set())
        self._labels_version: object = None
        self._live: set[str] = set()
        self._searchable: tuple[dict[str, Session], TermFinder, Excerpts] | None = None

    def refresh(self) -> bool:
        """Whether anything changed. Raises UnusableIndexError when there is no index to read."""
        before = self._identity, self._revision, self._labels, self._live
        with open_catalogue(self.home.cache) as catalogue:
            identity, revision = catalogue.state()
            if (identity, revision) != before[:2]:
                since = self._revision if identity == self._identity else -1
                stored = self._stored | {s.id: s for s in catalogue.sessions(since)}
                if self._stored:
                    stored = {each: stored[each] for each in catalogue.session_ids()}
                self._stored, self._identity, self._revision = stored, identity, revision
                self._unlisted = catalogue.unreadable()
        if (version := state.labels_version(self.home)) != self._labels_version:
            self._labels, self._labels_version = state.read_labels(self.home), version
        self._live = live_sessions(self.home)
        if before == (self._identity, self._revision, self._labels, self._live):
            return False
        read = [each.bytes for each in self._stored.values() if each.turn_count is not None]
        self.unread, self._bytes_read = len(self._stored) - len(read), sum(read)
        self.sessions = self._labelled()
        return True

    def _labelled(self) -> dict[str, Session]:
        names, pinned, imported, _ = self._labels
        sessions = dict(self._stored)
        untitled = [session.id for session in sessions.values() if not session.title]
        for each in {*names, *pinned, *imported, *self._live, *untitled} & sessions.keys():
            sessions[each] = sessions[each]._replace(
                title=one_line(names.get(each, "")) or sessions[each].title or UNTITLED,
                name=names.get(each, sessions[each].name),
                pinned=each in pinned,
                imported=each in imported,
                live=each in self._live,
            )
        return sessions

    @property
    def unreadable(self) -> list[str]:
        """The folders and databases that are left out, each with the reason."""
        return [*self._unlisted, *self._labels.unreadable]

    @property
    def extent(self) -> str:
        """How much a search covers."""
        part = f"{len(self.sessions) - self.unread:,} of " if self.unread else ""
        return f"{part}{plural(len(self.sessions), 'session')} ({size(self._bytes_read)})"

    def resolve(self, reference: str) -> Session:
        return resolve(reference, self.sessions.values())

    def children(self) -> dict[str, list[Session]]:
        """The subagents of each session, oldest first."""
        children = defaultdict(list)
        parents = {
            e["child_thread_id"]: e["parent_thread_id"] for e in state.spawn_edges(self.home)
        }
        for session in sorted(self.sessions.values(), key=lambda session: session.created_at):
            if parent := session.parent or parents.get(session.id):
                children[parent].append(session)
        return dict(children)

    def descendants(self, roots: Iterable[Session]) -> dict[str, list[Session]]:
        """The subagents of each root, and theirs, with parents before children."""
        children, found = self.children(), {}
        for root in roots:
            family = {root.id: root}
            queue = [root]
            while queue:
                new = [
                    child for child in children.get(queue.pop(0).id, ()) if child.id not in family
                ]
                family |= {child.id: child for child in new}
                queue += new
            found[root.id] = list(family.values())[1:]
        return found

    def completions(self, text: str) -> list[str]:
        from codex_browser.index.filters import completions

        def changed() -> dict[str, str]:
            with suppress(BrowserError), open_catalogue(self.home.cache) as catalogue:
                return catalogue.changed_files()
            return {}

        return completions(text, self.sessions.values(), changed)

    def search(self, text: str, hasty: bool = False) -> "Search":
        from codex_browser.index.corpus import Corpus
        from codex_browser.index.excerpts import Excerpts
        from codex_browser.index.labels import Labels
        from codex_browser.index.query import parse_query
        from codex_browser.index.search import Search
        from codex_browser.index.terms import TermFinder

        query, sessions, searchable = parse_query(text), self.sessions, self._searchable
        if searchable is None or searchable[0] is not sessions:
            orphans = {s.id for s in sessions.values() if (s.forked_from or s.id) not in sessions}
            with open_catalogue(self.home.cache) as catalogue:
                corpus = Corpus(
                    self.home.cache, catalogue, orphans, searchable and searchable[1].corpus
                )
            finder = TermFinder(corpus, Labels(sessions.values()))
            searchable = sessions, finder, Excerpts(self.home.cache)
            self._searchable = searchable
        return Search(query.in_haste() if hasty else query, *searchable)


def resolve(reference: str, sessions: Iterable[Session], where: str = "") -> Session:
    """The one session with this id, name, or start or end of an id."""
    sessions, text = list(sessions), reference.strip()
    folded = text.casefold()
    for matches in (
        lambda s: s.id.casefold() == folded or os.path.abspath(text) in s.files,
        lambda s: (
            (s.name or "").casefold() == folded or s.id.startswith(folded) or s.id.endswith(folded)
        ),
    ):
        found = list(filter(matches, sessions)) if text else []
        if all((s.name or "").casefold() == folded for s in found):  # then case may settle it
            found = [s for s in found if s.name == text] or found
        if len(found) == 1:
            return found[0]
        if found:
            found.sort(key=lambda session: -session.updated_at)
            lines = [f"\n  {s.id}  {one_line(s.title, 60)}" for s in found[:20]]
            raise BrowserError(f"“{text}” could be any of {len(found):,} sessions:{''.join(lines)}")
    raise NoSuchSessionError(f"No session{where} has the id or name “{text}”.")
