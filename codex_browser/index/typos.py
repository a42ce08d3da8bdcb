"""What a word that matches nothing was probably meant to be."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import product
from operator import itemgetter

from codex_browser.index.corpus import Corpus
from codex_browser.index.labels import Labels
from codex_browser.index.segment import COMPOUND
from codex_browser.index.words import is_unspaced

SHORTEST_CORRECTED = 4
TWO_TYPOS_FROM = 10
_SHORTEST_UNFINISHED = 6
_SHORTEST_COMPOUND = 8  # from here, the typo may be a missing underscore
_MOST_CORRECTIONS = 8


class Corrector:
    def __init__(self, corpus: Corpus, labels: Labels) -> None:
        self._corpus, self._labels = corpus, labels
        self._starting = lru_cache(4)(partial(_words_starting, corpus))

    def corrections(self, word: str, kinds: tuple[str, ...]) -> list[str]:
        """The nearest words. A number or a hash that is off by one is another, so it has none."""
        if len(word) < SHORTEST_CORRECTED or is_unspaced(word) or re.search(r"\d", word):
            return []
        # A typo touches two neighbours at most. So of the start and the pieces after it, each one
        # apart, one is intact. The start can be short, as the words are sorted.
        start = word[: 1 + (len(word) > 5)]
        rest = word[len(start) + 1 :]
        attempts = [[rest if len(rest) > 3 else f"{rest}\n"]]
        if len(word) >= TWO_TYPOS_FROM:
            attempts.append([rest[: len(rest) // 2], f"{rest[len(rest) // 2 + 1 :]}\n"])
        classes = (False, True) if "_" in word or len(word) >= _SHORTEST_COMPOUND else (False,)
        known = self._labels.words.union(*(self._starting(start, c, kinds) for c in classes))
        for typos, pieces in enumerate(attempts, 1):
            for section in self._corpus.sections(kinds):
                for piece, compound in product(pieces, classes):
                    if numbers := section.containing(piece.encode(), compound):
                        known.update(_words(b" ".join(map(section.word, numbers))))
            if near := _nearest(word, known, typos):
                return sorted(near, key=lambda each: (-len(each), each))[:_MOST_CORRECTIONS]
        return []


def _words_starting(corpus: Corpus, start: str, compound: bool, kinds: tuple[str, ...]) -> set[str]:
    sections = corpus.sections(kinds)
    return set(_words(b"".join(each.starting(start.encode(), compound) for each in sections)))


def _words(stored: bytes) -> list[str]:
    return stored.replace(COMPOUND, b"").decode(errors="replace").split()


def _nearest(word: str, known: set[str], typos: int) -> Sequence[str]:
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    def within(choices: set[str]) -> list[str]:
        found = process.extract(word, choices, scorer=OSA.distance, score_cutoff=typos, limit=None)
        return [each for each, _, _ in found]

    if (near := within(known)) or len(word) < _SHORTEST_UNFINISHED:
        return near
    # A word that is still being typed is compared with the starts of longer ones.
    return within(set(map(itemgetter(slice(len(word))), known)))
