"""Which sessions a list shows, and in what order."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from codex_browser.changes.scope import in_scope
from codex_browser.model import Session
from codex_browser.search.query import parse_query
from codex_browser.search.search import Cancelled, Search
from codex_browser.service.browser import Browser
from codex_browser.storage import current_directory

if TYPE_CHECKING:
    from codex_browser.service.why import Explanation

SORTS: dict[str, Callable[[Session], float]] = {
    "activity": lambda session: -session.updated_at,
    "size": lambda session: -session.bytes,
    "turns": lambda session: -(session.turn_count or 0),
    "context left": lambda session: 101 if session.context_left is None else session.context_left,
}
SCOPES = ("all", "repository", "directory")
MOST_CLOSEST = 20
# Confirming a phrase reads sessions. What is confirmed is given this soon, then at this interval.
_FIRST_BATCH_SECONDS, _BATCH_SECONDS = 0.01, 0.3


@dataclass(frozen=True)
class Request:
    query: str = ""
    sort: str = "activity"
    scope: str = "all"
    agent: str | None = None
    archived: bool = False  # a search always has them


@dataclass(frozen=True)
class Listing:
    request: Request
    known: Mapping[str, Session] = field(default_factory=dict)  # every session that there was
    matching: Sequence[Session] = ()  # in order
    closest: Sequence[Session] = ()  # they lack some word, so they never choose what changes
    lacks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by each of those ids
    hidden: Mapping[str, int] = field(default_factory=dict)  # how many, by the reason
    search: Search | None = None
    complete: bool = True
    explanation: "Explanation | None" = None  # for a query that names a place in the code

    @property
    def is_ranked(self) -> bool:
        return bool(self.search and self.search.query.terms) and self.request.sort == "activity"


def latest_first(sessions: Iterable[Session], everything: bool = False) -> list[Session]:
    """For the `list` command. Only `everything` has archived sessions and subagents."""
    shown = [each for each in sessions if everything or not (each.archived or each.subagent)]
    return sorted(shown, key=lambda session: (-session.updated_at, session.id))


def listings(
    browser: Browser, request: Request, cancelled: Cancelled, quick_first: bool = False
) -> Iterator[Listing]:
    """Ever better answers, of which the last is complete. Raises as the searcher does."""
    explanation = _explain(browser, request.query)
    empty = Listing(request, browser.library.sessions, explanation=explanation)
    if explanation and explanation.causes:
        yield _explained(empty, explanation)
        return
    query = parse_query(request.query)
    if query.is_empty:
        yield _browsed(empty)
        return
    if quick_first and query.terms:
        # Common words are the slow ones to find everywhere, and their starts rank highest.
        quick = browser.searcher.search(request.query, quick=True)
        if not quick.needs_reading:
            first = _with_closest(_with_results(empty, quick, quick.candidates), quick, cancelled)
            if first.matching or first.closest:
                yield first
    if cancelled():
        return
    search = browser.searcher.search(request.query)
    if search.needs_reading:
        found = yield from _confirming(empty, search, cancelled)
    else:
        found = list(search.results(cancelled))
    last = _with_closest(_with_results(empty, search, found), search, cancelled)
    yield replace(last, complete=True)


def _confirming(
    empty: Listing, search: Search, cancelled: Cancelled
) -> Generator[Listing, None, list[Session]]:
    """Yields what is confirmed so far, and returns it all."""
    found: list[Session] = []
    shown, due = 0, time.monotonic() + _FIRST_BATCH_SECONDS
    for session in search.candidates:
        if cancelled():
            break
        if search.is_result(session, cancelled):
            found.append(session)
        if len(found) > shown and time.monotonic() > due:
            yield _with_results(empty, search, found)
            shown, due = len(found), time.monotonic() + _BATCH_SECONDS
    return found


def _browsed(empty: Listing) -> Listing:
    request = empty.request
    inside, hidden = _narrowed(list(empty.known.values()), request)
    shown = [session for session in inside if request.archived or not session.archived]
    shown.sort(key=SORTS[request.sort])
    shown.sort(key=lambda session: not session.pinned)
    return replace(empty, matching=shown, hidden=hidden | {"archived": len(inside) - len(shown)})


def _explain(browser: Browser, query: str) -> "Explanation | None":
    if not query:
        return None
    from codex_browser.service.why import explain_query  # a plain list can spare all of changes/

    return explain_query(browser, query)


def _explained(empty: Listing, explanation: "Explanation") -> Listing:
    """A session that is matched only by content counts as close."""
    causes = [cause for cause in explanation.by_session.values() if cause.session.id in empty.known]
    matching = [empty.known[cause.session.id] for cause in causes if cause.exact]
    closest = [empty.known[cause.session.id] for cause in causes if not cause.exact]
    return replace(empty, matching=matching, closest=closest)


def _with_results(empty: Listing, search: Search, found: Sequence[Session]) -> Listing:
    shown, hidden = _narrowed(found, empty.request)
    listing = replace(empty, matching=shown, hidden=hidden, search=search, complete=False)
    if listing.is_ranked:
        return listing
    return replace(listing, matching=sorted(shown, key=SORTS[empty.request.sort]))


def _with_closest(listing: Listing, search: Search, cancelled: Cancelled) -> Listing:
    """They are left out where nobody would scroll down to them."""
    if not search.query.terms or len(listing.matching) > MOST_CLOSEST:
        return listing
    is_narrowed = listing.request.scope != "all" or listing.request.agent
    close = search.closest(len(listing.known) if is_narrowed else MOST_CLOSEST, cancelled)
    closest = _narrowed(close, listing.request)[0][:MOST_CLOSEST]
    lacks = {session.id: search.lacks(session) for session in closest}
    return replace(listing, closest=closest, lacks=lacks)


def _narrowed(found: Sequence[Session], request: Request) -> tuple[list[Session], dict[str, int]]:
    """Those of the chosen agent and scope, and how many that hides."""
    own = [session for session in found if request.agent in (None, session.agent)]
    inside = own
    if request.scope != "all":
        inside = list(filter(in_scope(request.scope, current_directory()), own))
    return inside, {"of other agents": len(found) - len(own), "elsewhere": len(own) - len(inside)}
