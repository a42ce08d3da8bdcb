"""Where one term of a query is, and what that is worth."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from codex_browser.index.corpus import Corpus, Found
from codex_browser.index.labels import Labels
from codex_browser.index.query import Term
from codex_browser.index.typos import Corrector
from codex_browser.index.words import KINDS

# A term scores for where it is, plus for how it matches: whole, as a start, or inside a word.
KIND_SCORES = {
    "name": 10, "title": 8, "prompt": 8, "place": 5, "answer": 5, "command": 4, "patch": 3,
    "reasoning": 2, "output": 1,
}  # fmt: skip
TIER_SCORES = (10, 6, 0)
ID_SCORE = 40
_REMEMBERED_TERMS = 24


class Matches(NamedTuple):
    scores: dict[str, int]  # by session
    slots: dict[str, Found]  # by kind of text
    labelled: set[str]  # sessions with the term in their name or title
    corrections: Mapping[str, Sequence[str]]

    @property
    def anywhere(self) -> int:
        return reduce(or_, (found.inside for found in self.slots.values()), 0)


class TermFinder:
    """It remembers its answers, since each keystroke repeats all of a query's terms but one."""

    def __init__(self, corpus: Corpus, labels: Labels) -> None:
        self.corpus, self.labels = corpus, labels
        self._corrector = Corrector(corpus, labels)
        # Not lru_cache on a method: that cycle would keep every outdated corpus in memory.
        self._answers: dict[tuple[Term, tuple[str, ...]], Matches] = {}

    def find(self, term: Term, kinds: tuple[str, ...]) -> Matches:
        matches = self._answers.pop((term, kinds), None) or self._find(term, kinds)
        self._answers[term, kinds] = matches
        if len(self._answers) > _REMEMBERED_TERMS:
            del self._answers[next(iter(self._answers))]
        return matches

    def _find(self, term: Term, kinds: tuple[str, ...]) -> Matches:
        matches = self._look_up(term, kinds, {})
        if matches.scores or term.phrase or term.hasty:
            return matches
        corrections = {}
        for word in term.words:
            if len(term.words) == 1 or not self._look_up(Term(word, (word,)), kinds, {}).scores:
                corrections[word] = self._corrector.corrections(word, kinds)
                if not corrections[word]:
                    return matches
        corrected = self._look_up(term, kinds, corrections) if corrections else matches
        return corrected if corrected.scores else matches

    def _look_up(
        self, term: Term, kinds: tuple[str, ...], spellings: Mapping[str, Sequence[str]]
    ) -> Matches:
        slots = self.corpus.find(term, kinds, spellings)
        scored: defaultdict[int, int] = defaultdict(int)
        for kind, found in slots.items():
            for bits, score in zip(found, TIER_SCORES, strict=True):
                scored[KIND_SCORES[kind] + score] |= bits
        scores, labelled = self.corpus.best_sessions(scored), set()
        if kinds == KINDS:
            for label, tier, session_id in self.labels.find(term, spellings):
                score = KIND_SCORES[label] + TIER_SCORES[tier]
                if score > scores.get(session_id, 0):
                    scores[session_id] = score
                if label != "place":
                    labelled.add(session_id)
            scores |= dict.fromkeys(self.labels.with_id(term.text), ID_SCORE)
        return Matches(scores, slots, labelled, spellings)
