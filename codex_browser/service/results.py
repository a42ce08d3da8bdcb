"""The list for a query, in stages: a quick first answer, then the complete one."""

import time
from collections.abc import Generator, Iterator, Sequence
from itertools import chain, islice, takewhile

from msgspec.structs import replace

from codex_browser.base.cancelling import Cancelled
from codex_browser.changes.explanation import Explanation, explain_query
from codex_browser.model import Session
from codex_browser.search.query import parse_query
from codex_browser.search.searcher import QuickSearch, Search
from codex_browser.service.browser import Browser
from codex_browser.service.listing import (
    SORTS,
    Listing,
    ListRequest,
    in_view,
    list_without_query,
    narrowed,
)

MOST_CLOSEST = 20
# Confirming a phrase reads sessions. What is confirmed is given this soon, then at this interval.
_FIRST_BATCH_SECONDS = 0.02
_BATCH_SECONDS = 0.3


def listings(
    browser: Browser, request: ListRequest, cancelled: Cancelled, quick_first: bool = False
) -> Iterator[Listing]:
    """Yield a list for each stage. The last is complete. Raise whatever the searcher raises."""
    explanation = explain_query(browser, request.query)
    empty = Listing(request, browser.library.sessions, explanation=explanation)
    if explanation and (explanation.causes or explanation.likely_sessions):
        yield _explained(empty, explanation)
        return
    query = parse_query(request.query)
    if query.is_empty:
        yield list_without_query(empty.known, request)
        return
    first = replace(empty, complete=False)
    if quick_first:
        first = _first_answer(
            empty, browser.searcher.quick_search(query, in_view(request)), cancelled
        )
        if first.matching or first.closest:
            yield first
    if cancelled():
        return
    search = browser.searcher.run(query)
    if _wants_latest(search):
        matches = []
    elif search.needs_reading:
        matches = yield from _confirming(empty, search, first.matching, cancelled)
    else:
        matches = list(search.results(cancelled))
    last = _with_closest(_with_results(empty, search, matches), search, cancelled)
    yield replace(_with_same_top(last, first), complete=True)


def _first_answer(empty: Listing, search: QuickSearch, cancelled: Cancelled) -> Listing:
    if _wants_latest(search):
        matches = []
    elif search.needs_reading:
        matches = _soon_confirmed(search, cancelled)
    else:
        matches = list(search.results(cancelled))
    listing = replace(empty, matching=matches, search=search, complete=False)
    if search.needs_reading:  # a session is only close once it is known to lack the phrase
        return _sorted(listing)
    return _with_closest(_sorted(listing), search, cancelled)


def _wants_latest(search: Search) -> bool:
    """Return whether the words only name a time or a place. One word alone may also be text."""
    return len(search.query.terms) > 1 and search.question.wants_latest


def _with_same_top(last: Listing, first: Listing) -> Listing:
    """Keep the first answer's best session at the top of its part, since the cursor is on it."""
    top = next(chain(first.matching, first.closest), None)
    if top is None or not last.is_ranked:
        return last

    def lifted(sessions: Sequence[Session]) -> list[Session]:
        return sorted(sessions, key=lambda session: session.id != top.id)

    return replace(last, matching=lifted(last.matching), closest=lifted(last.closest))


def _soon_confirmed(search: Search, cancelled: Cancelled) -> list[Session]:
    """Return the first result, and those that reading confirms within a moment."""
    matches: list[Session] = []
    is_due = _after(_FIRST_BATCH_SECONDS)
    for session in search.candidates:
        if cancelled() or (matches and is_due()):
            break
        if search.is_result(session, cancelled):
            matches.append(session)
    return matches


def _after(seconds: float) -> Cancelled:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def _confirming(
    empty: Listing, search: Search, first: Sequence[Session], cancelled: Cancelled
) -> Generator[Listing, None, list[Session]]:
    """Yield what is confirmed so far, after the `first` results. Return it all, best first."""
    shown = {session.id: session for session in first}
    matches = []
    is_due = _after(_FIRST_BATCH_SECONDS)
    for session in search.candidates:
        if cancelled():
            break
        if search.is_result(session, cancelled):
            matches.append(session)
        if matches and matches[-1].id not in shown and is_due():
            shown |= {result.id: result for result in matches}
            yield _with_results(empty, search, list(shown.values()))
            is_due = _after(_BATCH_SECONDS)
    return matches


def _explained(empty: Listing, explanation: Explanation) -> Listing:
    """List the sessions behind some code. One linked only by content or a command is close."""
    causes = [cause for cause in explanation.by_session.values() if cause.session.id in empty.known]
    matching = [empty.known[cause.session.id] for cause in causes if cause.exact]
    closest = [empty.known[cause.session.id] for cause in causes if not cause.exact]
    for session_id in explanation.likely_sessions:
        if session_id in empty.known:
            closest.append(empty.known[session_id])
    return replace(empty, matching=matching, closest=closest)


def _with_results(empty: Listing, search: Search, matches: Sequence[Session]) -> Listing:
    shown, hidden = narrowed(matches, empty.request)
    listing = replace(empty, matching=shown, hidden=hidden, search=search, complete=False)
    return _sorted(listing)


def _sorted(listing: Listing) -> Listing:
    if listing.is_ranked:
        return listing
    return replace(listing, matching=sorted(listing.matching, key=SORTS[listing.request.sort]))


def _with_closest(listing: Listing, search: Search, cancelled: Cancelled) -> Listing:
    """Add the closest sessions, unless nobody would scroll down to them."""
    if not search.query.terms:
        return listing
    most = len(listing.known) if search.question.wants_latest else MOST_CLOSEST
    if len(listing.matching) > most:
        return listing
    listed = {session.id for session in listing.matching}
    close: Iterator[Session] = takewhile(lambda _: not cancelled(), search.by_closeness())
    if not search.quick:  # which has only those in view
        close = filter(in_view(listing.request), close)
    closest = list(islice((session for session in close if session.id not in listed), most))
    lacks = {session.id: search.lacks(session) for session in closest}
    return replace(listing, closest=closest, lacks=lacks)
