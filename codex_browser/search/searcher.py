"""Running a query: the sessions that have every word, then the closest others, and their hits.

The index names the sessions and scores them. Only phrases, hits and the order of the first few
results need their text. Damage raises UnusableIndexError, and a bad query UsageError.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import islice, takewhile
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.cancelling import Cancelled
from codex_browser.catalogue.library import Library
from codex_browser.model import Session, Spot, Transcript
from codex_browser.search import filters, ranking, term_lookup
from codex_browser.search.corpus import Corpus
from codex_browser.search.filters import Filter
from codex_browser.search.matching import Matcher, Needle, literal
from codex_browser.search.query import Condition, Query, Term, parse_query
from codex_browser.search.question import Question, with_reach
from codex_browser.search.ranking import Evidence, Ranking
from codex_browser.search.snippets import Excerpts, Hit
from codex_browser.search.term_lookup import Labels, Matches
from codex_browser.search.tokenizer import fold, is_unspaced, searchable

_REMEMBERED_WORDS = 40
# A word that is in more passages than this is not also looked for inside others, for ranking.
_RARE_PASSAGES = 200
_SHORTEST_INSIDE = 4


class Snapshot:
    """Cached look-ups in one state of the library. Each keystroke repeats all words but one."""

    def __init__(self, corpus: Corpus, earlier: Labels | None) -> None:
        self.corpus = corpus
        sessions = corpus.sessions.values()
        labels = (
            earlier if earlier and earlier.are_current_for(sessions) else Labels(sessions, earlier)
        )
        self.labels = labels
        self.excerpts = Excerpts(corpus)
        # Not on methods: that cycle would keep every outdated snapshot in memory.
        remembered = lru_cache(_REMEMBERED_WORDS)
        self.matches = remembered(partial(term_lookup.find_term, corpus, labels))
        self.words = remembered(partial(term_lookup.find_words, corpus, labels))
        self.starts = remembered(partial(term_lookup.Starts, corpus, labels))
        self._word = remembered(partial(ranking.word_evidence, corpus, labels))
        self._passing = remembered(lambda given, _: filters.passing(given, corpus))

    def passing(self, given: Filter) -> set[str]:
        minute = time.time() // 60  # the meaning of `after:2h` moves
        return self._passing(given, minute)

    def evidence(self, term: Term, kinds: tuple[str, ...], quick: bool = False) -> Evidence:
        """Score a word. A rare one also counts inside others, and an unknown one is corrected."""
        word = term.text
        exact = self._word(term, kinds)
        is_known = bool(exact.sessions or exact.labels)
        is_long = len(word) >= _SHORTEST_INSIDE or is_unspaced(word)
        may_be_inside = is_long and term.reach == "inside"
        if is_known and (quick or not may_be_inside or len(exact.passages) > _RARE_PASSAGES):
            return exact
        matches = self.matches(term, _said(kinds) if quick else kinds)
        if not matches.corrections:
            return ranking.with_matches(self.corpus, exact, matches)
        if is_known:  # in another form
            return exact
        spellings = matches.corrections[word]
        likeliest = self._word(Term.of(max(spellings, key=self.corpus.times_said)), kinds)
        return replace(ranking.with_matches(self.corpus, likeliest, matches), corrections=spellings)


# This many of the best results are read, to put those with the query word for word first.
READ_AHEAD = 20
# A screen's worth of the best sessions, and some for those that turn out to lack a word.
SHORTLIST = 60
# A session is close if it has this share of the best one's score.
CLOSE_SHARE = 0.1


def _never() -> bool:
    return False


class Search:
    """One query's answer, worked out as it is asked for."""

    quick = False
    _read_ahead = READ_AHEAD
    _most_lifted = READ_AHEAD
    _most_read: int | None = None  # passages of a session, for a phrase

    def __init__(self, query: Query, snapshot: Snapshot) -> None:
        self.query = with_reach(query, snapshot.corpus.times_said)
        self._snapshot = snapshot
        self._corpus = snapshot.corpus
        self._matches: dict[Term, Matches] = {}
        self._confirmed: dict[tuple[str, Term], bool] = {}  # whether a session has a phrase
        self._passing = {given: snapshot.passing(given) for given in query.filters}

    # The sessions that have every word

    @cached_property
    def candidates(self) -> list[Session]:
        """Return the sessions that may be results, best first. Reading may rule some out."""
        ids, _ = self._narrowed
        if not ids:  # so nothing needs ranking
            return []
        return [self._corpus.sessions[session_id] for session_id in self._ranking.order(ids)]

    @cached_property
    def needs_reading(self) -> bool:
        """Return whether the query has a phrase, which the index alone cannot confirm."""
        return any(map(_needs_reading, [*self.query.terms, *self.query.excluded]))

    def results(self, cancelled: Cancelled = _never) -> Iterator[Session]:
        """Yield the sessions that meet the query, best first."""
        confirmed = iter(self.candidates)
        if self.needs_reading:
            confirmed = (s for s in self.candidates if self.is_result(s, cancelled))
        elif len(self.candidates) > 1 and (whole := self.matcher.whole):
            best = list(islice(confirmed, self._read_ahead))
            read = takewhile(lambda _: not cancelled(), best)
            verbatim = (session for session in read if self._has_verbatim(session, whole))
            lifted = list(islice(verbatim, self._most_lifted))
            yield from lifted
            yield from (session for session in best if session not in lifted)
        yield from confirmed

    def is_result(self, session: Session, cancelled: Cancelled = _never) -> bool:
        """Return whether a session meets the query. A cancelled check returns False."""
        ids, _ = self._narrowed
        if session.id in ids and self.needs_reading:
            return self._meets(session.id, self.query.groups, cancelled) and not cancelled()
        return session.id in ids

    @property
    def failed_at(self) -> str | None:
        """Return the word, phrase or filter after which no session was left, if there is one."""
        ids, failed = self._narrowed
        if ids:  # reading for a phrase may still rule them all out
            for count, group in enumerate(self.query.groups, 1):
                so_far = self.query.groups[:count]
                if not any(self._meets(session_id, so_far) for session_id in ids):
                    failed = group
                    break
        return " OR ".join(map(str, failed)) if failed else None

    @cached_property
    def corrections(self) -> dict[str, list[str]]:
        """Map each word that nothing has to the words that the results have instead."""
        ids, _ = self._narrowed
        if not ids:
            return {}
        corrections = {}
        for term in self.query.terms:
            for word, spellings in self._find(term).corrections.items():
                corrections[word] = list(spellings)
        return corrections

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.query.terms, self.corrections)

    @cached_property
    def _narrowed(self) -> tuple[set[str], list[Condition] | None]:
        """Return the sessions that may be results and, if none, the group that left none."""
        ids = set() if self.query.wordless else set(self._considered())
        return self._narrow(ids, self.query.groups)

    def _narrow(
        self, ids: set[str], groups: list[list[Condition]]
    ) -> tuple[set[str], list[Condition] | None]:
        if not ids:
            return ids, None
        for group in groups:
            ids = set().union(*(self._may_meet(condition, ids) for condition in group))
            if not ids:
                return ids, group
        return ids, None

    def _considered(self) -> Iterable[str]:
        return self._corpus.sessions

    def _find(self, term: Term) -> Matches:
        if term not in self._matches:
            self._matches[term] = self._look_up(term)
        return self._matches[term]

    def _look_up(self, term: Term) -> Matches:
        return self._snapshot.matches(term, self.query.kinds)

    def _may_meet(self, condition: Condition, ids: set[str]) -> set[str]:
        if isinstance(condition, Filter):
            return ids & self._passing[condition]
        if not condition.negated:
            return ids & self._find(condition).sessions
        return ids if _needs_reading(condition) else ids - self._find(condition).sessions

    def _meets(
        self, session_id: str, groups: list[list[Condition]], cancelled: Cancelled = _never
    ) -> bool:
        def meets(condition: Condition) -> bool:
            if isinstance(condition, Filter):
                return session_id in self._passing[condition]
            return self._has(session_id, condition, cancelled) != condition.negated

        return all(any(map(meets, group)) for group in groups)

    def _has(self, session_id: str, term: Term, cancelled: Cancelled) -> bool:
        matches = self._find(term)
        if session_id in matches.labelled or not _needs_reading(term):
            return session_id in matches.sessions
        if (session_id, term) not in self._confirmed:
            keys = self._by_score(self._corpus.within(session_id, matches.keys))
            if not term.negated:
                keys = keys[: self._most_read]
            wanted = takewhile(lambda _: not cancelled(), keys)
            has = any(self._snapshot.excerpts.holding(wanted, literal(term), self.query.kinds))
            if cancelled():
                return False
            self._confirmed[session_id, term] = has
        return self._confirmed[session_id, term]

    def _has_verbatim(self, session: Session, needle: Needle) -> bool:
        best = self._best_passages(session)[:1]
        in_label = session.id in self._ranking.identified or needle.is_in(fold(session.title))
        return in_label or any(self._snapshot.excerpts.holding(best, needle, self.query.kinds))

    # The closest sessions

    @cached_property
    def _ranking(self) -> Ranking:
        evidence_of = partial(self._snapshot.evidence, kinds=self.query.kinds, quick=self.quick)
        return Ranking(self.query, self._corpus, self._snapshot.labels, evidence_of)

    @cached_property
    def _required_groups(self) -> list[list[Condition]]:
        """Return the filters and exclusions, which hold for close sessions too."""
        return [group for group in self.query.groups if not any(map(_is_wanted, group))]

    @property
    def question(self) -> Question:
        return self._ranking.question

    def by_closeness(self) -> Iterator[Session]:
        """Yield sessions by score, with or without every word. Filters and exclusions hold.

        These are inexact, so never use them to select sessions to change.
        """
        scores = self._ranking.sessions
        least = None
        for session_id in self._ranked():
            if session_id not in scores or (least is not None and scores[session_id] < least):
                return
            if self._meets(session_id, self._required_groups):
                if least is None:
                    least = CLOSE_SHARE * scores[session_id]
                yield self._corpus.sessions[session_id]

    def _ranked(self) -> Iterable[str]:
        return self._ranking.order(self._ranking.sessions)

    def lacks(self, session: Session) -> list[str]:
        """Return the words that a close session has in no form, besides filler and times."""
        lacked = []
        for term in self._ranking.unseen_words(session.id):
            if not self._has_unranked(session, term):
                lacked.append(term.text)
        return lacked

    def _has_unranked(self, session: Session, term: Term) -> bool:
        """Return whether a session has a common word in passages that ranking did not see."""
        if not self._ranking.evidence[term.text].is_cut:
            return False
        asked = [session.id, *self._likely_asked]
        return session.id in self._snapshot.starts(term, self.query.kinds).among(asked)

    @cached_property
    def _likely_asked(self) -> list[str]:
        """Return the closest sessions. Looking them all up costs no more than one."""
        return list(islice(self._ranked(), SHORTLIST))

    def rests_on_weak_word(self, session: Session) -> bool:
        return self._ranking.rests_on_weak_word(session.id)

    @cached_property
    def loose_matcher(self) -> Matcher:
        """Return the matcher for close sessions, which takes any form of any word but filler."""
        evidence = self._ranking.evidence
        corrections = {word: of_word.corrections for word, of_word in evidence.items()}
        return Matcher([*self.question.words, *self.question.identifiers], corrections, loose=True)

    def matcher_for(self, session: Session) -> Matcher:
        return self.matcher if self.is_result(session) else self.loose_matcher

    # Places in a session

    def hits(self, session: Session, limit: int = 3) -> list[Hit]:
        """Return the best places in a result or a close session, one for each passage."""
        if not self.query.terms:
            return self._file_hits(session, limit)
        if not self.is_result(session):
            return self.loose_hits(session, limit)
        keys: Iterable[int] = self._best_passages(session)
        if all(map(_needs_reading, self.query.terms)):  # most that have its words lack a phrase
            keys = self._with_phrases(session)
        hits = self._hits(session, keys, self.matcher, limit)
        return sorted(hits, key=lambda hit: -hit.rating)

    def _file_hits(self, session: Session, limit: int) -> list[Hit]:
        """Return where a session changed the files of the first `file:` filter, if there is one."""
        for given in self.query.filters:
            if given.name == "file" and not given.negated:
                pattern = filters.path_pattern(given.value)
                return self._snapshot.excerpts.changes(session, pattern, limit)
        return []

    def loose_hits(self, session: Session, limit: int = 3) -> list[Hit]:
        return self._hits(session, self._scored_passages(session), self.loose_matcher, limit)

    def ruled_out(self, session: Session) -> set[tuple[str, int]]:
        """Return the passages that have no hit, each as its unit's key and its number."""
        if not self.is_result(session):
            having = self._corpus.within(session.id, self._scored_keys)
        else:
            having = self._best_passages(session)
        settled = self._corpus.settled_passages(session)
        return {settled[key] for key in settled.keys() - having}

    def _hits(
        self, session: Session, keys: Iterable[int], matcher: Matcher, limit: int
    ) -> list[Hit]:
        hits = self._snapshot.excerpts.hits(keys, matcher, self.query.kinds, limit)
        if not hits and session.name and matcher.rate(session.name):
            return [Hit(None, "name", matcher.snippet(session.name))]
        return hits

    def _best_passages(self, session: Session) -> list[int]:
        """Return the keys of a session's matching passages, those with the most terms first."""
        terms: Counter[int] = Counter()
        for term in self.query.terms:
            terms.update(set(self._corpus.within(session.id, self._find(term).keys)))
        return sorted(self._by_score(sorted(terms)), key=lambda key: -terms[key])

    def _with_phrases(self, session: Session) -> Iterator[int]:
        keys = self._best_passages(session)
        for term in self.query.terms:
            for key in self._snapshot.excerpts.holding(keys[:], literal(term), self.query.kinds):
                keys.remove(key)
                yield key

    def _scored_passages(self, session: Session) -> list[int]:
        return self._by_score(self._corpus.within(session.id, self._scored_keys))

    @cached_property
    def _scored_keys(self) -> list[int]:
        return sorted(self._ranking.turns)

    def _by_score(self, keys: list[int]) -> list[int]:
        scores = self._ranking.turns
        return sorted(keys, key=lambda key: -scores.get(key, 0))


