"""The query language. Anything is a query; only a filter's value can be wrong."""

import re
from typing import NamedTuple

from codex_browser.errors import UsageError
from codex_browser.index import filters
from codex_browser.index.filters import Filter
from codex_browser.index.words import KINDS, split

MAX_QUERY_CHARACTERS = 4000
_PIECE = re.compile(
    rf"""(?P<minus>-?)(?:
        (?P<name>{"|".join(filters.NAMES)}):(?!//|:)(?:"(?P<quoted>[^"]*)"?|(?P<value>\S*))
      | ["“](?P<phrase>[^"“”]*)["”](?![^\W_])
      | (?P<plain>\S+)
    )""",
    re.VERBOSE,
)


class Term(NamedTuple):
    text: str
    words: tuple[str, ...]  # several in `pool.js`, which then have to be in one place
    phrase: bool = False
    hasty: bool = False  # only where it is quickly found: at the start of a word, and with no typo


class Query(NamedTuple):
    terms: list[Term]
    excluded: list[Term]
    filters: list[Filter]
    kinds: tuple[str, ...]
    wordless: bool  # it has text, but none that a search can look for
    doubtful: list[str]  # filters that look half typed

    @property
    def is_empty(self) -> bool:
        return not (self.terms or self.excluded or self.filters or self.wordless)

    def in_haste(self) -> "Query":
        """One that finds part of the same sessions. The last term is the one being typed."""
        last = [term._replace(hasty=True) for term in self.terms[-1:]]
        return self._replace(terms=[*self.terms[:-1], *last])


def parse_query(text: str) -> Query:
    if len(text) > MAX_QUERY_CHARACTERS:
        raise UsageError(
            f"A query can have {MAX_QUERY_CHARACTERS:,} characters, not {len(text):,}."
        )
    terms, excluded, given, doubtful, ignored = [], [], [], [], False
    for piece in _PIECE.finditer(text.encode(errors="replace").decode()):
        if piece["name"]:
            if value := piece["quoted"] or piece["value"]:
                given.append(Filter(piece["name"], value, bool(piece["minus"])))
                filters.check(given[-1])
            if not value or (piece["name"] == "size" and not re.fullmatch(r"[<>].*\D", value)):
                doubtful.append(piece[0])
            continue
        phrase, body = piece["phrase"] is not None, piece["phrase"] or piece["plain"] or ""
        if not (words := tuple(split(body))):
            ignored = ignored or bool(body.strip('-"“” '))
        elif piece["minus"] and (phrase or _excludes(body)):
            excluded.append(Term(body, words, phrase=True))
        else:
            terms.append(Term(piece["minus"] + body, words, phrase))
    others = [each for each in given if each.name != "in"]
    wordless = ignored and not (terms or others)
    return Query(terms, excluded, others, _kinds(given), wordless, doubtful)


def _excludes(body: str) -> bool:
    """`-tests` leaves a word out. `-k`, `-rf`, `-12` and `--force` are text."""
    return body[0].isalpha() and (len(body) > 2 or not body.isascii())


def _kinds(given: list[Filter]) -> tuple[str, ...]:
    named = [
        (f.negated, kind) for f in given if f.name == "in" for kind in filters.kinds_in(f.value)
    ]
    wanted = {kind for negated, kind in named if not negated} or KINDS
    return tuple(kind for kind in KINDS if kind in wanted and (True, kind) not in named)
