"""Searching what the list shows of a session: name, title, repository, branch and id."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

from codex_browser.index.matching import matches_inside
from codex_browser.index.query import Term
from codex_browser.index.words import fold, is_unspaced
from codex_browser.model import Session

# An id is hexadecimal, so a shorter piece of one would match ordinary words.
_SHORTEST_ID_PIECE = 4


class Column:
    """One label of every session, as a single text that `find` can scan."""

    def __init__(self, labels: dict[str, str]) -> None:
        self._ids = list(labels)
        lines = fold("\0".join(labels.values())).split("\0")
        if len(lines) != len(labels):  # a label holds the separator
            lines = list(map(fold, labels.values()))
        self.text = "\n".join(["", *lines, ""])
        self._starts = list(accumulate([len(line) + 1 for line in lines], initial=1))

    def find(self, word: str) -> Iterator[tuple[str, int]]:
        """Sessions and how the word is there: 0 whole, 1 starting a word, 2 inside one."""
        text, unspaced, pattern = self.text, is_unspaced(word), re.escape(word)
        if not matches_inside(word):
            pattern += rf"(?<![^\W_]{pattern})"
        for found in re.finditer(pattern, text):
            start, end = found.span()
            tier = 0 if unspaced else 2 if text[start - 1].isalnum() else int(text[end].isalnum())
            yield self._ids[bisect_right(self._starts, start) - 1], tier


class Labels:
    def __init__(self, sessions: Collection[Session]) -> None:
        self.columns = {
            "name": Column({s.id: s.name for s in sessions if s.name}),
            "title": Column({s.id: s.title for s in sessions if s.own_title and not s.name}),
            "place": Column({s.id: f"{s.repo or ''} {s.branch or ''}" for s in sessions}),
        }
        self.newest_first = [s.id for s in sorted(sessions, key=lambda s: (-s.updated_at, s.id))]

    @cached_property
    def words(self) -> set[str]:
        return {
            word for column in self.columns.values() for word in re.findall(r"\w+", column.text)
        }

    def find(
        self, term: Term, spellings: Mapping[str, Sequence[str]]
    ) -> Iterator[tuple[str, int, str]]:
        """The label, the tier and the session of each match."""
        if len(term.words) == 1:
            texts = spellings.get(term.words[0], term.words)
        else:
            texts = [fold(term.text).strip('" \n')]
        for label, column in self.columns.items():
            # A title is the start of a prompt, where a hasty search finds it too.
            for text in () if term.hasty and label == "title" else texts:
                for session_id, tier in column.find(text):
                    if not (tier and term.phrase):
                        yield label, tier, session_id

    def with_id(self, text: str) -> list[str]:
        piece = text.lower()
        if len(piece) < _SHORTEST_ID_PIECE or not any(map(str.isdigit, piece)):
            return []
        return [i for i in self.newest_first if i.startswith(piece) or i.endswith(piece)]