class QuickSearch(Search):
    """The first answer to a keystroke: only the best sessions, and mostly by the starts of words.

    Its work is bounded by the screen, so it may miss results. Never use it to
    select sessions to change.
    """

    quick = True
    _read_ahead = 3
    _most_lifted = 1  # only the first row has to be final
    _most_read = 8  # so that no long session holds up the others

    def __init__(
        self, query: Query, snapshot: Snapshot, in_view: Callable[[Session], bool]
    ) -> None:
        super().__init__(query, snapshot)
        self._in_view = in_view

    @cached_property
    def complete(self) -> Search:
        return Search(self.query, self._snapshot)

    def hits(self, session: Session, limit: int = 3) -> list[Hit]:
        return self.complete.hits(session, limit)

    def ruled_out(self, session: Session) -> set[tuple[str, int]]:
        return self.complete.ruled_out(session)

    @cached_property
    def _shortlist(self) -> list[str]:
        """Return the best sessions in view that the filters and exclusions may keep."""
        ranked = self._ranking.every_session()
        if self._required_groups:
            kept, _ = self._narrow(set(self._corpus.sessions), self._required_groups)
            ranked = filter(kept.__contains__, ranked)
        shown = (i for i in ranked if self._in_view(self._corpus.sessions[i]))
        return list(islice(shown, SHORTLIST))

    def _considered(self) -> Iterable[str]:
        return self._shortlist

    def _ranked(self) -> Iterable[str]:
        return self._shortlist

    def _look_up(self, term: Term) -> Matches:
        kinds = self.query.kinds
        if term.phrase:
            return self._snapshot.words(term, kinds)
        starts = self._snapshot.starts(term, kinds)
        having = starts.among(self._shortlist)
        if having or starts.exists:
            return Matches((), having, set(), {})
        return self._snapshot.matches(term, _said(kinds))

    def _best_passages(self, session: Session) -> list[int]:
        return self._scored_passages(session)


