"""From the index, a query and the person's choices to the rows of the list. It runs in a lane."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from codex_browser.errors import UsageError
from codex_browser.index.catalogue import UnusableIndexError
from codex_browser.index.library import Library
from codex_browser.model import Session
from codex_browser.storage import current_directory
from codex_browser.ui.lanes import Cancelled
from codex_browser.ui.listing import SORTS, FlatRows, Row, tree_rows

if TYPE_CHECKING:
    from codex_browser.index.query import Query
    from codex_browser.index.search import Search

# Confirming a phrase reads rollouts. What is confirmed is shown this soon, then at this interval.
_FIRST_BATCH_SECONDS, _BATCH_SECONDS = 0.01, 0.3
# Threads take turns, so work that can wait leaves the screen this long to paint.
_PAINT_SECONDS = 0.03


class Request(NamedTuple):
    query: str = ""
    sort: str = "activity"
    scope: str = "all"
    grouped: bool = False
    archived: bool = False
    unfolded: frozenset[str] = frozenset()


class Listing(NamedTuple):
    request: Request
    of: Mapping[str, Session] = MappingProxyType({})  # every session that there was
    unread: int = 0
    extent: str = ""
    rows: Sequence[Row] = ()
    matching: Sequence[Session] = ()  # folded ones too
    hidden: Mapping[str, int] = MappingProxyType({})  # how many, by the reason
    search: "Search | None" = None
    complete: bool = True
    seconds: float = 0
    error: str = ""
    unreadable: int = 0  # folders and databases

    @property
    def total(self) -> int:
        return len(self.of)


def listings(
    library: Library, request: Request, shown: Callable[[], Listing], cancelled: Cancelled = bool
) -> Iterator[Listing]:
    """Nothing, if the one that is `shown` still holds."""
    began = time.perf_counter()
    try:
        library.refresh()
        if (last := shown()).request == request and last.complete and last.of is library.sessions:
            return
        base = Listing(request, library.sessions, library.unread, library.extent)
        base = base._replace(unreadable=len(library.unreadable))
        for listing in _list(library, base, request.query != last.request.query, cancelled):
            yield listing._replace(seconds=time.perf_counter() - began)
    except UnusableIndexError:  # the indexer is about to build it
        return
    except UsageError as error:
        yield Listing(request, library.sessions, error=str(error))


def warm_up(
    library: Library, request: Request, shown: Callable[[], Listing], cancelled: Cancelled
) -> Iterator[Listing]:
    """Also loads what a search needs, while the person reaches for the first letter."""
    yield from listings(library, request, shown, cancelled)
    with suppress(UnusableIndexError):
        library.search("a", hasty=True)
    import_module("rapidfuzz")


def _list(library: Library, base: Listing, typed: bool, cancelled: Cancelled) -> Iterator[Listing]:
    request = base.request
    query = _parsed(request.query)
    if query is None or query.is_empty:
        sessions, hidden = _in_scope(list(library.sessions.values()), request)
        shown = [each for each in sessions if request.archived or not each.archived]
        rows = tree_rows(shown, request.sort, request.grouped, request.unfolded)
        hidden["archived"] = len(sessions) - len(shown)
        yield base._replace(rows=rows, matching=shown, hidden=hidden)
        return
    hasty_first = typed and bool(query.terms)
    for search, found, complete in _batches(library, request.query, hasty_first, cancelled):
        sessions, hidden = _in_scope(found, request)
        if not search.query.terms or request.sort != "activity":
            sessions.sort(key=SORTS[request.sort])
        listed = base._replace(rows=FlatRows(sessions), matching=sessions, hidden=hidden)
        yield listed._replace(search=search, complete=complete)


def _parsed(text: str) -> "Query | None":
    if not text.strip():  # so the first paint does not wait for this import
        return None
    from codex_browser.index.query import parse_query

    return parse_query(text)


def _in_scope(sessions: list[Session], request: Request) -> tuple[list[Session], dict[str, int]]:
    if request.scope == "all":
        return list(sessions), {}
    from codex_browser.changes.scope import in_scope

    inside = list(filter(in_scope(request.scope, current_directory()), sessions))
    return inside, {"elsewhere": len(sessions) - len(inside)}


def _batches(
    library: Library, query: str, hasty_first: bool, cancelled: Cancelled
) -> Iterator[tuple["Search", list[Session], bool]]:
    """The results so far, and whether that is all of them."""
    if hasty_first:
        # Common words are the slow ones to find everywhere, and their starts rank highest.
        first = library.search(query, hasty=True)
        if first.candidates and not first.needs_reading:
            yield first, first.candidates, False
            time.sleep(_PAINT_SECONDS)
    if cancelled():
        return
    search, found = library.search(query), []
    due = time.perf_counter() + _FIRST_BATCH_SECONDS
    for session in search.results(cancelled):
        found.append(session)
        if search.needs_reading and time.perf_counter() > due:
            yield search, found, False
            due = time.perf_counter() + _BATCH_SECONDS
    yield search, found, True
