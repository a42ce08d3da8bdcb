"""Looking a term up: in the sessions' labels, in the text index, and with its typos corrected."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice
from operator import attrgetter

from msgspec import Struct
from tantivy import Query

from codex_browser.base.cancelling import stop_if_cancelled
from codex_browser.model import Session
from codex_browser.search import schema, tokenizer
from codex_browser.search.corpus import Corpus
from codex_browser.search.matching import (
    Needle,
    abbreviations,
    literal,
    matches_inside,
    with_endings,
    word_needle,
)
from codex_browser.search.query import Term
from codex_browser.search.shard import Shard
from codex_browser.search.tokenizer import FILLER, KINDS, fold, is_unspaced, split

# An id is mostly hexadecimal, so a shorter piece of one would match ordinary words.
_SHORTEST_ID_PIECE = 4
_SEPARATOR = "\n\0\n"  # no phrase can match across it
# All that `Labels` reads of a session.
_LABELLING = attrgetter("id", "name", "title", "own_title", "repo", "branch", "agent")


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

    @cached_property
    def words(self) -> set[str]:
        words: set[str] = set()
        for line in self.text.split(_SEPARATOR):  # a list of them all would take tens of megabytes
            words.update(split(line))
        return words

    def find(self, needle: Needle, limit: int | None = None) -> set[str]:
        """Return the sessions whose label has the needle, or one of its first `limit` matches."""
        spans = islice(needle.spans(self.text), limit)
        lines = {bisect_right(self._ends, start) for start, _ in spans}
        return {session_id for line in lines for session_id in self._ids[line]}


class Labels:
    """What the list shows of each session: name, title, repository, branch and id."""

    def __init__(self, sessions: Collection[Session], earlier: "Labels | None") -> None:
        self._sessions = sessions
        self._columns: dict[str, Column] = dict(earlier._columns) if earlier else {}

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Return a column for each label. A search of only some kinds of text needs none."""
        sessions = self._sessions
        texts = {
            "name": {s.id: s.name for s in sessions if s.name},
            "title": {s.id: s.title for s in sessions if s.own_title and not s.name},
            "place": {s.id: f"{s.repo or ''} {s.branch or ''}" for s in sessions},
        }
        for name, labels in texts.items():
            if name not in self._columns or self._columns[name].labels != labels:
                self._columns[name] = Column(labels)
        return self._columns

    def are_current_for(self, sessions: Collection[Session]) -> bool:
        """Return whether these are the same sessions with the same labels, as after an append."""
        if len(self._sessions) != len(sessions):
            return False
        pairs = zip(self._sessions, sessions, strict=True)
        return all(old is new or _LABELLING(old) == _LABELLING(new) for old, new in pairs)

    @cached_property
    def _ids(self) -> dict[str, str]:
        return {session.id.lower(): session.id for session in self._sessions}

    @cached_property
    def named(self) -> dict[str, set[str]]:
        """Map the names of repositories and agents, as folded words, to their sessions."""
        by_repository = defaultdict(set)
        by_agent = defaultdict(set)
        for session in self._sessions:
            by_repository[session.repo or ""].add(session.id)
            by_agent[session.agent].add(session.id)
        named: defaultdict[str, set[str]] = defaultdict(set)
        for repository, ids in by_repository.items():
            named[" ".join(split(repository))] |= ids
        for agent, ids in by_agent.items():
            words = split(agent)
            named[" ".join(words)] |= ids
            named[words[0]] |= ids  # people shorten a name of two words
        return {name: ids for name, ids in named.items() if name and name not in FILLER}

    def columns_for(self, word: str) -> dict[str, Column]:
        """Return the columns that are worth a scan. Any one letter starts a word in most titles."""
        is_letter = len(word) == 1 and not is_unspaced(word)
        columns = dict(self.columns)
        if is_letter:
            del columns["title"]
        return columns

    @cached_property
    def words(self) -> set[str]:
        return set().union(*(column.words for column in self.columns.values()))

    def with_whole_words(self, term: Term) -> set[str]:
        """Return the sessions that have the term whole in a label, or as their whole id."""
        sessions = set()
        for name, column in self.columns.items():
            for session_id in column.find(literal(term)):
                # A title may be cut in mid-word. The prompt that it is from is searched anyway.
                if not (name == "title" and column.labels[session_id].endswith("…")):
                    sessions.add(session_id)
        if named := self._ids.get(term.text.lower()):
            sessions.add(named)
        return sessions

    def with_id(self, text: str) -> set[str]:
        """Return the sessions whose id starts or ends with the text."""
        piece = text.lower()
        if len(piece) < _SHORTEST_ID_PIECE or not any(map(str.isdigit, piece)):
            return set()
        ids = self._ids.items()
        return {
            session_id
            for lower, session_id in ids
            if lower.startswith(piece) or lower.endswith(piece)
        }


