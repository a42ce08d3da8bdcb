"""Ranking sessions for a query.

The index names candidates and scores them. Only phrases, and the order of the first few results,
need the rollouts themselves.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import filterfalse, islice, repeat
from operator import and_, or_

from codex_browser.index import filters
from codex_browser.index.bits import to_slots
from codex_browser.index.corpus import Address
from codex_browser.index.excerpts import Excerpts, Hit
from codex_browser.index.matching import Matcher, Needle, literal
from codex_browser.index.query import Query, Term
from codex_browser.index.terms import KIND_SCORES, TIER_SCORES, Matches, TermFinder
from codex_browser.index.words import KINDS, fold
from codex_browser.model import Session

# For each term, when all are in one turn; and again when they are in the same kind of text there.
TOGETHER_SCORE = 10
# This many of the best results are read, to put those with the query word for word first.
READ_AHEAD = 20
_PASSAGES_READ_AHEAD = 2


class Search:
    def __init__(
        self, query: Query, sessions: Mapping[str, Session], finder: TermFinder, excerpts: Excerpts
    ) -> None:
        self.query, self._sessions = query, sessions
        self._corpus, self._excerpts = finder.corpus, excerpts
        self._matches: list[Matches] = []
        ids = [] if query.wordless else finder.labels.newest_first
        for term in query.terms:
            if ids:
                self._matches.append(finder.find(term, query.kinds))
                ids = list(filter(self._matches[-1].scores.__contains__, ids))
        self.corrections = {w: near for m in self._matches for w, near in m.corrections.items()}
        self.matcher = Matcher(query.terms, self.corrections)
        found = zip(query.terms, self._matches, strict=False)
        self._phrases = [(term, matches) for term, matches in found if term.phrase]
        self._unwanted = []
        for term in query.excluded:
            if term.words == (fold(term.text),):
                ids = list(filterfalse(finder.find(term, query.kinds).scores.__contains__, ids))
            else:
                self._unwanted.append((term, finder.find(term, query.kinds)))
        self.candidates = self._rank(ids)

    @property
    def needs_reading(self) -> bool:
        """Whether `results` may leave some of the candidates out."""
        return bool(self._phrases or self._unwanted)

    def results(self, cancelled: Callable[[], bool] = bool) -> Iterator[Session]:
        """Best first."""
        confirmed = iter(self.candidates)
        if self.needs_reading:
            confirmed = (s for s in self.candidates if not cancelled() and self._confirm(s))
        if self.matcher.whole and not self._phrases:
            best = list(islice(confirmed, READ_AHEAD))
            exact = self._word_for_word(best, self.matcher.whole) if len(best) > 1 else set()
            yield from sorted(best, key=lambda session: session.id not in exact)
        yield from confirmed

    def hits(self, session: Session, limit: int = 3) -> list[Hit]:
        """The best places in a session, one for each passage."""
        if not self.query.terms:
            files = [f.value for f in self.query.filters if f.name == "file" and not f.negated]
            return (
                self._excerpts.changes(session, filters.path_pattern(files[0]), limit)
                if files
                else []
            )
        slots = self._slots(session, self._matches)
        found = (self._excerpts.hit(slot, self.matcher, self.query.kinds) for slot in slots)
        hits = sorted(islice(filter(None, found), limit), key=lambda hit: -hit.rating)
        if session.name and self.matcher.rate(fold(session.name)) and not hits:
            return [Hit(None, "name", self.matcher.snippet(session.name))]
        return hits

    def may_hold(self, address: Address) -> bool:
        """Whether a passage can have a hit. One that this search does not know of can."""
        slot = self._corpus.slot_at(address)
        return slot is None or any(matches.anywhere >> slot & 1 for matches in self._matches)

    # Candidates

    def _rank(self, ids: list[str]) -> list[Session]:
        """`ids` are newest first, which settles ties."""
        if ids and self._matches:
            points = [map(matches.scores.__getitem__, ids) for matches in self._matches]
            for near in self._neighbours():
                bonus = dict.fromkeys(near, TOGETHER_SCORE * len(self._matches))
                points.append(map(bonus.get, ids, repeat(0)))
            scores = list(map(sum, zip(*points, strict=True)))
            order = sorted(range(len(ids)), key=scores.__getitem__, reverse=True)
            ids = list(map(ids.__getitem__, order))
        sessions = list(map(self._sessions.__getitem__, ids))
        changed = self._excerpts.changed_files
        return filters.apply(self.query.filters, sessions, self._sessions.values(), changed)

    def _neighbours(self) -> tuple[set[str], set[str]]:
        """Sessions with all the terms in one turn, and with all in one kind of text of a turn."""
        if len(self._matches) == 1:
            return set(), set()
        labelled = set.intersection(*(matches.labelled for matches in self._matches))
        turns = (self._corpus.turns.touched(matches.anywhere) for matches in self._matches)
        same_turn = self._corpus.sessions_in(reduce(and_, turns))
        return labelled | same_turn, labelled | self._corpus.sessions_in(self._side_by_side())

    def _side_by_side(self) -> int:
        kinds = (reduce(and_, (m.slots[k].inside for m in self._matches)) for k in self.query.kinds)
        return reduce(or_, kinds, 0)

    # Reading

    def _slots(self, session: Session, terms: list[Matches]) -> list[Address]:
        """A session's passages that have any of the terms, the most promising first."""
        own = self._corpus.slots_of(session.id)
        first = max(0, (own & -own).bit_length() - 1)
        ratings: dict[int, int] = {}
        for kind in self.query.kinds:
            in_kind: defaultdict[int, int] = defaultdict(int)
            for matches in terms:
                whole, start, inside = ((bits & own) >> first for bits in matches.slots[kind])
                for slot in to_slots(inside) if inside else ():
                    tier = 2 - (whole >> slot & 1) - (start >> slot & 1)
                    in_kind[slot] += 100 + KIND_SCORES[kind] + TIER_SCORES[tier]
            ratings |= {s: rating for s, rating in in_kind.items() if rating > ratings.get(s, 0)}
        return [self._corpus.address(first + s) for s in sorted(ratings, key=lambda s: -ratings[s])]

    def _has(self, session: Session, term: Term, matches: Matches) -> bool:
        if session.id not in matches.scores:
            return False
        needle, kinds = literal(term), self.query.kinds
        labels = fold(f"{session.title}\n{session.repo or ''} {session.branch or ''}\n{session.id}")
        if kinds == KINDS and needle.is_in(labels):
            return True
        return self._excerpts.holds(self._slots(session, [matches]), needle, kinds)

    def _confirm(self, session: Session) -> bool:
        wanted = all(self._has(session, *phrase) for phrase in self._phrases)
        return wanted and not any(self._has(session, *phrase) for phrase in self._unwanted)

    def _word_for_word(self, sessions: list[Session], needle: Needle) -> set[str]:
        likely = self._side_by_side()
        addresses: dict[Address, str] = {}
        for session in sessions:
            slots = to_slots(likely & self._corpus.slots_of(session.id))[:_PASSAGES_READ_AHEAD]
            addresses |= {self._corpus.address(slot): session.id for slot in slots}
        named = {session.id for session in sessions if needle.is_in(fold(session.title))}
        return named | {addresses[each] for each in self._excerpts.skim(addresses, needle)}
