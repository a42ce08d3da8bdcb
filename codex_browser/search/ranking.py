"""Ranking sessions by closeness to a question: BM25 of the best turn plus BM25 of the whole."""

import heapq
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeVar

import tantivy
from msgspec import Struct
from msgspec.structs import replace

from codex_browser.search import schema, tokenizer
from codex_browser.search.corpus import Corpus
from codex_browser.search.matching import Needle, WordForms, with_endings, word_needle
from codex_browser.search.periods import DAY
from codex_browser.search.query import Query, Term
from codex_browser.search.question import read_question, words_of
from codex_browser.search.schema import PROSE, WORK
from codex_browser.search.shard import Shard
from codex_browser.search.term_lookup import COMMON_PASSAGES, SAID, Labels, Matches, starting_kinds
from codex_browser.search.tokenizer import KINDS, is_unspaced

# A stem in prose is worth its BM25 without the IDF, which is about 1. The best of these is added.
KIND_WEIGHTS = {
    "prompt": 0.7, "answer": 0.5, "message": 0.45, "command": 0.45, "patch": 0.4, "reasoning": 0.35,
    "output": 0.3,
}  # fmt: skip
START_WEIGHT = 0.6  # times that of the kind
WORK_STEM_WEIGHT = 0.3
OTHER_ENDING_WEIGHT = 0.3
INSIDE_WEIGHT = 0.15
LABEL_WEIGHTS = {"name": 4.0, "title": 0.2, "place": 1.0}
_MOST_LABELS = 300  # that count for a word. A title with a commoner one has it as a prompt too.
# BM25's own parameters, for a whole session.
K1 = 2.0
B = 0.5
# A passage that has the word only outside its prose makes it this much more common.
_SHARE_OF_OTHER_KINDS = 0.25


class Evidence(Struct, frozen=True):
    """How rare one word is, and how strongly each passage and session has it."""

    idf: float
    passages: Mapping[int, float]  # by key
    sessions: Mapping[str, float]  # over all of a session's passages
    labels: Mapping[str, float]  # by session
    corrections: Sequence[str] = ()
    is_cut: bool = False  # more passages have it than these

    def is_in(self, session_id: str) -> bool:
        return session_id in self.sessions or session_id in self.labels


def idf(matching: float, total: int) -> float:
    """Return the inverse document frequency, by tantivy's formula."""
    return math.log(1 + (max(0, total - matching) + 0.5) / (matching + 0.5))


def word_evidence(corpus: Corpus, labels: Labels, term: Term, kinds: tuple[str, ...]) -> Evidence:
    """Score the passages, sessions and labels that have a word in any of its forms."""
    stem = tokenizer.stem(term.text)
    fields = schema.stemmed_fields(kinds)
    forms = tantivy.Query.disjunction_max_query(_form_queries(corpus, term, kinds))

    def query_for(shard: Shard) -> tantivy.Query:
        if PROSE not in fields:
            return forms
        # The shard's own IDF is taken out, so that all shards can share one.
        own_idf = idf(shard.frequency(PROSE, stem), shard.size)
        return schema.any_of(
            [tantivy.Query.boost_query(schema.word_query(PROSE, stem), 1 / own_idf), forms]
        )

    passages, matching = corpus.best(query_for, COMMON_PASSAGES)
    in_prose = min(matching, sum(shard.frequency(PROSE, stem) for shard in corpus.shards))
    frequency = in_prose + _SHARE_OF_OTHER_KINDS * (matching - in_prose)
    labelled = _label_weights(labels, term) if kinds == KINDS else {}
    evidence = _evidence(corpus, frequency, passages, labelled)
    return replace(evidence, is_cut=matching > len(passages))


def with_matches(corpus: Corpus, evidence: Evidence, matches: Matches) -> Evidence:
    """Add the passages that have the word inside a longer one."""
    passages = dict.fromkeys(matches.keys[:COMMON_PASSAGES], INSIDE_WEIGHT)
    passages.update(evidence.passages)
    labels = dict.fromkeys(matches.labelled, INSIDE_WEIGHT)
    labels.update(evidence.labels)
    added = _evidence(corpus, _SHARE_OF_OTHER_KINDS * len(matches.keys), passages, labels)
    return replace(added, idf=min(added.idf, evidence.idf), is_cut=evidence.is_cut)