Spellings = Mapping[str, Sequence[str]]

# Output has so many words that any three letters are inside thousands of them.
_SHORTEST_IN_OUTPUT = 4
# Likewise for the starts of words. Other kinds take three letters.
_SHORTEST_START = {"prompt": 1, "answer": 2}
SAID = schema.STEMMED_KINDS[schema.PROSE]
# Only so many passages count for a word's rank, which bounds the cost. A word in more says little.
COMMON_PASSAGES = 2000
_SAMPLE_PASSAGES = 20
_MOST_CORRECTIONS = 8


class Matches(Struct, frozen=True):
    """The passages and sessions that have a term.

    For a phrase, the passages only have its words. They must be read to be sure.
    """

    keys: Sequence[int]  # sorted
    sessions: set[str]
    labelled: set[str]  # those of the sessions that have it in a label
    corrections: Spellings


def find_term(corpus: Corpus, labels: Labels, term: Term, kinds: tuple[str, ...]) -> Matches:
    """Find a term anywhere in a word. If nothing has it, find it with its typos corrected."""

    def is_known(word: str, spellings: Spellings) -> bool:
        return bool(_look_up(corpus, labels, Term.of(word), kinds, spellings).sessions)

    def starts(word: str) -> bool:
        """Return whether a word starts any word in the index. This scans no vocabulary."""
        query = starts_query(corpus, Term.of(word), kinds)
        sample, _ = corpus.best(lambda shard: query, _SAMPLE_PASSAGES)
        return bool(corpus.owners(sample))

    def corrections_of(word: str) -> list[str]:
        for near in near_words(word, kinds, corpus, labels):
            # A vocabulary also has the words of sessions that are gone.
            current = (
                spelling
                for spelling in near
                if starts(spelling) or is_known(word, {word: [spelling]})
            )
            if corrected := list(islice(current, _MOST_CORRECTIONS)):
                return corrected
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


def starting_kinds(corpus: Corpus, word: str, kinds: Sequence[str]) -> list[str]:
    """Return the kinds of text in which it is worth looking for the words that start so.

    Tool output has most of the words and weighs least. It adds nothing to a start that prompts
    and answers are full of.
    """
    said = [kind for kind in kinds if kind in SAID]
    if not matches_inside(word):
        return [kind for kind in said if len(word) >= _SHORTEST_START[kind]]
    in_said = schema.any_of(schema.prefix_query(kind, word) for kind in said)
    if corpus.size > COMMON_PASSAGES and corpus.estimate(in_said) > COMMON_PASSAGES:
        return said
    return list(kinds)


def starts_query(corpus: Corpus, term: Term, kinds: tuple[str, ...]) -> Query:
    """Match a term by the starts of words alone, which needs no scan of the vocabularies."""
    starting: dict[str, Sequence[str]] = {}
    if term.reach != "word" and not term.phrase:
        starting = {word: starting_kinds(corpus, word, kinds) for word in term.words}

    def word_query(word: str, kind: str) -> Query:
        if term.reach == "word":
            return schema.words_query(kind, with_endings(word))
        if kind in starting.get(word, ()):
            return schema.prefix_query(kind, word)
        return schema.word_query(kind, word)

    places = [schema.all_of(word_query(word, kind) for word in term.words) for kind in kinds]
    return schema.any_of([*places, *_other_forms(term, kinds)])


