"""The query language. Anything is a query; only a filter's value can be wrong."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import UsageError
from codex_browser.search import filters
from codex_browser.search.filters import Filter
from codex_browser.search.tokenizer import KINDS, MAX_QUERY_CHARACTERS, is_unspaced, split

_PIECE = re.compile(
    rf"""(?P<minus>-?)(?:
        (?P<name>{"|".join(filters.NAMES)}):(?!//|:)(?:"(?P<quoted>[^"]*)"?|(?P<value>\S*))
      | ["“](?P<phrase>[^"“”]*)["”](?![^\W_])
      | (?P<plain>\S+)
    )""",
    re.VERBOSE,
)


# Where a term's words count: as words in any form, also at the start of others, or anywhere.
Reach = Literal["word", "start", "inside"]


class Term(Struct, frozen=True):
    text: str
    words: tuple[str, ...]  # several in `pool.js`, which then have to be in one place
    phrase: bool = False
    negated: bool = False
    whole: bool = False  # it must not be part of a longer word, identifier or id
    reach: Reach = "inside"

    @classmethod
    def of(cls, word: str, reach: Reach = "inside") -> "Term":
        return cls(word, (word,), reach=reach)

    def as_whole_words(self) -> "Term":
        """Return the term that matches only this very text, from a word's start to a word's end.

        Text without spaces does not show where its words end. So it has to stand alone, unless
        it is in quotes: those ask for the characters wherever they are.
        """
        if self.negated or (self.phrase and all(map(is_unspaced, self.words))):
            return self
        text = self.text if self.phrase else self.text.strip("\"'")
        return Term(text, self.words, phrase=True, whole=True)

    def __str__(self) -> str:
        is_quoted = self.phrase and (" " in self.text or not self.negated)
        return ("-" if self.negated else "") + (f'"{self.text}"' if is_quoted else self.text)


Condition = Term | Filter
C = TypeVar("C", Term, Filter)
_OR = Term("OR", ("or",))


class Query(Struct, frozen=True):
    groups: list[list[Condition]]  # a session has to meet a condition of each
    kinds: tuple[str, ...]
    wordless: bool  # it has text, but none that a search can look for
    doubtful: list[str]  # filters that look half typed
    ignored: list[str]  # pieces that have no word to look for

    @property
    def terms(self) -> list[Term]:
        return [term for term in self._conditions(Term) if not term.negated]

    @property
    def excluded(self) -> list[Term]:
        return [term for term in self._conditions(Term) if term.negated]

    @property
    def filters(self) -> list[Filter]:
        return self._conditions(Filter)

    def _conditions(self, kind: type[C]) -> list[C]:
        conditions = chain.from_iterable(self.groups)
        return [condition for condition in conditions if isinstance(condition, kind)]

    @property
    def is_empty(self) -> bool:
        return not (self.groups or self.wordless)

    def as_whole_words(self) -> "Query":
        """Return the query that takes no part of a word, and corrects no typo."""
        groups = [[_as_whole_words(condition) for condition in group] for group in self.groups]
        return replace(self, groups=groups)


def _as_whole_words(condition: Condition) -> Condition:
    return condition.as_whole_words() if isinstance(condition, Term) else condition


def parse_query(text: str) -> Query:
    if len(text) > MAX_QUERY_CHARACTERS:
        raise UsageError(
            f"A query can have {MAX_QUERY_CHARACTERS:,} characters, not {len(text):,}."
        )
    conditions: list[Condition] = []
    places = []
    doubtful = []
    ignored = []
    for piece in _PIECE.finditer(text.encode(errors="replace").decode()):
        if piece["name"]:
            given = Filter(piece["name"], piece["quoted"] or piece["value"], bool(piece["minus"]))
            if _is_half_typed(given):
                doubtful.append(piece[0])
            if given.value:
                filters.check(given)
                if given.name == "in":
                    places.append(given)
                else:
                    conditions.append(given)
        elif (term := _term(piece)).words:
            conditions.append(term)
        else:
            ignored.append(piece[0])
    has_symbols = any(piece.strip('-"“” ') for piece in ignored)
    only_excludes = all(
        isinstance(condition, Term) and condition.negated for condition in conditions
    )
    groups = _with_labels_joined(_groups(conditions))
    return Query(groups, _kinds(places), has_symbols and only_excludes, doubtful, ignored)


def _is_half_typed(given: Filter) -> bool:
    return not given.value or (given.name == "size" and not re.fullmatch(r"[<>].*\D", given.value))


def _term(piece: re.Match[str]) -> Term:
    phrase = piece["phrase"] is not None
    body = piece["phrase"] or piece["plain"] or ""
    words = tuple(split(body))
    if words and piece["minus"] and (phrase or _excludes(body)):
        return Term(body, words, phrase=True, negated=True)
    return Term(piece["minus"] + body, words, phrase)


def _excludes(body: str) -> bool:
    """Return whether a leading minus excludes this. `-k`, `-rf`, `-12` and `--force` are text."""
    return body[0].isalpha() and (len(body) > 2 or not body.isascii())


def _groups(conditions: Sequence[Condition]) -> Iterator[list[Condition]]:
    """Join the two neighbours of each `OR`. One that lacks a neighbour is a word."""
    position = 0
    while position < len(conditions):
        group = [conditions[position]]
        position += 1
        while position + 1 < len(conditions) and conditions[position] == _OR:
            group.append(conditions[position + 1])
            position += 2
        yield group


def _with_labels_joined(groups: Iterator[list[Condition]]) -> list[list[Condition]]:
    """Make `repo:a repo:b` mean `repo:a OR repo:b`."""
    joined: dict[str | int, list[Condition]] = {}
    for number, group in enumerate(groups):
        names = {
            condition.name if isinstance(condition, Filter) and not condition.negated else ""
            for condition in group
        }
        name = names.pop()
        is_one_label = name in filters.LABELS and not names
        joined.setdefault(name if is_one_label else number, []).extend(group)
    return list(joined.values())


def _kinds(places: list[Filter]) -> tuple[str, ...]:
    """Return the kinds of text that the `in:` filters leave."""
    wanted: set[str] = set()
    unwanted: set[str] = set()
    for place in places:
        if place.negated:
            unwanted.update(filters.kinds_in(place.value))
        else:
            wanted.update(filters.kinds_in(place.value))
    return tuple(kind for kind in KINDS if kind in (wanted or KINDS) and kind not in unwanted)
