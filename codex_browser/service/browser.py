"""The homes in view, opened. Every use case starts from here."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError, UnusableIndexError, UnwritableIndexError
from codex_browser.base.timeouts import Attempt
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.kept import list_units
from codex_browser.catalogue.library import (
    Admit,
    Library,
    NoSuchSessionError,
    SlowHomeError,
    resolve,
)
from codex_browser.catalogue.repair import catch_up_in_memory
from codex_browser.manage.trash import Trash
from codex_browser.model import Agent, Home, Session, Transcript
from codex_browser.service.scope import PATIENCE_SECONDS, Scope
from codex_browser.sources.base import Source
from codex_browser.sources.registry import open_source

# A list needs no text index, so the screen paints it before that is loaded.
if TYPE_CHECKING:
    from codex_browser.catalogue.sync import Sync
    from codex_browser.search.searcher import Searcher

_WITHOUT_NEW_TEXT = "A search does not see the latest turns."
_WITHOUT_TEXT = "A search sees only titles, repositories and branches, not what was said or done."


class Observer:
    """Hears how indexing goes. This one does nothing with that."""

    def indexed(self, library: Library) -> None:
        """Another step is done."""

    def waiting(self) -> None:
        """Another instance is writing the index."""

    def warn(self, message: str) -> None:
        """Something is missing from the answer that follows."""


class Browser:
    def __init__(
        self, scope: Scope, observer: Observer | None = None, admit: Admit | None = None
    ) -> None:
        self.scope, self.observer = scope, observer or Observer()
        self.library = Library([open_source(home) for home in scope.homes], admit)
        self.outdated: set[str] = set()  # homes whose index could not be brought up to date

    @property
    def home(self) -> IndexedHome:
        """The first, for what is about a home and not about a session."""
        return self.library.homes[0]

    @property
    def sessions(self) -> Mapping[str, Session]:
        return self.library.sessions

    @cached_property
    def searcher(self) -> "Searcher":
        from codex_browser.search.searcher import Searcher

        return Searcher(self.library)

    @cached_property
    def _others(self) -> Library:
        library = Library([open_source(home) for home in self.scope.others])
        self._update(library, rebuild=False)
        return library

    # The index

    def update(self, rebuild: bool = False) -> None:
        """Where that fails, what there is gets used, with a warning. With nothing, it raises."""
        self._update(self.library, rebuild)

    def _update(self, library: Library, rebuild: bool) -> None:
        errors = self._sync(library, rebuild)
        library.refresh(PATIENCE_SECONDS)
        for home in library.homes:
            failure = library.failures.get(home.home.path)
            if isinstance(failure, UnusableIndexError) and home.home.path not in errors:
                errors |= self._repair(home, library)
        for home in library.homes:
            if home.home.path not in errors and home.home.path not in library.failures:
                self._keep_copies(home, partial(library.refresh, PATIENCE_SECONDS))
        gaps = {
            home.home.path: self.do_without_cache(home, library, afresh=rebuild)
            for home in library.homes
            if isinstance(errors.get(home.home.path), UnwritableIndexError)
        }
        errors = {**library.failures, **errors}
        is_only_home = library is self.library and len(library.homes) == 1
        if is_only_home and library.failures:
            raise errors[self.home.home.path]
        self.outdated -= {home.home.path for home in library.homes}
        self.outdated |= errors.keys()
        # The line for a cache that cannot be written is said once, however many homes it has.
        firsts = {gaps.get(path) or path: path for path in reversed(errors)}
        for path in reversed(firsts.values()):
            error = errors[path]
            is_shown = path not in library.failures and not isinstance(error, SlowHomeError)
            gap = gaps.get(path) or "The latest changes may be missing."
            self.observer.warn(f"{error} {gap}" if is_shown else str(error))

    def _keep_copies(self, home: IndexedHome, refresh: Callable[[], object]) -> None:
        """Update our copies of a home's marked sessions, whose index is current."""
        if not home.source.sweeps:
            return
        from codex_browser.manage.keeping import keep_marked  # the first paint needs none of it

        for problem in keep_marked(home):
            self.observer.warn(problem)
        # A session that the agent moved is listed from both places until its copy has followed.
        sessions = home.sessions.values() if home.kept.exist() else ()
        if any(home.kept.is_swept(session) and not session.kept for session in sessions):
            with suppress(BrowserError):
                self.sync(home.source).update()
                refresh()

    def do_without_cache(self, home: IndexedHome, library: Library, afresh: bool) -> str | None:
        """Read the home itself, and write nothing. Returns what answers then lack, if it worked."""
        try:
            has_texts = catch_up_in_memory(home.source, afresh)
        except BrowserError:
            return None
        library.refresh(PATIENCE_SECONDS)
        if has_texts and isinstance(library.failures.get(home.home.path), UnusableIndexError):
            return self.do_without_cache(home, library, afresh=True)
        gap = _WITHOUT_NEW_TEXT if has_texts else _WITHOUT_TEXT
        if unread := sum(session.turn_count is None for session in home.sessions.values()):
            gap += f" The turns of {plural(unread, 'session')} are neither searched nor counted."
        return gap

    def _sync(self, library: Library, rebuild: bool) -> dict[str, BrowserError]:
        """All homes are listed at once, so that a slow one holds up no other."""
        patience = PATIENCE_SECONDS if len(library.homes) > 1 else None
        listings = {
            home: Attempt(partial(list_units, home.source), patience) for home in library.homes
        }
        errors: dict[str, BrowserError] = {}
        for home, listing in listings.items():
            try:
                if not listing.finished():
                    raise SlowHomeError(home.home.path)
                sync = self.sync(home.source, lambda: self.observer.indexed(library))
                if rebuild:
                    sync.rebuild()
                    continue
                if not home.sessions:
                    sync.check()
                sync.update(listing.result())
            except BrowserError as error:
                errors[home.home.path] = error
        return errors

    def _repair(self, home: IndexedHome, library: Library) -> dict[str, BrowserError]:
        try:
            self.sync(home.source, lambda: self.observer.indexed(library)).rebuild()
        except BrowserError as error:
            return {home.home.path: error}
        library.refresh(PATIENCE_SECONDS)
        return {}

    def sync(self, source: Source, changed: Callable[[], object] = lambda: None) -> "Sync":
        from codex_browser.service.syncing import sync_of

        return sync_of(source, changed, self.observer.waiting)

    def read_anew(self, source: Source) -> IndexedHome:
        """A home as an action left it. Another object, since only the library refreshes its own."""
        self.sync(source).update()
        home = IndexedHome(source)
        home.refresh()
        self._keep_copies(home, home.refresh)
        return home

    # Sessions

    def resolve(self, reference: str) -> Session:
        """By id, part of one, or name. One in scope is preferred to one in another home."""
        try:
            return self.library.resolve(reference)
        except NoSuchSessionError as absence:
            with suppress(NoSuchSessionError):
                return self._others.resolve(reference)
            if trashed := _in_trash(reference, [*self.scope.homes, *self.scope.others]):
                message = f"It is in the trash. `restore {trashed.id}` brings it back."
                raise NoSuchSessionError(message) from None
            raise NoSuchSessionError(f"{absence} `list` and `recall` show ids.") from None

    def home_of(self, session: Session) -> IndexedHome:
        in_scope = any(home.path == session.home for home in self.scope.homes)
        return (self.library if in_scope else self._others).home_of(session)

    def every_home(self) -> list[IndexedHome]:
        """Return the homes in scope and those outside it, which are indexed for this."""
        return [*self.library.homes, *self._others.homes]

    def source_of(self, session: Session) -> Source:
        return self.home_of(session).source

    def agent_of(self, session: Session) -> Agent:
        return self.home_of(session).home.agent

    def transcript(self, session: Session) -> Transcript:
        return self.home_of(session).transcript(session)


def _in_trash(reference: str, homes: Iterable[Home]) -> Session | None:
    entries = [entry for home in homes for entry in Trash(home).entries()]
    with suppress(BrowserError):
        return resolve(reference, [session for entry in entries for session in entry.sessions])
    return None
