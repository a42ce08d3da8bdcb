"""How strongly each passage has one word of a question, and how much that word tells."""

import math
import operator
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace
from tantivy import Query

from codex_browser.search import schema, stems
from codex_browser.search.corpus import Corpus
from codex_browser.search.labels import Labels
from codex_browser.search.matching import WordForms, word_needle
from codex_browser.search.schema import PROSE, WORK
from codex_browser.search.shard import Shard
from codex_browser.search.terms import Matches
from codex_browser.search.words import KINDS, is_unspaced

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
    idf: float
    passages: Mapping[int, float]  # by key
    sessions: Mapping[str, float]  # over all of a session's passages
    labels: Mapping[str, float]  # by session
    corrections: Sequence[str] = ()

    def is_in(self, session_id: str) -> bool:
        return session_id in self.sessions or session_id in self.labels


def idf(matching: float, total: int) -> float:
    """As tantivy works it out."""
    return math.log(1 + (max(0, total - matching) + 0.5) / (matching + 0.5))


def word_evidence(corpus: Corpus, labels: Labels, word: str, kinds: tuple[str, ...]) -> Evidence:
    stem, fields = stems.stem(word), schema.stemmed_fields(kinds)
    forms = Query.disjunction_max_query(_form_queries(word, kinds, fields))

    def query_for(shard: Shard) -> Query:
        if PROSE not in fields:
            return forms
        # The shard's own IDF is taken out, so that all shards can share one.
        own_idf = idf(shard.frequency(PROSE, stem), shard.size)
        return schema.any_of(
            [Query.boost_query(schema.word_query(PROSE, stem), 1 / own_idf), forms]
        )

    passages, matching = corpus.best(query_for, _MOST_PASSAGES)
    in_prose = min(matching, sum(shard.frequency(PROSE, stem) for shard in corpus.shards))
    frequency = in_prose + _SHARE_OF_OTHER_KINDS * (matching - in_prose)
    labelled = _label_weights(labels, word) if kinds == KINDS else {}
    return _evidence(corpus, frequency, passages, labelled)


def with_matches(corpus: Corpus, evidence: Evidence, matches: Matches) -> Evidence:
    """Adds the passages that have the word inside a longer one."""
    passages = dict.fromkeys(matches.keys[:_MOST_PASSAGES], INSIDE_WEIGHT) | dict(evidence.passages)
    labels = dict.fromkeys(matches.labelled, INSIDE_WEIGHT) | dict(evidence.labels)
    added = _evidence(corpus, _SHARE_OF_OTHER_KINDS * len(matches.keys), passages, labels)
    return replace(added, idf=min(added.idf, evidence.idf))


def _form_queries(word: str, kinds: Sequence[str], stemmed_fields: Sequence[str]) -> list[Query]:
    weighted = []
    for kind in kinds:
        weighted.append((schema.word_query(kind, word), KIND_WEIGHTS[kind]))
        if len(word) >= _SHORTEST_START.get(kind, 3):
            weighted.append((schema.prefix_query(kind, word), START_WEIGHT * KIND_WEIGHTS[kind]))
    if WORK in stemmed_fields:
        weighted.append((schema.word_query(WORK, stems.stem(word)), WORK_STEM_WEIGHT))
    if (start := stems.without_ending(word)) != word:
        said = [kind for kind in schema.STEMMED_KINDS[PROSE] if kind in kinds]
        weighted += [(schema.prefix_query(kind, start), OTHER_ENDING_WEIGHT) for kind in said]
    return [Query.const_score_query(query, weight) for query, weight in weighted]


def _label_weights(labels: Labels, word: str) -> dict[str, float]:
    needle = word_needle(word) if is_unspaced(word) else WordForms(word, starts_word=True)
    weights: dict[str, float] = {}
    for label, column in labels.telling(word).items():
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