def _said(kinds: tuple[str, ...]) -> tuple[str, ...]:
    """Return the kinds whose vocabularies are small enough to scan for a keystroke."""
    return tuple(kind for kind in kinds if kind in term_lookup.SAID)


def _is_wanted(condition: Condition) -> bool:
    return isinstance(condition, Term) and not condition.negated


def _needs_reading(condition: Condition) -> bool:
    """Return whether this is a phrase of several words, which the index cannot confirm."""
    if isinstance(condition, Filter) or not condition.phrase:
        return False
    return condition.words != (fold(condition.text),)


def next_hit(
    transcript: Transcript, search: Search, start: Spot, step: int, cancelled: Cancelled
) -> Spot | None:
    """Return the next hit after `start` (step 1) or before it (-1), wrapping at the ends."""
    matcher = search.matcher_for(transcript.session)
    ruled_out = search.ruled_out(transcript.session)
    count = len(transcript.passages)
    if not count:
        return None
    for distance in range(count + 1):  # the last is the starting passage again
        if cancelled():
            return None
        number = (start.passage + step * distance) % count
        turn, passage = transcript.passages[number]
        if (turn.unit.key, passage.number) in ruled_out:
            continue
        for position, entry in list(enumerate(transcript.entries(number)))[::step]:
            is_past_start = distance or (position - start.entry) * step > 0
            if is_past_start:
                texts = (text for kind, text in searchable(entry) if kind in search.query.kinds)
                if any(matcher.rate(text) for text in texts):
                    return Spot(number, position)
    return None