class Starts:
    """Finds the sessions that have a term at the start of a word.

    For a common term, only the sessions that are asked about are looked at.
    """

    def __init__(self, corpus: Corpus, labels: Labels, term: Term, kinds: tuple[str, ...]) -> None:
        self._corpus = corpus
        self._labels = labels
        self._term = term
        self._kinds = kinds
        self._query = starts_query(corpus, term, kinds)
        self._answers: dict[str, bool] = {}

    def among(self, ids: Collection[str]) -> set[str]:
        if self._all is not None:
            return self._all.intersection(ids)
        if new := [session_id for session_id in ids if session_id not in self._answers]:
            having = self._corpus.having(self._query, new)
            others = [session_id for session_id in new if session_id not in having]
            having |= self._in_labels(others)
            self._answers.update({session_id: session_id in having for session_id in new})
        return {session_id for session_id in ids if self._answers[session_id]}

    @property
    def exists(self) -> bool:
        """Return whether any session has it."""
        return self._all is None or bool(self._all)

    @cached_property
    def _all(self) -> set[str] | None:
        """Return all the sessions that have it, if it is rare enough to list them."""
        if self._corpus.estimate(self._query) > COMMON_PASSAGES:
            return None
        keys = self._corpus.keys(lambda shard: self._query)
        labelled = _labelled(self._labels, self._term, self._kinds, {})
        return self._corpus.owners(keys) | labelled

    def _in_labels(self, ids: Iterable[str]) -> set[str]:
        labels = Labels([self._corpus.sessions[session_id] for session_id in ids], None)
        return _labelled(labels, self._term, self._kinds, {})


def find_words(corpus: Corpus, labels: Labels, term: Term, kinds: tuple[str, ...]) -> Matches:
    """Find a phrase's words where they stand alone. Unlike `find_term`, skip `joined_ones`."""
    query = starts_query(corpus, term, kinds)
    labelled = _labelled(labels, term, kinds, {})
    return _matches(corpus, corpus.keys(lambda shard: query), labelled, {})


def _look_up(
    corpus: Corpus, labels: Labels, term: Term, kinds: tuple[str, ...], spellings: Spellings
) -> Matches:
    def word_query(shard: Shard, word: str, kind: str) -> Query:
        if term.whole:
            return schema.word_query(kind, word)
        if term.reach == "word" and word not in spellings:
            return schema.words_query(kind, with_endings(word))
        stop_if_cancelled()
        vocabulary = shard.vocabularies[kind]
        if term.phrase and not is_unspaced(word):
            # Alone, or between underscores. Listing all that hold a short word would be slow.
            joined = [*vocabulary.containing(f"_{word}"), *vocabulary.containing(f"{word}_")]
            whole = (longer for longer in joined if f"_{word}_" in f"_{longer}_")
            return schema.words_query(kind, [word, *whole])
        if word not in spellings and term.reach == "inside" and _is_found_inside(word, kind):
            return schema.words_query(kind, vocabulary.containing(word))
        starts = spellings.get(word, [word])
        after_underscore = (
            longer for start in starts for longer in vocabulary.containing(f"_{start}")
        )
        prefixes = [schema.prefix_query(kind, start) for start in starts]
        return schema.any_of([*prefixes, schema.words_query(kind, after_underscore)])

    def query_for(shard: Shard) -> Query:
        words = set(term.words)
        places = [schema.all_of(word_query(shard, w, kind) for w in words) for kind in kinds]
        if "output" in kinds and len(words) == 1 and not term.phrase:
            places.append(schema.words_query(schema.COMMITS, abbreviations(*words)))
        return schema.any_of([*places, *_other_forms(term, kinds)])

    if not term.whole and (term.reach != "word" or spellings):
        corpus.unpack_vocabularies(kinds)
    labelled = _labelled(labels, term, kinds, spellings)
    return _matches(corpus, corpus.keys(query_for), labelled, spellings)


