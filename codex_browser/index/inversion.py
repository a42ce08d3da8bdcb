"""From the texts of passages to the passages of each word.

SQLite's FTS5 does this faster than Python, so it is used for that alone, in memory.
"""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate, pairwise, starmap

import orjson

from codex_browser.index.segment import COMPOUND, MAX_SLOTS, SegmentFile, SlotsByWord, write_segment
from codex_browser.index.words import KINDS, indexable

# Bounds the memory that writing a segment takes, however many different words the text has.
MAX_BYTES = 12 * 2**20
_SCHEMA = """
CREATE VIRTUAL TABLE {0} USING fts5(
    text, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '_'"
);
CREATE VIRTUAL TABLE {0}_words USING fts5vocab({0}, row);
CREATE VIRTUAL TABLE {0}_slots USING fts5vocab({0}, instance);
INSERT INTO {0} ({0}, rank) VALUES ('hashsize', 24000000), ('automerge', 0);
"""


class Inverter:
    def __init__(self) -> None:
        self.slots = 0
        self._database = sqlite3.connect(":memory:")
        self._database.executescript("".join(map(_SCHEMA.format, KINDS)))
        self._database.text_factory = bytes

    @property
    def full(self) -> bool:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        # With room for the passages that a late result sends through again.
        return (
            self.slots >= MAX_SLOTS - 500 or self._database.execute(size).fetchone()[0] > MAX_BYTES
        )

    def add(self, texts: Mapping[str, str]) -> int:
        """Takes a passage's text of each kind, and returns its slot."""
        for kind, text in texts.items():
            insert = f"INSERT INTO {kind} (rowid, text) VALUES (?, ?)"
            self._database.execute(insert, (self.slots, indexable(text)))
        self.slots += 1
        return self.slots - 1

    def write(self, folder: str) -> SegmentFile:
        self._database.commit()
        return write_segment(folder, map(self._slots_by_word, KINDS), self.slots)

    def close(self) -> None:
        self._database.close()

    def _slots_by_word(self, kind: str) -> SlotsByWord:
        # One row for all words, since making a Python row for each would take longer than the rest.
        query = f"SELECT group_concat(term, ' '), group_concat(2 * doc) FROM {kind}_words"
        words, sizes = self._database.execute(query).fetchone()
        if words is None:
            return {}
        (numbers,) = self._database.execute(
            f"SELECT group_concat(doc) FROM {kind}_slots"
        ).fetchone()
        slots = _unsigned_shorts(numbers)
        spans = starmap(slice, pairwise(accumulate(orjson.loads(b"[%b]" % sizes), initial=0)))
        return _with_parts(dict(zip(words.split(b" "), map(slots.__getitem__, spans), strict=True)))


def _unsigned_shorts(numbers: bytes) -> bytes:
    """A piece at a time, as millions of Python integers at once would take 100 MB."""
    packed, start = array("H"), 0
    while start < len(numbers):
        end = numbers.find(b",", start + 2**16) % (len(numbers) + 1)
        packed.fromlist(orjson.loads(b"[%b]" % numbers[start:end]))
        start = end + 1
    return packed.tobytes()


def _with_parts(slots_of: dict[bytes, bytes]) -> SlotsByWord:
    """Each part of `snake_case` is a word of its own too."""
    more, underscore = defaultdict(list), ord("_")
    for word in [word for word in slots_of if underscore in word]:
        slots = slots_of[COMPOUND + word] = slots_of.pop(word)
        for part in word.split(b"_"):
            more[part].append(slots)
    more.pop(b"", None)
    for part, lists in more.items():
        slots_of[part] = slots_of.get(part, b"") + b"".join(lists)
    return slots_of
