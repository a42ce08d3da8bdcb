"""The list for a query: ever better answers, of which the last is complete."""

import time
from collections.abc import Generator, Iterator, Sequence

from msgspec.structs import replace

from codex_browser.model import Session
from codex_browser.search.query import parse_query
from codex_browser.search.searcher import Cancelled, Search
from codex_browser.service.browser import Browser
from codex_browser.service.listing import SORTS, Listing, Request, browsed, narrowed
from codex_browser.service.why import Explanation, explain_query

MOST_CLOSEST = 20
# Confirming a phrase reads sessions. What is confirmed is given this soon, then at this interval.
_FIRST_BATCH_SECONDS, _BATCH_SECONDS = 0.01, 0.3


def listings(
    browser: Browser, request: Request, cancelled: Cancelled, quick_first: bool = False
) -> Iterator[Listing]:
    """Raises as the searcher does."""
    explanation = explain_query(browser, request.query)
    empty = Listing(request, browser.library.sessions, explanation=explanation)
    if explanation and (explanation.causes or explanation.likely_sessions):
        yield _explained(empty, explanation)
        return
    query = parse_query(request.query)
    if query.is_empty:
        yield browsed(empty.known, request)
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


def _explained(empty: Listing, explanation: Explanation) -> Listing:
    """A session that is matched only by content, or only by a command, counts as close."""
    causes = [cause for cause in explanation.by_session.values() if cause.session.id in empty.known]
    matching = [empty.known[cause.session.id] for cause in causes if cause.exact]
    closest = [empty.known[cause.session.id] for cause in causes if not cause.exact]
    closest += [empty.known[each] for each in explanation.likely_sessions if each in empty.known]
    return replace(empty, matching=matching, closest=closest)


def _with_results(empty: Listing, search: Search, found: Sequence[Session]) -> Listing:
    shown, hidden = narrowed(found, empty.request)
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
    closest = narrowed(close, listing.request)[0][:MOST_CLOSEST]
    lacks = {session.id: search.lacks(session) for session in closest}
    return replace(listing, closest=closest, lacks=lacks)
