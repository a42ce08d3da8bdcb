"""Ranking sessions by closeness to a question: BM25 of the best turn plus BM25 of the whole."""

import heapq
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

import tantivy
from msgspec import Struct
from msgspec.structs import replace

from codex_browser.search import schema, tokenizer
from codex_browser.search.corpus import Corpus
from codex_browser.search.lookup import Labels, Matches
from codex_browser.search.matching import WordForms, word_needle
from codex_browser.search.periods import DAY, Period, time_hints
from codex_browser.search.query import Query, Term
from codex_browser.search.schema import PROSE, WORK
from codex_browser.search.shard import Shard
from codex_browser.search.tokenizer import KINDS, is_unspaced, split

_MOST_WORDS = 32
# How people ask after a session, in words that could otherwise be its subject.
_ASKING = re.compile(
    r"(?i)\b(?:session|conversation|chat|time)s?\s+(?=(?:where|when|in which|about|from)\b)"
    r"|\bwork(?:ed|ing)?\s+on\b"
)
_SIGN_OF_CODE = re.compile(r"[./](?=\w)|[a-z][A-Z]|[\\:_=\[({<]")
_FEWEST_SIGNS, _SIGNS_PER_WORD = 3, 0.25


class Question(Struct, frozen=True):
    """The parts of a query that ranking uses."""

    words: list[str]  # without filler, and with identifiers in parts
    identifiers: list[str]  # the same, whole
    periods: list[Period]
    pasted: bool  # an error or some code, rather than a person's own words


def read_question(terms: Sequence[Term]) -> Question:
    periods, text = time_hints(" ".join(term.text for term in terms))
    subject = _ASKING.sub(" ", text)
    sequence = [word for word in tokenizer.parts(subject).split() if word not in tokenizer.FILLER]
    if not (sequence or periods):  # then filler is all there is to go by
        return Question(_rarest(split(text)), [], [], pasted=False)
    words = _rarest(sequence)
    whole = (
        word for word in split(subject) if word not in tokenizer.FILLER and not is_unspaced(word)
    )
    identifiers = _rarest([word for word in whole if word not in sequence])
    return Question(words, identifiers, periods, _is_pasted(text))


def _is_pasted(text: str) -> bool:
    signs = len(_SIGN_OF_CODE.findall(text))
    return signs >= max(_FEWEST_SIGNS, _SIGNS_PER_WORD * len(text.split()))


def _rarest(words: Sequence[str]) -> list[str]:
    """Return each word once, in order. Of too many, keep the longest as likely the rarest."""
    distinct = dict.fromkeys(words)
    kept = set(heapq.nlargest(_MOST_WORDS, distinct, key=len))
    return [word for word in distinct if word in kept]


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
K1, B = 2.0, 0.5  # BM25's own, for a whole session
# A passage that has the word only outside its prose makes it this much more common.
_SHARE_OF_OTHER_KINDS = 0.25
# Only so many passages count for a word, which bounds the cost. One that has more tells little.
_MOST_PASSAGES = 2000
_SHORTEST_START = {"prompt": 1, "answer": 2}  # and three letters in other kinds


class Evidence(Struct, frozen=True):
    """How rare one word is, and how strongly each passage and session has it."""

    idf: float
    passages: Mapping[int, float]  # by key
    sessions: Mapping[str, float]  # over all of a session's passages
    labels: Mapping[str, float]  # by session
    corrections: Sequence[str] = ()

    def is_in(self, session_id: str) -> bool:
        return session_id in self.sessions or session_id in self.labels


def idf(matching: float, total: int) -> float:
    """Return the inverse document frequency, by tantivy's formula."""
    return math.log(1 + (max(0, total - matching) + 0.5) / (matching + 0.5))


def word_evidence(corpus: Corpus, labels: Labels, word: str, kinds: tuple[str, ...]) -> Evidence:
    """Score the passages, sessions and labels that have a word in any of its forms."""
    stem = tokenizer.stem(word)
    fields = schema.stemmed_fields(kinds)
    forms = tantivy.Query.disjunction_max_query(_form_queries(word, kinds, fields))

    def query_for(shard: Shard) -> tantivy.Query:
        if PROSE not in fields:
            return forms
        # The shard's own IDF is taken out, so that all shards can share one.
        own_idf = idf(shard.frequency(PROSE, stem), shard.size)
        return schema.any_of(
            [tantivy.Query.boost_query(schema.word_query(PROSE, stem), 1 / own_idf), forms]
        )

    passages, matching = corpus.best(query_for, _MOST_PASSAGES)
    in_prose = min(matching, sum(shard.frequency(PROSE, stem) for shard in corpus.shards))
    frequency = in_prose + _SHARE_OF_OTHER_KINDS * (matching - in_prose)
    labelled = _label_weights(labels, word) if kinds == KINDS else {}
    return _evidence(corpus, frequency, passages, labelled)


