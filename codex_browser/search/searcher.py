"""The way into search, for the screen and the command line. Any thread may use it.

A method raises UnusableIndexError when it finds the index damaged, and UsageError for a bad query.
"""

import threading
from itertools import islice
from typing import Literal

from msgspec import Struct

from codex_browser.catalogue.library import Library
from codex_browser.model import Session
from codex_browser.search import filters
from codex_browser.search.corpus import Corpus
from codex_browser.search.excerpts import Hit
from codex_browser.search.query import Query, parse_query
from codex_browser.search.search import Search
from codex_browser.search.snapshot import Snapshot


class Recalled(Struct, frozen=True):
    session: Session
    hits: list[Hit]
    lacks: list[str]


class Searcher:
    """It follows the library's sessions, and leaves refreshing those to its caller."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._snapshot: Snapshot | None = None
        self._lock = threading.Lock()

    def search(self, text: str, quick: bool = False) -> Search:
        return self.run(parse_query(text), quick)

    def run(self, query: Query, quick: bool = False) -> Search:
        snapshot = self._current()
        for shard in () if quick else snapshot.corpus.shards:
            shard.check()
        return Search(query, snapshot, quick)

    def recall(self, question: str, limit: int = 10) -> list[Recalled]:
        """The sessions closest to a question in plain words, closest first."""
        search = self.search(question)
        if not search.query.terms:
            found = () if search.query.is_empty else islice(search.results(), limit)
            return [Recalled(session, search.hits(session), []) for session in found]
        found = islice(search.by_closeness(), limit)
        return [Recalled(each, search.loose_hits(each), search.lacks(each)) for each in found]

    def completions(self, text: str) -> list[str]:
        return filters.completions(text, self._current().corpus)

    def best_match(self, given: filters.Filter) -> Literal["exact", "partial", "none"]:
        return filters.best_match(given, self._current().corpus)

    def _current(self) -> Snapshot:
        with self._lock:
            earlier = self._snapshot.corpus if self._snapshot else None
            if not (self._snapshot and earlier and earlier.sessions is self.library.sessions):
                labels = self._snapshot.labels if self._snapshot else None
                self._snapshot = Snapshot(Corpus(self.library, earlier), labels)
            return self._snapshot
