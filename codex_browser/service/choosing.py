"""Choosing what to change. A search forgives a slip, but this must not."""

from collections.abc import Iterator, Sequence

from codex_browser.errors import BrowserError, UsageError
from codex_browser.model import Session
from codex_browser.search.query import Query, parse_query
from codex_browser.search.searcher import Searcher
from codex_browser.service.browser import Browser

_SHORTEST_ID = 4
_UNCHANGED = "Nothing was changed."


def named(browser: Browser, references: Sequence[str]) -> list[Session]:
    sessions = {}
    for reference in references:
        session = browser.resolve(reference)
        require_enough(reference, session)
        sessions[session.id] = session
    return list(sessions.values())


def require_enough(reference: str, session: Session) -> None:
    """A stray digit must not pick a session to change."""
    wholes = (session.id.casefold(), (session.name or "").casefold())
    if len(reference.strip()) < _SHORTEST_ID and reference.strip().casefold() not in wholes:
        raise UsageError(f"Give at least {_SHORTEST_ID} characters of an id, not “{reference}”.")


def matching(browser: Browser, text: str) -> list[Session]:
    if parse_query(text).is_empty:
        raise UsageError("An empty query would take every session. Give a word or a filter.")
    # An old index could offer a session that no longer fits the query.
    if outdated := [home.path for home in browser.scope.homes if home.path in browser.outdated]:
        raise BrowserError(f"A query needs a current index of {outdated[0]}. {_UNCHANGED}")
    require_exact(browser, text, _UNCHANGED)
    return list(browser.searcher.search(text).results())


def require_exact(browser: Browser, text: str, consequence: str) -> None:
    """Refuse a query whose results rest on a guess. The error ends with the `consequence`."""
    query = parse_query(text)
    if query.doubtful:
        piece = query.doubtful[0]
        raise UsageError(f"“{piece}” is not a whole filter, like repo:shop or size:>100mb.")
    searcher = browser.searcher
    guess = next(_filter_guesses(searcher, query), "") or next(_word_guesses(searcher, text), "")
    if guess:
        raise BrowserError(f"{guess} {consequence}")


def _filter_guesses(searcher: Searcher, query: Query) -> Iterator[str]:
    for given in query.filters:
        match = searcher.best_match(given)
        if match == "partial":
            yield f"“{given}” matches only part of a longer name. Give the whole name."
        elif match == "none" and given.negated:
            yield f"“{given}” leaves out no session. Correct it or remove it."


def _word_guesses(searcher: Searcher, text: str) -> Iterator[str]:
    """It asks only what a person could type, so it holds for any index."""

    def finds_any(other_query: str) -> bool:
        return next(searcher.search(other_query).results(), None) is not None

    search = searcher.search(text)
    query = search.query
    for word, near in search.corrections.items():
        yield f"Nothing has “{word}”. Did you mean “{near[0]}”?"
    for term in query.terms:
        is_word = term.text.isalpha() and not term.phrase
        if is_word and finds_any(text) and not finds_any(f'"{term.text}" {text}'):
            yield f"“{term.text}” is found only inside longer words. Give a whole word."
    for term in query.excluded:
        phrase = term.text.translate(str.maketrans('"“”', "   "))
        if not finds_any(f'in:{"|".join(query.kinds)} "{phrase}"'):
            yield f"“-{term.text}” leaves out no session. Correct it or remove it."
    excludes = query.excluded or any(given.negated for given in query.filters)
    if excludes and any(session.turn_count is None for session in search.results()):
        yield "Some of the results are not indexed yet, so the query may not mean them."
