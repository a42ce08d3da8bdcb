"""How close each session is to a question: BM25 over its best turn, plus BM25 over all of it."""

from collections import defaultdict
from collections.abc import Collection

from codex_browser.search.periods import DAY
from codex_browser.search.query import Query
from codex_browser.search.question import read_question
from codex_browser.search.snapshot import Snapshot

K1, B = 2.0, 0.5  # BM25's own, for a session's length in turns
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
        self._power = PASTED_POWER if question.pasted else 1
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

    def lacks(self, session_id: str) -> list[str]:
        words = [] if session_id in self.identified else self._question.words
        return [word for word in words if not self.evidence[word].is_in(session_id)]

    def _turn_scores(self) -> dict[int, float]:
        scores: defaultdict[int, float] = defaultdict(float)
        for each in self.evidence.values():
            for key, strength in each.passages.items():
                scores[key] += each.idf * strength**self._power
        return dict(scores)

    def _session_scores(self) -> dict[str, float]:
        corpus = self._corpus
        scores: defaultdict[str, float] = defaultdict(float)
        for key, score in self.turns.items():
            if (session_id := corpus.owner(key)) and score > scores[session_id]:
                scores[session_id] = score
        usual_length = max(1, corpus.size / max(1, len(corpus.sessions)))
        for each in self.evidence.values():
            # A long session has most of a pasted text's words somewhere, which says nothing.
            for session_id, total in () if self._question.pasted else each.totals.items():
                length = (corpus.sessions[session_id].turn_count or 1) / usual_length
                scores[session_id] += each.idf * _saturated(total, length)
            for session_id, strength in each.labels.items():
                scores[session_id] += each.idf * strength**self._power
        return dict(scores)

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


def _saturated(frequency: float, relative_length: float) -> float:
    return frequency * (K1 + 1) / (frequency + K1 * (1 - B + B * relative_length))