def _form_queries(corpus: Corpus, term: Term, kinds: Sequence[str]) -> list[tantivy.Query]:
    word = term.text
    starting = [] if term.reach == "word" else starting_kinds(corpus, word, kinds)
    weighted = []
    for kind in kinds:
        weighted.append((schema.word_query(kind, word), KIND_WEIGHTS[kind]))
        start_weight = START_WEIGHT * KIND_WEIGHTS[kind]
        if term.reach == "word":
            weighted.append((schema.words_query(kind, with_endings(word)), start_weight))
        elif kind in starting:
            weighted.append((schema.prefix_query(kind, word), start_weight))
    if WORK in schema.stemmed_fields(kinds):
        weighted.append((schema.word_query(WORK, tokenizer.stem(word)), WORK_STEM_WEIGHT))
    if term.reach != "word" and (start := tokenizer.without_ending(word)) != word:
        said = [kind for kind in SAID if kind in kinds]
        weighted += [(schema.prefix_query(kind, start), OTHER_ENDING_WEIGHT) for kind in said]
    return [tantivy.Query.const_score_query(query, weight) for query, weight in weighted]


def _label_weights(labels: Labels, term: Term) -> dict[str, float]:
    word = term.text
    needle: Needle = WordForms(word, "word" if term.reach == "word" else "start")
    if is_unspaced(word):
        needle = word_needle(word)
    weights: dict[str, float] = {}
    for label, column in labels.columns_for(word).items():
        for session_id in column.find(needle, _MOST_LABELS):
            weights[session_id] = weights.get(session_id, 0) + LABEL_WEIGHTS[label]
    return weights


def _evidence(
    corpus: Corpus, frequency: float, passages: Mapping[int, float], labels: Mapping[str, float]
) -> Evidence:
    usual_length = max(1, corpus.size / max(1, len(corpus.sessions)))
    sessions = {}
    for session_id, total in corpus.totals(passages).items():
        length = (corpus.sessions[session_id].turn_count or 1) / usual_length
        sessions[session_id] = total * (K1 + 1) / (total + K1 * (1 - B + B * length))
    return Evidence(idf(max(1, frequency), max(1, corpus.size)), passages, sessions, labels)


Key = TypeVar("Key")

# In a pasted text a word's strength is raised to this power, so that its kind matters far less.
PASTED_POWER = 0.2
# The score of a session from the time that a question names grows by this share for being near
# that time, and again for being in it.
TIME_BONUS = 0.5
_TIME_MARGIN = 7 * DAY
# Likewise for being of a repository or an agent that it names. The name counts less as a word.
NAME_BONUS = 1.0
NAME_WEIGHT = 0.4
# A word is common if more sessions than this share of them have it, and more than a few.
_COMMON_SHARE = 0.05
_FEW_SESSIONS = 3
NEIGHBOUR_WEIGHT = 0.2
_MOST_RAISED = 200
_ID_SCORE = 1000.0
_SHORTEST_ID_AMONG_WORDS = 8