def _other_forms(term: Term, kinds: tuple[str, ...]) -> list[Query]:
    """Match a sentence's word by its stem, which also finds it as a part of an identifier."""
    if term.reach == "inside" or len(term.words) > 1:
        return []
    stem = tokenizer.stem(term.words[0])
    return [schema.word_query(field, stem) for field in schema.stemmed_fields(kinds)]


def _is_found_inside(word: str, kind: str) -> bool:
    if kind == "output" and not is_unspaced(word):
        return len(word) >= _SHORTEST_IN_OUTPUT
    return matches_inside(word)


def _labelled(labels: Labels, term: Term, kinds: tuple[str, ...], spellings: Spellings) -> set[str]:
    """Return the sessions that have the term in a label or in their id."""
    if kinds != KINDS:
        return set()
    if term.whole:
        return labels.with_whole_words(term)
    needles = [literal(term)]
    if len(term.words) == 1 and not term.phrase and (spellings or term.reach == "inside"):
        words = spellings.get(term.words[0], term.words)
        needles = [word_needle(word) for word in words]
    columns = labels.columns.values()
    in_columns = (column.find(needle) for column in columns for needle in needles)
    return labels.with_id(term.text).union(*in_columns)


def _matches(
    corpus: Corpus, keys: Sequence[int], labelled: set[str], corrections: Spellings
) -> Matches:
    return Matches(keys, corpus.owners(keys) | labelled, labelled, corrections)


SHORTEST_CORRECTED = 4
TWO_TYPOS_FROM = 10
_SHORTEST_UNFINISHED = 6
_SHORTEST_UNANCHORED = 3


def near_words(
    word: str, kinds: Sequence[str], corpus: Corpus, labels: Labels
) -> Iterator[list[str]]:
    """Yield the known words that are one typo away, then two. Numbers and hashes get none."""
    if len(word) < SHORTEST_CORRECTED or is_unspaced(word) or re.search(r"\d", word):
        return
    corpus.unpack_vocabularies(kinds)
    vocabularies = [shard.vocabularies[kind] for shard in corpus.shards for kind in kinds]
    most_typos = 2 if len(word) >= TWO_TYPOS_FROM else 1
    for typos in range(1, most_typos + 1):
        known = set(labels.words)
        for piece in _pieces(word, typos):
            for vocabulary in vocabularies:
                stop_if_cancelled()
                known.update(vocabulary.containing(piece))
        joined = [known_word for known_word in known if "_" in known_word]
        for known_word in joined:
            known.update(known_word.split("_"))
        yield _within(word, known, typos)
        if len(word) >= _SHORTEST_UNFINISHED:  # it may still be being typed
            yield _within(word, {known_word[: len(word)] for known_word in known}, typos)


def _pieces(word: str, typos: int) -> list[str]:
    """Cut a word into pieces of which at least one survives the typos.

    The pieces are a letter apart, and a typo touches two neighbouring letters at most.
    """
    size = math.ceil((len(word) - typos) / (typos + 1))
    pieces = [word[start : start + size] for start in range(0, len(word), size + 1)]
    first, *middle, last = pieces
    # A short piece is inside too many words, so it is looked for only where a word starts or ends.
    starts = [first] if len(first) >= _SHORTEST_UNANCHORED else [f"\n{first}", f"_{first}"]
    ends = [last] if len(last) >= _SHORTEST_UNANCHORED else [f"{last}\n", f"{last}_"]
    return [*starts, *middle, *ends]


def _within(word: str, known: set[str], typos: int) -> list[str]:
    """Return the known words within so many typos, longest first."""
    # Most searches have no typo, and this import would add a tenth to their time.
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    matches = process.extract(word, known, scorer=OSA.distance, score_cutoff=typos, limit=None)
    return sorted((near for near, _, _ in matches), key=lambda near: (-len(near), near))
