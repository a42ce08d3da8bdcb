"""Selecting the sessions to change. Unlike a search, this takes only exact matches."""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.catalogue.repositories import repositories_named
from codex_browser.model import Session
from codex_browser.search.open_homes import OpenHomes
from codex_browser.search.query import Query, parse_query
from codex_browser.search.searcher import Searcher
from codex_browser.search.tokenizer import fold, is_unspaced

_SHORTEST_ID = 4
_UNCHANGED = "Nothing was changed."


class Choice(Struct, frozen=True):
    sessions: Sequence[Session]
    notes: Sequence[str] = ()  # what the search lists besides, and is left alone


def named(homes: OpenHomes, references: Sequence[str]) -> list[Session]:
    sessions = {}
    for reference in references:
        session = homes.resolve(reference)
        require_enough(reference, session)
        sessions[session.id] = session
    return list(sessions.values())


def require_enough(reference: str, session: Session) -> None:
    """Raise if a reference is too short to choose a session safely."""
    wholes = (session.id.casefold(), (session.name or "").casefold())
    if len(reference.strip()) < _SHORTEST_ID and reference.strip().casefold() not in wholes:
        raise UsageError(f"Give at least {_SHORTEST_ID} characters of an id, not “{reference}”.")


def names_homes(text: str) -> bool:
    """Return whether a query says itself which homes it means."""
    return any(given.name in ("agent", "home") for given in parse_query(text).filters)


def matching(homes: OpenHomes, text: str) -> Choice:
    """Choose the sessions that a query matches exactly."""
    if parse_query(text).is_empty:
        raise UsageError("An empty query would take every session. Give a word or a filter.")
    # An old index could offer a session that no longer fits the query.
    if outdated := [home.path for home in homes.scope.homes if home.path in homes.outdated]:
        raise BrowserError(f"A query needs a current index of {outdated[0]}. {_UNCHANGED}")
    results = list(homes.searcher.search(text).results())
    return exact_among(homes, text, results, _UNCHANGED)


def exact_among(
    homes: OpenHomes, text: str, results: Sequence[Session], consequence: str
) -> Choice:
    """Keep those of a search's results that have its words whole.

    Raise if the query rests on a guess. The error ends with the `consequence`.
    """
    query = parse_query(text)
    if query.doubtful:
        piece = query.doubtful[0]
        raise UsageError(f"“{piece}” is not a whole filter, like repo:shop or size:>100mb.")
    guesses = chain(_shared_names(homes, query), _guesses(homes.searcher, query, results))
    if guess := next(guesses, None):
        raise BrowserError(f"{guess} {consequence}")

    exact = homes.searcher.run(query.as_whole_words())
    sessions = [session for session in results if exact.is_result(session)]
    looser = len(results) - len(sessions)
    if not looser:
        return Choice(sessions)
    advice = _advice(query)
    if not sessions:
        term = (exact.failed_at or text).replace('"', "")
        raise BrowserError(
            f"“{term}” is found only inside longer words, or not as it is typed. "
            f"{advice} {consequence}"
        )
    matches = "looser match" if looser == 1 else "looser matches"
    return Choice(sessions, [f"Left alone: {looser:,} {matches}. {advice}"])


def _advice(query: Query) -> str:
    for term in query.terms:
        if not term.phrase and all(map(is_unspaced, term.words)):
            return f'Put it in quotes, "{term.text}", to take it inside longer text too.'
    return "Only whole words count."


def _shared_names(homes: OpenHomes, query: Query) -> Iterator[str]:
    """Yield a reason for each `repo:` that would take more than one repository."""
    for given in query.filters:
        if given.name == "repo" and not given.negated:
            repositories = repositories_named(given.value, homes.sessions.values(), fold)
            if len(repositories) > 1:
                choices = ", ".join(f"repo:{label}" for label in sorted(repositories.values()))
                yield f"“{given}” fits {len(repositories)} repositories. Give one of {choices}."


def _guesses(searcher: Searcher, query: Query, results: Sequence[Session]) -> Iterator[str]:
    """Yield each reason why the query may not mean what the search made of it."""
    for piece in query.ignored:
        yield f"“{piece}” has no word to look for. Remove it."
    for given in query.filters:
        match = searcher.best_match(given)
        if match == "partial":
            yield f"“{given}” matches only part of a longer name. Give the whole name."
        elif match == "none" and given.negated:
            yield f"“{given}” leaves out no session. Correct it or remove it."
    for word, near in searcher.run(query).corrections.items():
        yield f"Nothing has “{word}”. Did you mean “{near[0]}”?"
    for term in query.excluded:
        having = searcher.run(replace(query, groups=[[replace(term, negated=False)]]))
        if not any(map(having.is_result, having.candidates)):
            yield f"“-{term.text}” leaves out no session. Correct it or remove it."
    excludes = query.excluded or any(given.negated for given in query.filters)
    if excludes and any(session.turn_count is None for session in results):
        yield "Some of the results are not indexed yet, so the query may not mean them."
