"""What a feature needs of the homes that are open. `service.browser.Browser` provides it."""

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol, TypeVar

from codex_browser.base.errors import UnusableIndexError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.library import Library
from codex_browser.catalogue.repair import retry_after_rebuild
from codex_browser.model import Home, Session, Transcript
from codex_browser.sources.protocol import Source

# These load the text index, which most features never need.
if TYPE_CHECKING:
    from codex_browser.catalogue.sync import Sync
    from codex_browser.search.searcher import Searcher

T = TypeVar("T")


class HomesInScope(Protocol):
    @property
    def homes(self) -> Sequence[Home]:
        """The homes that the command or the screen covers."""

    @property
    def others(self) -> Sequence[Home]:
        """The homes that were found but left out."""


class WarningSink(Protocol):
    def warn(self, message: str) -> None:
        """Tell the user that something is missing from the answer."""


class OpenHomes(Protocol):
    @property
    def scope(self) -> HomesInScope: ...

    @property
    def observer(self) -> WarningSink: ...

    @property
    def library(self) -> Library: ...

    @property
    def sessions(self) -> Mapping[str, Session]: ...

    @property
    def searcher(self) -> "Searcher": ...

    @property
    def outdated(self) -> Set[str]:
        """The paths of the homes whose index could not be brought up to date."""

    def update(self, rebuild: bool = False) -> None:
        """Bring the indexes up to date."""

    def sync(self, source: Source) -> "Sync":
        """Return the writer of one home's index."""

    def reindex(self, source: Source) -> IndexedHome:
        """Index a home as an action left it."""

    def resolve(self, reference: str) -> Session:
        """Find a session by its id, part of its id, or its name."""

    def every_home(self) -> list[IndexedHome]:
        """Return the homes in scope and those outside it."""

    def home_of(self, session: Session) -> IndexedHome: ...

    def source_of(self, session: Session) -> Source: ...

    def transcript(self, session: Session) -> Transcript: ...


def with_sound_index(homes: OpenHomes, work: Callable[[], T]) -> T:
    """Do work that reads the index. If it runs into damage, rebuild and do it again."""
    with suppress(UnusableIndexError):
        return work()
    homes.update()  # which waits, if the cause is that another instance is rebuilding it
    return retry_after_rebuild(work, lambda: homes.update(rebuild=True))