class CloseSession(Struct, frozen=True):
    session: Session
    hits: list[Hit]
    lacks: list[str]


class Searcher:
    """Runs queries on a library, from any thread. The caller keeps the library refreshed."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._snapshot: Snapshot | None = None
        self._lock = threading.Lock()

    def search(self, text: str) -> Search:
        return self.run(parse_query(text))

    def run(self, query: Query) -> Search:
        snapshot = self._current()
        for shard in snapshot.corpus.shards:
            shard.check()
        return Search(query, snapshot)

    def quick_search(self, query: Query, in_view: Callable[[Session], bool] = bool) -> QuickSearch:
        return QuickSearch(query, self._current(), in_view)

    def warm_up(self) -> None:
        """Load what the first typo would otherwise wait for."""
        snapshot = self._current()
        list(term_lookup.near_words("typo", term_lookup.SAID, snapshot.corpus, snapshot.labels))

    def recall(self, question: str, limit: int = 10) -> list[CloseSession]:
        """Return the sessions closest to a question in plain words, closest first."""
        search = self.search(question)
        if not search.query.terms:
            sessions = () if search.query.is_empty else islice(search.results(), limit)
            return [CloseSession(session, search.hits(session), []) for session in sessions]
        sessions = islice(search.by_closeness(), limit)
        return [
            CloseSession(session, search.loose_hits(session), search.lacks(session))
            for session in sessions
        ]

    def completions(self, text: str) -> list[str]:
        return filters.completions(text, lambda: self._current().corpus)

    def best_match(self, given: filters.Filter) -> Literal["exact", "partial", "none"]:
        return filters.best_match(given, self._current().corpus)

    def _current(self) -> Snapshot:
        with self._lock:
            snapshot = self._snapshot
            if snapshot is None:
                snapshot = Snapshot(Corpus(self.library, None), None)
            elif snapshot.corpus.sessions is not self.library.sessions:
                snapshot = Snapshot(Corpus(self.library, snapshot.corpus), snapshot.labels)
            self._snapshot = snapshot
            return snapshot
