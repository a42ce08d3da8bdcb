"""How close each session is to a question: BM25 over its best turn, plus BM25 over all of it."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from codex_browser.search.periods import DAY
from codex_browser.search.query import Query
from codex_browser.search.question import read_question
from codex_browser.search.snapshot import Snapshot

Key = TypeVar("Key")

# In a pasted text a word's strength is raised to this power, so that its kind matters far less.
PASTED_POWER = 0.2
# The score of a session from the time that a question names grows by this share for being near
# that time, and again for being in it.
TIME_BONUS = 0.5
_TIME_MARGIN = 7 * DAY
_ID_SCORE = 1000.0
_SHORTEST_ID_AMONG_WORDS = 8


class Ranking:
    def __init__(self, query: Query, snapshot: Snapshot, quick: bool = False) -> None:
        self._corpus = snapshot.corpus
        self._question = question = read_question(query.terms)
        words = [*question.words, *question.identifiers]
        self.evidence = {word: snapshot.evidence(word, query.kinds, quick) for word in words}
        self.turns = self._turn_scores()  # by key
        self.sessions = self._with_time(self._session_scores())
        self.identified: set[str] = set()  # the sessions whose id the query gives
        for term in query.terms:
            if len(query.terms) == 1 or len(term.text) >= _SHORTEST_ID_AMONG_WORDS:
                self.identified |= snapshot.labels.with_id(term.text)
        self.sessions |= dict.fromkeys(self.identified, _ID_SCORE)

    def order(self, ids: Collection[str]) -> list[str]:
        """Closest first. Recency settles ties."""
        newest_first = [each for each in self._corpus.newest_first if each in ids]
        return sorted(newest_first, key=lambda each: -self.sessions.get(each, 0))

    def unseen_words(self, session_id: str) -> list[str]:
        words = [] if session_id in self.identified else self._question.words
        return [word for word in words if not self.evidence[word].is_in(session_id)]

    def _turn_scores(self) -> dict[int, float]:
        scores: dict[int, float] = {}
        for each in self.evidence.values():
            self._add(scores, each.idf, each.passages)
        return scores

    def _session_scores(self) -> dict[str, float]:
        scores = self._corpus.by_session(self.turns, max)
        for each in self.evidence.values():
            self._add(scores, each.idf, each.labels)
            # A long session has most of a pasted text's words somewhere, which says nothing.
            if not self._question.pasted:
                self._add(scores, each.idf, each.sessions)
        return scores

    def _add(self, scores: dict[Key, float], idf: float, strengths: Mapping[Key, float]) -> None:
        if self._question.pasted:
            strengths = {key: strength**PASTED_POWER for key, strength in strengths.items()}
        for key, strength in strengths.items():
            scores[key] = scores.get(key, 0) + idf * strength

    def _with_time(self, scores: dict[str, float]) -> dict[str, float]:
        periods = self._question.periods
        if not periods:
            return scores
        then = self._corpus.owners(self._corpus.active(periods))
        if not self.evidence:  # "what did we do yesterday"
            return dict.fromkeys(then, 1)
        wider = [period.widened(_TIME_MARGIN, _TIME_MARGIN) for period in periods]
        for favoured in (then, self._corpus.owners(self._corpus.active(wider))):
            for session_id in favoured & scores.keys():
                scores[session_id] *= 1 + TIME_BONUS
        return scores
