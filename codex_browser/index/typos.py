"""What a word that matches nothing was probably meant to be."""

import re
from collections.abc import Callable, Iterable

from codex_browser.index.segment import Section
from codex_browser.index.words import is_unspaced

SHORTEST_CORRECTED = 4
TWO_TYPOS_FROM = 10
_SHORTEST_UNFINISHED = 6
_MOST_CORRECTIONS = 8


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
    known = labels().union(*(section.starting(start.encode()) for section in sections()))
    attempts = [[rest if len(rest) > 3 else f"{rest}\n"]]
    if len(word) >= TWO_TYPOS_FROM:
        attempts.append([rest[: len(rest) // 2], f"{rest[len(rest) // 2 + 1 :]}\n"])
    for typos, pieces in enumerate(attempts, 1):
        for section in sections():
            numbers = {n for piece in pieces for n in section.containing(piece.encode())}
            known.update(b" ".join(map(section.word, numbers)).decode(errors="replace").split())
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
