"""Finding a query's terms in text: to confirm a phrase, cut a snippet or highlight a line."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice

from codex_browser.base.display import visible
from codex_browser.search import tokenizer
from codex_browser.search.query import Term
from codex_browser.search.tokenizer import FOLDED, fold, is_unspaced, split

Span = tuple[int, int]

# A shorter word is only looked for at the start of a word: it would be inside most of them.
SHORTEST_INFIX = 3
_SHORTEST_HASH = 7
_BEFORE_HIT, _SNIPPET = 24, 160
_LETTERS = re.compile(r"[^\W_]+")


def matches_inside(word: str) -> bool:
    return len(word) >= SHORTEST_INFIX or is_unspaced(word)


def abbreviations(word: str) -> list[str]:
    """Return the shorter forms in which git may have shown a commit, longest first."""
    if not re.fullmatch(r"[0-9a-f]{8,64}", word):
        return []
    return [word[:length] for length in range(len(word) - 1, _SHORTEST_HASH - 1, -1)]


class Needle:
    """Finds folded text. Any run of white space in it stands for any other."""

    def __init__(self, text: str, starts_word: bool = False, ends_word: bool = False) -> None:
        self.pieces = text.split()
        self._starts = starts_word and _is_letter(text[0])
        self._ends = ends_word and _is_letter(text[-1])
        pattern = r"\s+".join(map(re.escape, self.pieces))
        if self._starts:  # this settles most cases, and `re` still scans for the first letter
            pattern = f"{pattern[0]}(?<![a-z0-9].){pattern[1:]}"
        self._pattern = re.compile(pattern)

    def spans(self, folded: str) -> Iterator[Span]:
        start = -1
        while match := self._pattern.search(folded, start + 1):
            start, end = match.span()
            runs_in = self._starts and start and _is_letter(folded[start - 1])
            runs_on = self._ends and _is_letter(folded[end : end + 1])
            if not (runs_in or runs_on):
                yield start, end

    def is_in(self, folded: str) -> bool:
        return any(self.spans(folded))


class WordForms(Needle):
    """Finds the words that have the same stem as this one, or differ from it only at the end."""

    def __init__(self, word: str, starts_word: bool) -> None:
        self._stem = tokenizer.stem(word)
        self._start = tokenizer.without_ending(word)
        super().__init__(min(tokenizer.root(word), self._start, key=len), starts_word)

    def spans(self, folded: str) -> Iterator[Span]:
        for start, _ in super().spans(folded):
            word = _LETTERS.match(folded, start)
            if word and (word[0].startswith(self._start) or tokenizer.stem(word[0]) == self._stem):
                yield word.span()


class WholeWords(Needle):
    """Finds folded text only where the index would end a word on both sides of it."""

    def spans(self, folded: str) -> Iterator[Span]:
        for start, end in super().spans(folded):
            if not (_is_inside_word(folded, start) or _is_inside_word(folded, end)):
                yield start, end


def _is_inside_word(folded: str, position: int) -> bool:
    pair = folded[max(0, position - 1) : position + 1]
    return len(pair) == 2 and split(pair) == [pair]


def _is_letter(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)


def literal(term: Term) -> Needle:
    """Return the needle for a term as typed. Unless it is a phrase, it may be inside a word."""
    text = fold(term.text).strip()
    if term.whole:
        return WholeWords(text)
    if term.phrase:
        return Needle(text, starts_word=True, ends_word=True)
    return word_needle(text.strip("\"'") or text)


def word_needle(word: str) -> Needle:
    return Needle(word, starts_word=not matches_inside(word))


class Matcher:
    """Finds a query's terms and their corrections. A `loose` one also finds other word forms."""

    def __init__(
        self, terms: Sequence[Term], corrections: Mapping[str, Sequence[str]], loose: bool = False
    ) -> None:
        def needles(word: str) -> list[Needle]:
            spellings = [word, *corrections.get(word, ()), *abbreviations(word)[-1:]]
            forms = [word_needle(spelling) for spelling in spellings]
            if loose and not is_unspaced(word):
                forms.append(WordForms(word, starts_word=len(word) <= SHORTEST_INFIX))
            return forms

        # For each term: the needle that finds it whole, and for each word those that find that.
        self._terms = [
            (literal(term), [] if term.phrase else [needles(word) for word in term.words])
            for term in terms
        ]
        typed = " ".join(term.text for term in terms)
        several = len(terms) > 1 or any(len(term.words) > 1 for term in terms)
        self.whole = literal(Term(typed, ())) if several else None

    def rate(self, folded: str) -> int:
        """Rate how much of the query a text holds: 0 for nothing."""
        rating = 0
        for whole, words in self._terms:
            if whole.is_in(folded):
                rating += 2
            elif words and all(any(n.is_in(folded) for n in needles) for needles in words):
                rating += 1
        if rating and self.whole and self.whole.is_in(folded):
            rating += 1
        return rating

    def spans(self, text: str, limit: int = 50) -> list[Span]:
        """Return where the terms are in a text, the best match first."""
        folded = fold(text)

        def spans_of(needles: Iterable[Needle]) -> list[Span]:
            return [span for needle in needles for span in islice(needle.spans(folded), limit)]

        spans = spans_of([self.whole]) if self.whole else []
        for whole, words in self._terms:
            spans += spans_of([whole]) or spans_of(
                needle for needles in words for needle in needles
            )
        return _unfolded(text, spans) if spans and not text.isascii() else spans

    def snippet(self, text: str) -> str:
        """Return one line of the text around its best match."""
        start = next(iter(self.spans(text, 1)), (0, 0))[0]
        first = max(0, start - _BEFORE_HIT, text.rfind("\n", 0, start) + 1)
        cut = first > 0 and text[first - 1] != "\n"
        if cut and " " in text[first:start]:
            first = text.index(" ", first)
        line = " ".join(visible(text[first : start + _SNIPPET]).split())
        if cut:
            line = "…" + line
        if start + _SNIPPET < len(text):
            line += "…"
        return line


def _unfolded(text: str, spans: Iterable[Span]) -> list[Span]:
    """Map spans in folded text back to the original. Folding can add or drop characters."""
    ends = list(accumulate(len(FOLDED[ord(character)]) for character in text))
    return [(bisect_right(ends, start), bisect_right(ends, end - 1) + 1) for start, end in spans]
