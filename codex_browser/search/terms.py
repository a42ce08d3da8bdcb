"""Exactly which passages and sessions have a term of a query."""

from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import Struct
from tantivy import Query

from codex_browser.search import schema
from codex_browser.search.corpus import Corpus
from codex_browser.search.labels import Column, Labels
from codex_browser.search.matching import abbreviations, literal, matches_inside, word_needle
from codex_browser.search.query import Term
from codex_browser.search.shard import Shard
from codex_browser.search.typos import near_words
from codex_browser.search.words import KINDS, is_unspaced

Spellings = Mapping[str, Sequence[str]]

# Output has so many words that any three letters are inside thousands of them.
_SHORTEST_IN_OUTPUT = 4
# Likewise for the starts of words, in a quick search. Other kinds take two letters.
_SHORTEST_QUICK_START = {"prompt": 1, "patch": 3, "output": 3}
_MOST_CORRECTIONS = 8


class Matches(Struct, frozen=True):
    """For a phrase, the passages only have its words. They have to be read to be sure."""

    keys: Sequence[int]  # sorted
    sessions: set[str]
    labelled: set[str]  # those of the sessions that have it in a label
    corrections: Spellings


def find_term(corpus: Corpus, labels: Labels, term: Term, kinds: tuple[str, ...]) -> Matches:
    """With its words corrected, if nothing has it as it is."""

    def is_known(word: str, spellings: Spellings) -> bool:
        return bool(_look_up(corpus, labels, Term(word, (word,)), kinds, spellings).sessions)

    def starts(word: str) -> bool:
        """Which settles most words, with no scan of the vocabularies."""
        return bool(find_starts(corpus, labels, Term(word, (word,)), kinds).sessions)

    def corrections_of(word: str) -> list[str]:
        for near in near_words(word, kinds, corpus, labels):
            # A vocabulary also has the words of sessions that are gone.
            current = (each for each in near if starts(each) or is_known(word, {word: [each]}))
            if found := list(islice(current, _MOST_CORRECTIONS)):
                return found
        return []

    matches = _look_up(corpus, labels, term, kinds, {})
    if matches.sessions or term.phrase:
        return matches
    corrections = {}
    for word in term.words:
        if len(term.words) == 1 or not is_known(word, {}):
            corrections[word] = corrections_of(word)
            if not corrections[word]:
                return matches
    corrected = _look_up(corpus, labels, term, kinds, corrections) if corrections else matches
    return corrected if corrected.sessions else matches


def find_starts(corpus: Corpus, labels: Labels, term: Term, kinds: tuple[str, ...]) -> Matches:
    """Part of what `find_term` finds, and sooner: only where the term starts a word."""

    def word_query(word: str, kind: str) -> Query:
        if len(word) < _SHORTEST_QUICK_START.get(kind, 2):
            return schema.word_query(kind, word)
        return schema.prefix_query(kind, word)

    query = schema.any_of(schema.all_of(word_query(w, kind) for w in term.words) for kind in kinds)
    labelled = _labelled(labels, labels.telling(term.text), term, kinds, {})
    return _matches(corpus, corpus.keys(lambda shard: query), labelled, {})


def _look_up(
    corpus: Corpus, labels: Labels, term: Term, kinds: tuple[str, ...], spellings: Spellings
) -> Matches:
    def word_query(shard: Shard, word: str, kind: str) -> Query:
        if term.whole:
            return schema.word_query(kind, word)
        vocabulary = shard.vocabularies[kind]
        if term.phrase and not is_unspaced(word):
            # Alone, or between underscores. Listing all that hold a short word would be slow.
            joined = [*vocabulary.containing(f"_{word}"), *vocabulary.containing(f"{word}_")]
            whole = (each for each in joined if f"_{word}_" in f"_{each}_")
            return schema.words_query(kind, [word, *whole])
        if word not in spellings and _is_found_inside(word, kind):
            return schema.words_query(kind, vocabulary.containing(word))
        starts = spellings.get(word, [word])
        after_underscore = (each for start in starts for each in vocabulary.containing(f"_{start}"))
        prefixes = [schema.prefix_query(kind, start) for start in starts]
        return schema.any_of([*prefixes, schema.words_query(kind, after_underscore)])

    def query_for(shard: Shard) -> Query:
        words = set(term.words)
        places = [schema.all_of(word_query(shard, w, kind) for w in words) for kind in kinds]
        if "output" in kinds and len(words) == 1 and not term.phrase:
            places.append(schema.words_query(schema.COMMITS, abbreviations(*words)))
        return schema.any_of(places)

    labelled = _labelled(labels, labels.columns, term, kinds, spellings)
    return _matches(corpus, corpus.keys(query_for), labelled, spellings)


def _is_found_inside(word: str, kind: str) -> bool:
    if kind == "output" and not is_unspaced(word):
        return len(word) >= _SHORTEST_IN_OUTPUT
    return matches_inside(word)


def _labelled(
    labels: Labels,
    columns: Mapping[str, Column],
    term: Term,
    kinds: tuple[str, ...],
    spellings: Spellings,
) -> set[str]:
    if kinds != KINDS:
        return set()
    if term.whole:
        return labels.with_whole_words(term)
    needles = [literal(term)]
    if len(term.words) == 1 and not term.phrase:
        words = spellings.get(term.words[0], term.words)
        needles = [word_needle(word) for word in words]
    found = (column.find(needle) for column in columns.values() for needle in needles)
    return labels.with_id(term.text).union(*found)


def _matches(
    corpus: Corpus, keys: Sequence[int], labelled: set[str], corrections: Spellings
) -> Matches:
    return Matches(keys, corpus.owners(keys) | labelled, labelled, corrections)
