"""Finding a query's terms in text: to confirm a phrase, cut a snippet or highlight a line."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice

from codex_browser.base.display import visible
from codex_browser.search import tokenizer
from codex_browser.search.query import Reach, Term
from codex_browser.search.tokenizer import FOLDED, fold, is_unspaced, split

Span = tuple[int, int]

# A shorter word is only looked for at the start of a word: it would be inside most of them.
SHORTEST_INFIX = 3
_SHORTEST_HASH = 7
_BEFORE_HIT = 24
_SNIPPET = 160
_LETTERS = re.compile(r"[^\W_]+")
# A capital that starts a part: the C of getConnection, and the E of HTTPError.
_HUMP = re.compile(r"(?<=[a-z0-9])[A-Z]|(?<=[A-Z])[A-Z](?=[a-z]{2})")
_ENDINGS = ("", "s", "es", "ed", "ing")


def matches_inside(word: str) -> bool:
    return len(word) >= SHORTEST_INFIX or is_unspaced(word)


def with_endings(word: str) -> list[str]:
    """Return a word and its regular English forms, for text of which the index has no stems."""
    if word in tokenizer.FILLER:
        return [word]
    return [word + ending for ending in _ENDINGS]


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
        if self._starts:  # this settles most cases, and `re` still scans for the text itself
            first = re.escape(self.pieces[0])
            pattern = f"{first}(?<![a-z0-9]{first}){pattern.removeprefix(first)}"
        self._pattern = re.compile(pattern)

    def spans(self, folded: str, original: str = "") -> Iterator[Span]:
        """Yield the span of each match. `original` shows where an identifier's parts start."""
        start = -1
        while match := self._pattern.search(folded, start + 1):
            start, end = match.span()
            runs_in = self._starts and start and _is_letter(folded[start - 1])
            runs_on = self._ends and _is_letter(folded[end : end + 1])
            if not (runs_in or runs_on):
                yield start, end

    def is_in(self, folded: str, original: str = "") -> bool:
        return any(self.spans(folded, original))


class WordForms(Needle):
    """Finds a word's other forms, alone or as parts of an identifier. See `Reach`."""

    def __init__(self, word: str, reach: Reach) -> None:
        self._reach = reach
        self._stem = tokenizer.stem(word)
        self._forms = with_endings(word)
        self._start = tokenizer.without_ending(word)
        self._anywhere = reach == "inside" and len(word) > SHORTEST_INFIX
        self._shared = min(tokenizer.root(word), self._start, key=len)
        super().__init__(self._shared)

    @cached_property
    def _at_starts(self) -> Needle:
        return Needle(self._shared, starts_word=True)

    def spans(self, folded: str, original: str = "") -> Iterator[Span]:
        cased = original if len(original) == len(folded) else folded
        may_be_inside = self._anywhere or cased != folded
        candidates = super().spans(folded) if may_be_inside else self._at_starts.spans(folded)
        for start, _ in candidates:
            is_inside = _is_letter(folded[start - 1 : start]) and not _HUMP.match(cased, start)
            letters = _LETTERS.match(folded, start)
            if not letters or (is_inside and not self._anywhere):
                continue
            hump = _HUMP.search(cased, start + 1, letters.end())
            if self._is_form(letters[0]):
                yield letters.span()
            elif hump and self._is_form(folded[start : hump.start()]):
                yield start, hump.start()

    def _is_form(self, word: str) -> bool:
        if self._reach != "word" and word.startswith(self._start):
            return True
        return word in self._forms or tokenizer.stem(word) == self._stem


class WholeWords(Needle):
    """Finds folded text only where the index would end a word on both sides of it."""

    def spans(self, folded: str, original: str = "") -> Iterator[Span]:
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
    if term.reach != "inside" and len(term.words) == 1:
        return WordForms(term.words[0], term.reach)
    if term.reach != "inside":
        return Needle(text, starts_word=True)
    return word_needle(text.strip("\"'") or text)


def word_needle(word: str) -> Needle:
    return Needle(word, starts_word=not matches_inside(word))


class Matcher:
    """Finds a query's terms and their corrections. A `loose` one also finds other word forms."""

    def __init__(
        self, terms: Sequence[Term], corrections: Mapping[str, Sequence[str]], loose: bool = False
    ) -> None:
        def needles(word: str, reach: Reach) -> list[Needle]:
            spellings = [*corrections.get(word, ()), *abbreviations(word)[-1:]]
            forms = [word_needle(spelling) for spelling in spellings]
            if reach == "inside":
                forms.append(word_needle(word))
            if reach != "inside" or (loose and not is_unspaced(word)):
                forms.append(WordForms(word, reach))
            return forms

        # For each term: the needle that finds it whole, and the needles for each of its words.
        self._terms = []
        for term in terms:
            words = () if term.phrase else term.words
            self._terms.append((literal(term), [needles(word, term.reach) for word in words]))
        typed = " ".join(term.text for term in terms)
        several = len(terms) > 1 or any(len(term.words) > 1 for term in terms)
        self.whole = literal(Term(typed, ())) if several else None

    def rate(self, text: str) -> int:
        """Rate how much of the query a text holds: 0 for nothing."""
        return self.rate_folded(fold(text), text)

    def rate_folded(self, folded: str, text: str) -> int:
        """Rate a text like `rate`, without folding it again."""

        def has_any(needles: Sequence[Needle]) -> bool:
            return any(needle.is_in(folded, text) for needle in needles)

        rating = 0
        for whole, words in self._terms:
            if has_any([whole]):
                rating += 2
            elif words and all(map(has_any, words)):
                rating += 1
        if rating and self.whole and self.whole.is_in(folded):
            rating += 1
        return rating

    def spans(self, text: str, limit: int = 50) -> list[Span]:
        """Return where the terms are in a text, the best match first."""
        folded = fold(text)

        def spans_of(needles: Iterable[Needle]) -> list[Span]:
            by_needle = (islice(needle.spans(folded, text), limit) for needle in needles)
            return list(chain.from_iterable(by_needle))

        spans = spans_of([self.whole]) if self.whole else []
        for whole, words in self._terms:
            spans += spans_of([whole]) or spans_of(chain.from_iterable(words))
        return _unfolded(text, spans) if spans and not text.isascii() else spans

    def snippet(self, text: str) -> str:
        """Return one line of the text around its best match."""
        spans = self.spans(text, 1)
        start = spans[0][0] if spans else 0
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