def with_matches(corpus: Corpus, evidence: Evidence, matches: Matches) -> Evidence:
    """Add the passages that have the word inside a longer one."""
    passages = dict.fromkeys(matches.keys[:_MOST_PASSAGES], INSIDE_WEIGHT) | dict(evidence.passages)
    labels = dict.fromkeys(matches.labelled, INSIDE_WEIGHT) | dict(evidence.labels)
    added = _evidence(corpus, _SHARE_OF_OTHER_KINDS * len(matches.keys), passages, labels)
    return replace(added, idf=min(added.idf, evidence.idf))


def _form_queries(
    word: str, kinds: Sequence[str], stemmed_fields: Sequence[str]
) -> list[tantivy.Query]:
    weighted = []
    for kind in kinds:
        weighted.append((schema.word_query(kind, word), KIND_WEIGHTS[kind]))
        if len(word) >= _SHORTEST_START.get(kind, 3):
            weighted.append((schema.prefix_query(kind, word), START_WEIGHT * KIND_WEIGHTS[kind]))
    if WORK in stemmed_fields:
        weighted.append((schema.word_query(WORK, tokenizer.stem(word)), WORK_STEM_WEIGHT))
    if (start := tokenizer.without_ending(word)) != word:
        said = [kind for kind in schema.STEMMED_KINDS[PROSE] if kind in kinds]
        weighted += [(schema.prefix_query(kind, start), OTHER_ENDING_WEIGHT) for kind in said]
    return [tantivy.Query.const_score_query(query, weight) for query, weight in weighted]


def _label_weights(labels: Labels, word: str) -> dict[str, float]:
    needle = word_needle(word) if is_unspaced(word) else WordForms(word, starts_word=True)
    weights: dict[str, float] = {}
    for label, column in labels.columns_for(word).items():
        for session_id in column.find(needle):
            weights[session_id] = weights.get(session_id, 0) + LABEL_WEIGHTS[label]
    return weights


def _evidence(
    corpus: Corpus, frequency: float, passages: Mapping[int, float], labels: Mapping[str, float]
) -> Evidence:
    usual_length = max(1, corpus.size / max(1, len(corpus.sessions)))
    sessions = {}
    for session_id, total in corpus.by_session(passages, operator.add).items():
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
_ID_SCORE = 1000.0
_SHORTEST_ID_AMONG_WORDS = 8


class Ranking:
    """The score of each passage and session for one query."""

    def __init__(
        self, query: Query, corpus: Corpus, labels: Labels, evidence_of: Callable[[str], Evidence]
    ) -> None:
        self._corpus = corpus
        self._question = question = read_question(query.terms)
        words = [*question.words, *question.identifiers]
        self.evidence = {word: evidence_of(word) for word in words}
        self.turns = self._turn_scores()  # by key
        self.sessions = self._with_time(self._session_scores())
        self.identified: set[str] = set()  # the sessions whose id the query gives
        for term in query.terms:
            if len(query.terms) == 1 or len(term.text) >= _SHORTEST_ID_AMONG_WORDS:
                self.identified |= labels.with_id(term.text)
        self.sessions |= dict.fromkeys(self.identified, _ID_SCORE)

    def order(self, ids: Collection[str]) -> list[str]:
        """Sort sessions, closest first. Recency settles ties."""
        newest_first = [session_id for session_id in self._corpus.newest_first if session_id in ids]
        return sorted(newest_first, key=lambda session_id: -self.sessions.get(session_id, 0))

    def unseen_words(self, session_id: str) -> list[str]:
        """Return the question's words for which a session has no score."""
        words = [] if session_id in self.identified else self._question.words
        return [word for word in words if not self.evidence[word].is_in(session_id)]

    def _turn_scores(self) -> dict[int, float]:
        scores: dict[int, float] = {}
        for evidence in self.evidence.values():
            self._add(scores, evidence.idf, evidence.passages)
        return scores

    def _session_scores(self) -> dict[str, float]:
        scores = self._corpus.by_session(self.turns, max)
        for evidence in self.evidence.values():
            self._add(scores, evidence.idf, evidence.labels)
            # A long session has most of a pasted text's words somewhere, which says nothing.
            if not self._question.pasted:
                self._add(scores, evidence.idf, evidence.sessions)
        return scores

    def _add(self, scores: dict[Key, float], idf: float, strengths: Mapping[Key, float]) -> None:
        if self._question.pasted:
            strengths = {key: strength**PASTED_POWER for key, strength in strengths.items()}
        for key, strength in strengths.items():
            scores[key] = scores.get(key, 0) + idf * strength

    def _with_time(self, scores: dict[str, float]) -> dict[str, float]:
        """Raise the scores of sessions from the time that the question names."""
        periods = self._question.periods
        if not periods:
            return scores
        in_period = self._corpus.owners(self._corpus.active(periods))
        if not self.evidence:  # "what did we do yesterday"
            return dict.fromkeys(in_period, 1)
        wider = [period.widened(_TIME_MARGIN, _TIME_MARGIN) for period in periods]
        for favoured in (in_period, self._corpus.owners(self._corpus.active(wider))):
            for session_id in favoured & scores.keys():
                scores[session_id] *= 1 + TIME_BONUS
        return scores
