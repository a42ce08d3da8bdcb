"""Searching what the list shows of a session: name, title, repository, branch and id."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from itertools import accumulate

from codex_browser.model import Session
from codex_browser.search.matching import Needle, literal
from codex_browser.search.query import Term
from codex_browser.search.words import fold, is_unspaced, split

# An id is mostly hexadecimal, so a shorter piece of one would match ordinary words.
_SHORTEST_ID_PIECE = 4
_SEPARATOR = "\n\0\n"  # no phrase can match across it


class Column:
    """One label of every session, as a single text that is quick to scan."""

    def __init__(self, labels: dict[str, str]) -> None:
        self.labels = labels
        having = defaultdict(list)  # thousands of sessions share a few repositories
        for session_id, label in labels.items():
            having[label].append(session_id)
        self._ids = list(having.values())
        lines = [fold(label) + _SEPARATOR for label in having]
        self.text = "".join(lines)
        self._ends = list(accumulate(map(len, lines)))

    def find(self, needle: Needle) -> set[str]:
        lines = {bisect_right(self._ends, start) for start, _ in needle.spans(self.text)}
        return {session_id for line in lines for session_id in self._ids[line]}


class Labels:
    def __init__(self, sessions: Collection[Session], earlier: "Labels | None") -> None:
        self._sessions = sessions
        self.columns: dict[str, Column] = {}
        texts = {
            "name": {s.id: s.name for s in sessions if s.name},
            "title": {s.id: s.title for s in sessions if s.own_title and not s.name},
            "place": {s.id: f"{s.repo or ''} {s.branch or ''}" for s in sessions},
        }
        for name, labels in texts.items():
            same = earlier and earlier.columns[name].labels == labels  # as after most appends
            self.columns[name] = earlier.columns[name] if earlier and same else Column(labels)

    @cached_property
    def _ids(self) -> dict[str, str]:
        return {session.id.lower(): session.id for session in self._sessions}

    def telling(self, word: str) -> dict[str, Column]:
        """The columns that are worth a scan. Any one letter starts a word in most titles."""
        is_letter = len(word) == 1 and not is_unspaced(word)
        return {name: c for name, c in self.columns.items() if not (is_letter and name == "title")}

    @cached_property
    def words(self) -> set[str]:
        return {word for column in self.columns.values() for word in split(column.text)}

    def with_whole_words(self, term: Term) -> set[str]:
        """Return the sessions that have the term whole in a label, or as their whole id."""
        found = set()
        for name, column in self.columns.items():
            for session_id in column.find(literal(term)):
                # A title may be cut in mid-word. The prompt that it is from is searched anyway.
                if not (name == "title" and column.labels[session_id].endswith("…")):
                    found.add(session_id)
        if named := self._ids.get(term.text.lower()):
            found.add(named)
        return found

    def with_id(self, text: str) -> set[str]:
        piece = text.lower()
        if len(piece) < _SHORTEST_ID_PIECE or not any(map(str.isdigit, piece)):
            return set()
        ids = self._ids.items()
        return {each for lower, each in ids if lower.startswith(piece) or lower.endswith(piece)}
