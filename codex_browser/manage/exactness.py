"""A search forgives a slip. A query that chooses what to change must not."""

from collections.abc import Iterator

from codex_browser.errors import BrowserError, UsageError
from codex_browser.index import filters
from codex_browser.index.catalogue import open_catalogue
from codex_browser.index.library import Library
from codex_browser.index.query import Query, parse_query


def require_exact(library: Library, text: str, consequence: str) -> None:
    """Refuse a query whose results rest on a guess. The error ends with the `consequence`."""
    query = parse_query(text)
    if query.doubtful:
        piece = query.doubtful[0]
        raise UsageError(f"“{piece}” is not a whole filter, like repo:shop or size:>100mb.")
    guess = next(_filter_guesses(library, query), "") or next(_word_guesses(library, text), "")
    if guess:
        raise BrowserError(f"{guess} {consequence}")


def _filter_guesses(library: Library, query: Query) -> Iterator[str]:
    def changed() -> dict[str, str]:
        with open_catalogue(library.home.cache) as catalogue:
            return catalogue.changed_files()

    for given in query.filters:
        match = filters.best_match(given, library.sessions.values(), changed)
        if match == "partial":
            yield f"“{given}” matches only part of a longer name. Give the whole name."
        elif match == "none" and given.negated:
            yield f"“{given}” leaves out no session. Correct it or remove it."


def _word_guesses(library: Library, text: str) -> Iterator[str]:
    """It asks only what a person could type, so it holds for any index."""

    def finds_any(other_query: str) -> bool:
        return next(library.search(other_query).results(), None) is not None

    search = library.search(text)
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
