"""Finding a query's terms in text: to confirm a phrase, cut a snippet or highlight a line."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from codex_browser.display import visible
from codex_browser.index.query import Term
from codex_browser.index.words import FOLDED, fold, is_unspaced

Span = tuple[int, int]

# A shorter word is only looked for at the start of a word: it would be inside most of them.
SHORTEST_INFIX = 3
_BEFORE_HIT, _SNIPPET = 24, 160


def matches_inside(word: str) -> bool:
    return len(word) >= SHORTEST_INFIX or is_unspaced(word)


class Needle:
    """Finds folded text. Any run of white space in it stands for any other."""

    def __init__(self, text: str, starts_word: bool, ends_word: bool) -> None:
        self.pieces = text.split()
        self._starts = starts_word and _is_letter(text[0])
        self._ends = ends_word and _is_letter(text[-1])
        self._pattern = re.compile(r"\s+".join(map(re.escape, self.pieces)))

    def spans(self, folded: str, limit: int) -> list[Span]:
        spans: list[Span] = []
        position = folded.find(self.pieces[0])
        while position >= 0 and len(spans) < limit:
            if found := self._pattern.match(folded, position):
                end = found.end()
                runs_in = self._starts and position and _is_letter(folded[position - 1])
                if not (runs_in or (self._ends and _is_letter(folded[end : end + 1]))):
                    spans.append(found.span())
            position = folded.find(self.pieces[0], position + 1)
        return spans

    def is_in(self, folded: str) -> bool:
        return bool(self.spans(folded, 1))


def _is_letter(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)


def literal(term: Term) -> Needle:
    """The term as typed. One that is not a phrase may be part of something longer."""
    text = fold(term.text).strip()
    text = text if term.phrase else text.strip("\"'") or text
    return Needle(text, term.phrase or not matches_inside(text), term.phrase)


class Matcher:
    """What a search looks for, with its corrections."""

    def __init__(self, terms: Sequence[Term], corrections: Mapping[str, Sequence[str]]) -> None:
        # For each term: the needles that find it whole, and for each word those that find that.
        self._terms: list[tuple[Needle, list[list[Needle]]]] = []
        for term in terms:
            spellings = [] if term.phrase else [corrections.get(w, [w]) for w in term.words]
            words = [[Needle(w, not matches_inside(w), False) for w in each] for each in spellings]
            self._terms.append((literal(term), words))
        typed = " ".join(term.text for term in terms)
        several = len(terms) > 1 or any(len(term.words) > 1 for term in terms)
        self.whole = literal(Term(typed, ())) if several else None

    def rate(self, folded: str) -> int:
        """How much of the query a text holds: 0 for nothing."""
        rating = 0
        for whole, words in self._terms:
            if whole.is_in(folded):
                rating += 2
            elif words and all(any(n.is_in(folded) for n in needles) for needles in words):
                rating += 1
        return rating + bool(rating and self.whole and self.whole.is_in(folded))

    def spans(self, text: str, limit: int = 50) -> list[Span]:
        """Where the terms are in a text, the best match first."""
        folded = fold(text)
        spans = self.whole.spans(folded, limit) if self.whole else []
        for whole, words in self._terms:
            parts = (span for needles in words for n in needles for span in n.spans(folded, limit))
            spans += whole.spans(folded, limit) or parts
        return _unfolded(text, spans) if spans and not text.isascii() else spans

    def snippet(self, text: str) -> str:
        start = next(iter(self.spans(text, 1)), (0, 0))[0]
        first = max(0, start - _BEFORE_HIT, text.rfind("\n", 0, start) + 1)
        cut = first > 0 and text[first - 1] != "\n"
        if cut and " " in text[first:start]:
            first = text.index(" ", first)
        line = " ".join(visible(text[first : start + _SNIPPET]).split())
        return "…" * cut + line + "…" * (start + _SNIPPET < len(text))


def _unfolded(text: str, spans: Iterable[Span]) -> list[Span]:
    """Folding can lengthen or drop a character, so positions have to be mapped back."""
    ends = list(accumulate(map(len, map(FOLDED.__getitem__, map(ord, text)))))
    return [(bisect_right(ends, start), bisect_right(ends, end - 1) + 1) for start, end in spans]
