"""The `Browser`: the open homes, their indexes and their sessions. Every use case starts here."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from codex_browser.base.errors import BrowserError, UnwritableIndexError
from codex_browser.base.timeouts import Attempt
from codex_browser.catalogue import repair
from codex_browser.catalogue.cache_folder import is_checked
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.kept import list_units
from codex_browser.catalogue.library import (
    Admit,
    Library,
    NoSuchSessionError,
    SlowHomeError,
    resolve,
)
from codex_browser.catalogue.sync import Sync, is_ready
from codex_browser.manage.moved_homes import follow_homes
from codex_browser.manage.trash import Trash
from codex_browser.model import Agent, Home, Session, Transcript
from codex_browser.service.scope import HOME_TIMEOUT_SECONDS, Scope
from codex_browser.sources.protocol import Source
from codex_browser.sources.registry import open_source

# A list needs no text index, so the screen paints it before that is loaded.
if TYPE_CHECKING:
    from codex_browser.search.searcher import Searcher


class Observer:
    """Receives progress and warnings from indexing. This base class ignores them."""

    def indexed(self, library: Library) -> None:
        """Called after each step of indexing."""

    def waiting(self) -> None:
        """Called when another instance is writing the index."""

    def warn(self, message: str) -> None:
        """Called when something will be missing from the answer."""


class Browser:
    def __init__(
        self, scope: Scope, observer: Observer | None = None, admit: Admit | None = None
    ) -> None:
        self.scope = scope
        self.observer = observer or Observer()
        for problem in follow_homes([*scope.homes, *scope.others]):
            self.observer.warn(problem)
        self.library = Library([open_source(home) for home in scope.homes], admit)
        self.outdated: set[str] = set()  # homes whose index could not be brought up to date

    @property
    def home(self) -> IndexedHome:
        """The first home, for commands that are about one home."""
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
        """Bring the indexes up to date. Warn of a failure, or raise if it is of the only home."""
        self._update(self.library, rebuild)

    def _update(self, library: Library, rebuild: bool) -> None:
        def update_home(index: IndexedHome) -> None:
            self.sync(index.source, lambda: self.observer.indexed(library)).update()

        def rebuild_home(index: IndexedHome) -> None:
            self.sync(index.source, lambda: self.observer.indexed(library)).rebuild()

        errors = self._sync(library, rebuild)
        library.refresh(HOME_TIMEOUT_SECONDS)
        # An update is enough, and waits, if another instance is rebuilding the index.
        for mend in (update_home, rebuild_home):
            errors |= repair.mend_unloadable(library, mend, skipped=errors)
        gaps = {}
        for index in library.homes:
            if isinstance(errors.get(index.path), UnwritableIndexError):
                gaps[index.path] = repair.do_without_cache(index, library, afresh=rebuild)
            elif index.path not in errors and index.path not in library.failures:
                self._keep_copies(index, partial(library.refresh, HOME_TIMEOUT_SECONDS))
        errors = {**library.failures, **errors}
        is_only_home = library is self.library and len(library.homes) == 1
        if is_only_home and library.failures:
            raise errors[self.home.path]
        self.outdated -= {index.path for index in library.homes}
        self.outdated |= errors.keys()
        self._warn_of(errors, gaps, library)

    def _warn_of(
        self, errors: Mapping[str, BrowserError], gaps: Mapping[str, str | None], library: Library
    ) -> None:
        """Say why homes are out of date. Homes with the same gap share one line."""
        gaps_said = set()
        for path, error in errors.items():
            gap = gaps.get(path)
            if gap and gap in gaps_said:
                continue
            gaps_said.add(gap)
            if path in library.failures or isinstance(error, SlowHomeError):
                self.observer.warn(str(error))
            else:
                self.observer.warn(f"{error} {gap or 'The latest changes may be missing.'}")

    def _keep_copies(self, index: IndexedHome, refresh: Callable[[], object]) -> None:
        """Update our copies of a home's marked sessions, whose index is current."""
        if not index.source.sweeps:
            return
        from codex_browser.catalogue.keep_and_restore import (
            keep_marked,  # the first paint needs none of it
        )

        for problem in keep_marked(index):
            self.observer.warn(problem)
        # A session that the agent moved is listed from both places until its copy has followed.
        sessions = index.sessions.values() if index.kept.exist() else ()
        if any(index.kept.is_swept(session) and not session.kept for session in sessions):
            with suppress(BrowserError):
                self.sync(index.source).update()
                refresh()

    def _sync(self, library: Library, rebuild: bool) -> dict[str, BrowserError]:
        """Update each home's index. All are listed at once, so a slow one holds up no other."""
        timeout = HOME_TIMEOUT_SECONDS if len(library.homes) > 1 else None
        listings = {
            index: Attempt(partial(list_units, index.source), timeout) for index in library.homes
        }
        errors: dict[str, BrowserError] = {}
        for index, listing in listings.items():
            try:
                if not listing.finished():
                    raise SlowHomeError(index.path)
                if not rebuild and is_ready(index.home, listing.result()):
                    continue
                sync = self.sync(index.source, lambda: self.observer.indexed(library))
                if rebuild:
                    sync.rebuild()
                    continue
                if not is_checked(index.home):
                    sync.check()
                sync.update(listing.result())
            except BrowserError as error:
                errors[index.path] = error
        return errors

    def sync(self, source: Source, changed: Callable[[], object] = lambda: None) -> Sync:
        from codex_browser.service.syncing import sync_of

        return sync_of(source, changed, self.observer.waiting)

    def reindex(self, source: Source) -> IndexedHome:
        """Index a home after an action changed it, and return a copy that is not the library's."""
        self.sync(source).update()
        index = IndexedHome(source)
        index.refresh()
        self._keep_copies(index, index.refresh)
        return index

    # Sessions

    def resolve(self, reference: str) -> Session:
        """Find a session by its id, part of it, or its name. One in scope is preferred."""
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
