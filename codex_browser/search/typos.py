"""What a word that matches nothing was probably meant to be."""

import math
import re
from collections.abc import Iterator, Sequence

from codex_browser.search.corpus import Corpus
from codex_browser.search.labels import Labels
from codex_browser.search.words import is_unspaced

SHORTEST_CORRECTED = 4
TWO_TYPOS_FROM = 10
_SHORTEST_UNFINISHED = 6
_SHORTEST_UNANCHORED = 3


def near_words(
    word: str, kinds: Sequence[str], corpus: Corpus, labels: Labels
) -> Iterator[list[str]]:
    """The words at each distance in turn. A number or a hash that is off by one is another."""
    if len(word) < SHORTEST_CORRECTED or is_unspaced(word) or re.search(r"\d", word):
        return
    vocabularies = [shard.vocabularies[kind] for shard in corpus.shards for kind in kinds]
    for typos in (1, 2) if len(word) >= TWO_TYPOS_FROM else (1,):
        known = set(labels.words)
        for piece in _pieces(word, typos):
            for vocabulary in vocabularies:
                known.update(vocabulary.containing(piece))
        known.update([part for each in known if "_" in each for part in each.split("_")])
        yield _within(word, known, typos)
        if len(word) >= _SHORTEST_UNFINISHED:  # it may still be being typed
            yield _within(word, {each[: len(word)] for each in known}, typos)


def _pieces(word: str, typos: int) -> list[str]:
    """Pieces of which one is intact: they are a letter apart, and a typo touches two at most."""
    size = math.ceil((len(word) - typos) / (typos + 1))
    pieces = [word[start : start + size] for start in range(0, len(word), size + 1)]
    first, *middle, last = pieces
    # A short piece is inside too many words, so it is looked for only where a word starts or ends.
    starts = [first] if len(first) >= _SHORTEST_UNANCHORED else [f"\n{first}", f"_{first}"]
    ends = [last] if len(last) >= _SHORTEST_UNANCHORED else [f"{last}\n", f"{last}_"]
    return [*starts, *middle, *ends]


def _within(word: str, known: set[str], typos: int) -> list[str]:
    # Most searches have no typo, and this import would add a tenth to their time.
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    found = process.extract(word, known, scorer=OSA.distance, score_cutoff=typos, limit=None)
    return sorted((each for each, _, _ in found), key=lambda each: (-len(each), each))
