"""Finding sessions: those with every word of a query, or those closest to a question."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from msgspec import Struct, field

from codex_browser.catalogue.cache_folder import reusing_connections
from codex_browser.model import Session, public_json
from codex_browser.search.filters import LABELS
from codex_browser.search.open_homes import with_sound_index
from codex_browser.search.query import parse_query
from codex_browser.search.snippets import Hit
from codex_browser.service.browser import Browser

# Each hit is read from its session, so only the first results get several.
_DETAILED_RESULTS = 5
_HITS = 3


class Result(Struct, frozen=True):
    session: Session
    hits: Sequence[Hit]
    lacks: Sequence[str] = ()  # words of the question that it has in no form
    corrections: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def as_json(self) -> public_json.Json:
        hits = [{"turn": hit.turn, "kind": hit.kind, "snippet": hit.snippet} for hit in self.hits]
        more = {"hits": hits, "corrections": self.corrections, "lacks": self.lacks}
        return public_json.summary(self.session) | more


class Results(Struct, frozen=True):
    best: Sequence[Result]
    has_more: bool = False
    failed_at: str | None = None  # with no result: the word or filter that left no session


def search(browser: Browser, query: str, limit: int | None = None) -> Results:
    """Return the sessions that have every word, best first."""

    @reusing_connections()
    def find() -> Results:
        answer = browser.searcher.search(query)
        sessions = answer.results()
        best = [
            Result(session, answer.hits(session, _hit_count(position)), (), answer.corrections)
            for position, session in enumerate(islice(sessions, limit))
        ]
        return Results(best, next(sessions, None) is not None, None if best else answer.failed_at)

    return with_sound_index(browser, find)


def query_notes(browser: Browser, text: str) -> Iterator[str]:
    """Yield a sentence for each part of a query that is not taken as it was typed."""
    query = parse_query(text)
    for piece in query.doubtful:
        yield f"“{piece}” is not a whole filter, like repo:shop or size:>100mb."
    if not query.terms:  # beside words, these are only the punctuation of pasted text
        for piece in query.ignored:
            yield f"“{piece}” has no word to look for, so it is left out."
    for given in query.filters:
        if given.name in (*LABELS, "file") and browser.searcher.best_match(given) == "partial":
            yield f"Nothing is called “{given.value}”, so “{given}” is for longer names."
    if query.terms:
        for word, near in browser.searcher.run(query).corrections.items():
            yield f"Nothing has “{word}”, so this is for “{'”, “'.join(near)}”."


def _hit_count(position: int) -> int:
    return _HITS if position < _DETAILED_RESULTS else 1


def recall(browser: Browser, question: str, limit: int | None = None) -> list[Result]:
    """Return the sessions that are closest to a question in plain words, closest first."""
    most = limit or len(browser.sessions)

    @reusing_connections()
    def find() -> list[Result]:
        closest = browser.searcher.recall(question, most)
        return [Result(close.session, close.hits, close.lacks) for close in closest]

    return with_sound_index(browser, find)
