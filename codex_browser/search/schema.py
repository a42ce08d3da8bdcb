"""The fields of the text index, the keys of its passages, and the queries over them.

The index holds a passage's words by kind, its stems and a key. It stores no text.
"""

from collections.abc import Iterable, Sequence

import tantivy
from msgspec import Struct
from tantivy import FieldType, Occur, Query

from codex_browser.search.tokenizer import KINDS

KEY = "key"
STARTED = "started"
ENDED = "ended"
COMMITS = "commits"  # those that it made, abbreviated as git announced them
# Stems of what was said, with frequencies; and of what was done, without.
PROSE = "prose"
WORK = "work"
STEMMED_KINDS = {PROSE: ("prompt", "answer"), WORK: ("message", "reasoning", "command", "patch")}

# From its high bits down, a key is a home, a unit, whether the passage is a copy, and its number.
# So sorted keys keep a unit's passages together. A shard stores keys without the home.
NUMBER_BITS = 24
_HOME_SHIFT = 56
# Tantivy compiles a set of words for each search, which takes as long as looking up so many.
_SMALLEST_SET = 20


class Address(Struct, frozen=True):
    """A key, unpacked."""

    home: int
    unit: int
    copied: bool = False
    number: int = 0

    @property
    def key(self) -> int:
        run = self.unit << 1 | self.copied
        return self.home << _HOME_SHIFT | run << NUMBER_BITS | self.number

    @classmethod
    def of(cls, key: int) -> "Address":
        home, stored = divmod(key, 1 << _HOME_SHIFT)
        run, number = divmod(stored, 1 << NUMBER_BITS)
        return cls(home, run >> 1, bool(run & 1), number)


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_integer_field(KEY, indexed=True, fast=True)
    builder.add_integer_field(STARTED, fast=True)
    builder.add_integer_field(ENDED, fast=True)
    for field in (*KINDS, COMMITS):
        builder.add_text_field(field, tokenizer_name="whitespace", index_option="basic")
    builder.add_text_field(PROSE, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field(WORK, tokenizer_name="whitespace", index_option="basic")
    return builder.build()


SCHEMA = _schema()


def stemmed_fields(kinds: Sequence[str]) -> list[str]:
    """Return the fields of stems that hold no other kinds than these."""
    return [field for field, own in STEMMED_KINDS.items() if set(own).issubset(kinds)]


def word_query(field: str, word: str) -> Query:
    return Query.term_query(SCHEMA, field, word, index_option="freq")


def prefix_query(field: str, word: str) -> Query:
    """Match words by their start. A regular expression would take 0.5 ms to compile."""
    return Query.fuzzy_term_query(SCHEMA, field, word, distance=0, prefix=True)


def words_query(field: str, words: Iterable[str]) -> Query:
    wanted = list(words)
    if len(wanted) < _SMALLEST_SET:
        return any_of(word_query(field, word) for word in wanted)
    return Query.term_set_query(SCHEMA, field, wanted)


def range_query(field: str, least: int | None, most: int | None) -> Query:
    return Query.range_query(SCHEMA, field, FieldType.Integer, least, most)


def keys_query(first: int, last: int) -> Query:
    """Match the passages between two keys, without visiting the others."""
    return Query.range_query(SCHEMA, KEY, FieldType.Integer, first, last, use_inverted_index=True)


def any_of(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def all_of(queries: Iterable[Query]) -> Query:
    return Query.boolean_query([(Occur.Must, query) for query in queries])