class Ranking:
    """The score of each passage and session for one query."""

    def __init__(
        self, query: Query, corpus: Corpus, labels: Labels, evidence_of: Callable[[Term], Evidence]
    ) -> None:
        self._corpus = corpus
        known_names = labels.named if len(query.terms) > 1 else ()
        question = read_question(query.terms, known_names)
        self.question = question
        self._named = {name: labels.named[name] for name in question.names}
        self._name_words = words_of(question.names)
        terms = [*question.words, *question.identifiers]
        self.evidence = {term.text: evidence_of(term) for term in terms}
        self._subject = [term.text for term in question.words if term.text not in self._name_words]
        self.turns = self._turn_scores()  # by key
        if question.wants_latest:
            self.sessions = dict.fromkeys(self._of_time_and_names(), 1.0)
        else:
            self.sessions = self._session_scores()
            self._favour_time()
            self._favour_names()
        self.identified: set[str] = set()  # the sessions whose id the query gives
        for term in query.terms:
            if len(query.terms) == 1 or len(term.text) >= _SHORTEST_ID_AMONG_WORDS:
                self.identified |= labels.with_id(term.text)
        self.sessions |= dict.fromkeys(self.identified, _ID_SCORE)

    def order(self, ids: Collection[str]) -> list[str]:
        """Sort sessions, closest first. Recency settles ties."""
        newest_first = self._corpus.latest_first(ids)
        return sorted(newest_first, key=lambda session_id: -self.sessions.get(session_id, 0))

    def every_session(self) -> Iterator[str]:
        """Yield all sessions, closest first. Those without a score cost nothing until reached."""
        yield from self.order(self.sessions)
        for session_id in self._corpus.newest_first:
            if session_id not in self.sessions:
                yield session_id

    def unseen_words(self, session_id: str) -> list[Term]:
        """Return the question's words for which a session has no score, and that do not name it."""
        if session_id in self.identified:
            return []
        own = words_of([name for name, ids in self._named.items() if session_id in ids])
        terms = [term for term in self.question.words if term.text not in own]
        return [term for term in terms if not self.evidence[term.text].is_in(session_id)]

    def rests_on_weak_word(self, session_id: str) -> bool:
        """Return whether a session has only one of several words, and not a telling one."""
        seen = [word for word in self._subject if self.evidence[word].is_in(session_id)]
        if len(seen) > 1 or session_id in self.identified or not self._subject:
            return False
        if not seen:  # it has only a name
            return True
        if len(self._subject) == 1:
            return False
        counts = [len(self.evidence[word].sessions) for word in self._subject]
        count = len(self.evidence[seen[0]].sessions)
        is_common = count > max(_FEW_SESSIONS, _COMMON_SHARE * len(self._corpus.sessions))
        return is_common or any(0 < other < count for other in counts)

    def _weight(self, word: str) -> float:
        share = NAME_WEIGHT if word in self._name_words else 1
        return share * self.evidence[word].idf

    def _turn_scores(self) -> dict[int, float]:
        scores: dict[int, float] = {}
        for word, evidence in self.evidence.items():
            self._add(scores, self._weight(word), evidence.passages)
        return scores

    def _session_scores(self) -> dict[str, float]:
        scores = self._corpus.highest(self.turns | self._best_with_neighbours())
        for word, evidence in self.evidence.items():
            self._add(scores, self._weight(word), evidence.labels)
            # A long session has most of a pasted text's words somewhere, which says nothing.
            if not self.question.pasted:
                self._add(scores, self._weight(word), evidence.sessions)
        return scores

    def _best_with_neighbours(self) -> dict[int, float]:
        """Raise the best turns by the turns beside them, since a subject often spans several."""
        if len(self.evidence) < 2:
            return {}
        raised = {}
        for key in heapq.nlargest(_MOST_RAISED, self.turns, key=self.turns.__getitem__):
            beside = max(self.turns.get(key - 1, 0), self.turns.get(key + 1, 0))
            raised[key] = self.turns[key] + NEIGHBOUR_WEIGHT * beside
        return raised

    def _add(self, scores: dict[Key, float], weight: float, strengths: Mapping[Key, float]) -> None:
        if self.question.pasted:
            strengths = {key: strength**PASTED_POWER for key, strength in strengths.items()}
        for key, strength in strengths.items():
            scores[key] = scores.get(key, 0) + weight * strength

    def _of_time_and_names(self) -> set[str]:
        """Return the sessions that a question without a subject asks for."""
        ids = set(self._corpus.sessions)
        if self.question.periods:
            ids = self._corpus.owners(self._corpus.active(self.question.periods))
        if self._named:  # an agent in a repository, or else several of either
            named = list(self._named.values())
            ids &= set.intersection(*named) or set.union(*named)
        return ids

    def _favour_time(self) -> None:
        """Raise the scores of sessions from the time that the question names."""
        periods = self.question.periods
        if not periods:
            return
        wider = [period.widened(_TIME_MARGIN, _TIME_MARGIN) for period in periods]
        for favoured in (periods, wider):
            active = self._corpus.owners(self._corpus.active(favoured))
            for session_id in active & self.sessions.keys():
                self.sessions[session_id] *= 1 + TIME_BONUS

    def _favour_names(self) -> None:
        """Raise the scores of the named sessions that have something of the subject."""
        if not self._named:
            return
        on_subject = set().union(*(self.evidence[word].sessions for word in self._subject))
        for session_id in on_subject & set().union(*self._named.values()):
            self.sessions[session_id] *= 1 + NAME_BONUS
