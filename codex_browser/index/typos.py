"""What a word that matches nothing was probably meant to be."""

import re
from collections.abc import Callable, Iterable
from itertools import product

from codex_browser.index.segment import COMPOUND, Section
from codex_browser.index.words import is_unspaced

SHORTEST_CORRECTED = 4
TWO_TYPOS_FROM = 10
_SHORTEST_UNFINISHED = 6
_SHORTEST_COMPOUND = 8  # from here, the typo may be a missing underscore
_MOST_CORRECTIONS = 8


def _words(stored: bytes) -> list[str]:
    return stored.replace(COMPOUND, b"").decode(errors="replace").split()


def corrections(
    word: str, sections: Callable[[], Iterable[Section]], labels: Callable[[], set[str]]
) -> list[str]:
    """The nearest words. A number or a hash that is off by one is another one, so none has any."""
    if len(word) < SHORTEST_CORRECTED or is_unspaced(word) or re.search(r"\d", word):
        return []
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    # A typo touches two neighbours at most. So of the start and the pieces after it, each one
    # apart, one is intact. The start can be short, as the words are sorted.
    start = word[: 1 + (len(word) > 5)]
    rest = word[len(start) + 1 :]
    classes = (False, True) if "_" in word or len(word) >= _SHORTEST_COMPOUND else (False,)
    known = set(labels())
    for section in sections():
        known.update(*(_words(section.starting(start.encode(), each)) for each in classes))
    attempts = [[rest if len(rest) > 3 else f"{rest}\n"]]
    if len(word) >= TWO_TYPOS_FROM:
        attempts.append([rest[: len(rest) // 2], f"{rest[len(rest) // 2 + 1 :]}\n"])
    for typos, pieces in enumerate(attempts, 1):
        for section in sections():
            for piece, compound in product(pieces, classes):
                numbers = section.containing(piece.encode(), compound)
                known.update(_words(b" ".join(map(section.word, numbers))))
        # A word that is still being typed is compared with the starts of longer ones.
        begun = {each[: len(word)] for each in known} if len(word) >= _SHORTEST_UNFINISHED else ()
        for choices in (known, begun):
            near = process.extract(
                word, choices, scorer=OSA.distance, score_cutoff=typos, limit=None
            )
            if near:
                ranked = sorted((-len(each), each) for each, _, _ in near)
                return [each for _, each in ranked[:_MOST_CORRECTIONS]]
    return []
