"""The segments of one moment as one row of slots, and which of them hold a term."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import accumulate, repeat
from operator import and_, or_
from typing import Literal, NamedTuple

from codex_browser.index.bits import Runs, to_slots
from codex_browser.index.catalogue import TURN_BITS, Catalogue, UnusableIndexError
from codex_browser.index.matching import matches_inside
from codex_browser.index.query import Term
from codex_browser.index.segment import Section, Segment, SegmentFile
from codex_browser.index.words import KINDS, is_unspaced

Address = tuple[str, int]  # a segment's name, and a slot in it
Reach = Literal["whole", "start", "inside"]  # how much of a stored word has to match

# Output has so many words that any three letters are inside thousands of them.
_SHORTEST_IN_OUTPUT = 4
# Likewise for the starts of words, when there is no time.
_SHORTEST_HASTY_START = {"prompt": 1, "patch": 3, "output": 3}
_REMEMBERED_WORDS = 60
# An index above this size is not left mapped into memory between lookups.
_RESIDENT_BYTES = 100 * 2**20


class Found(NamedTuple):
    """Slots with a word itself, with one that starts so, and with one that holds it anywhere."""

    whole: int
    start: int
    inside: int


class Shelf:
    """An open segment. It outlasts a corpus, and so do its answers."""

    def __init__(self, folder: str, file: SegmentFile) -> None:
        path = os.path.join(folder, file.name)
        try:
            stat = os.stat(path)
            if (stat.st_size, stat.st_mtime_ns) != (file.size, file.modified_ns):
                raise UnusableIndexError(f"The index is damaged: {file.name} was changed.")
            self.segment = Segment(path, file.slots)
        except FileNotFoundError as error:
            raise UnusableIndexError(f"The index is damaged: {file.name} is gone.") from error
        self.find = lru_cache(_REMEMBERED_WORDS * len(KINDS))(self._find)

    def _find(self, kind: str, spellings: tuple[str, ...], reach: Reach) -> Found:
        section = self.segment.sections[kind]
        if len(spellings) > 1:
            tiers = zip(*(self.find(kind, (each,), reach) for each in spellings), strict=True)
            return Found._make(reduce(or_, tier) for tier in tiers)
        word = spellings[0].encode()
        if reach == "whole":
            return Found(bits := section.find_whole(word), bits, bits)
        if reach == "start":
            whole, start = section.find_start(word)
            return Found(whole, start, start)
        found = self.find(kind, spellings, "start")
        bits = found.start | section.find_inside(word)
        # Unspaced text has no boundaries to tell a whole word by.
        return Found(bits, bits, bits) if is_unspaced(spellings[0]) else found._replace(inside=bits)


def _reach(term: Term, word: str, kind: str) -> Reach:
    if is_unspaced(word):
        return "inside"
    if term.phrase or (term.hasty and len(word) < _SHORTEST_HASTY_START.get(kind, 2)):
        return "whole"
    inside = len(word) >= _SHORTEST_IN_OUTPUT if kind == "output" else matches_inside(word)
    return "inside" if inside and not term.hasty else "start"


class Corpus:
    def __init__(
        self, folder: str, catalogue: Catalogue, orphans: Collection[str], earlier: "Corpus | None"
    ) -> None:
        """`orphans` are forks whose source is gone: the turns that they copied count as theirs."""
        segments, opened = catalogue.segments(), earlier._shelves if earlier else {}
        self._shelves: dict[SegmentFile, Shelf] = {
            file: opened.get(file) or Shelf(folder, file) for file, _ in segments
        }
        self._names = [file.name for file in self._shelves]
        self._firsts = list(accumulate((file.slots for file in self._shelves), initial=0))
        self._large = sum(file.size for file in self._shelves) > _RESIDENT_BYTES
        self._places = memoryview(b"".join(places for _, places in segments)).cast("Q")
        owners = {rollout << 1: session for rollout, session in catalogue.owners().items()}
        owners |= {key | 1: session for key, session in owners.items() if session in orphans}
        # By slot. None for a passage that is gone, or whose original is searched instead.
        self._owners = [owners.get(place >> TURN_BITS) for place in self._places]
        self._sessions = Runs(self._owners)

    @cached_property
    def turns(self) -> Runs:
        return Runs(self._places)

    def _owning(self, bits: int) -> Iterator[str]:
        return filter(None, map(self._owners.__getitem__, to_slots(bits)))

    def sessions_in(self, bits: int) -> set[str]:
        return set(self._owning(self._sessions.touched(bits)))

    def best_sessions(self, scored: Mapping[int, int]) -> dict[str, int]:
        """Each session's highest score, from the slots that have each score."""
        firsts, seen = [], 0
        for score in sorted(scored, reverse=True):
            if new := self._sessions.touched(scored[score]) & ~seen:
                firsts.append((score, new))
                seen |= new
        scores: dict[str, int] = {}
        for score, bits in reversed(firsts):  # a session can lie in several stretches
            scores.update(zip(self._owning(bits), repeat(score)))
        return scores

    def slots_of(self, session_id: str) -> int:
        return sum((1 << end) - (1 << start) for start, end in self._stretches[session_id])

    @cached_property
    def _stretches(self) -> defaultdict[str | None, list[tuple[int, int]]]:
        stretches, start = defaultdict(list), 0
        for last in to_slots(self._sessions.touched(-1)):
            stretches[self._owners[last]].append((start, start := last + 1))
        return stretches

    def address(self, slot: int) -> Address:
        number = bisect_right(self._firsts, slot) - 1
        return self._names[number], slot - self._firsts[number]

    def slot_at(self, address: Address) -> int | None:
        name, slot = address
        return self._firsts[self._names.index(name)] + slot if name in self._names else None

    def _each_shelf(self) -> Iterator[Shelf]:
        for shelf in self._shelves.values():
            yield shelf
            if self._large:
                shelf.segment.release()

    def sections(self, kinds: Sequence[str]) -> Iterator[Section]:
        return (shelf.segment.sections[kind] for shelf in self._each_shelf() for kind in kinds)

    def find(
        self, term: Term, kinds: Sequence[str], spellings: Mapping[str, Sequence[str]]
    ) -> dict[str, Found]:
        """For each kind of text, the slots that have all of a term's words."""
        # The longest word is likely the rarest, and once nothing is left the others are skipped.
        words = sorted(set(term.words), key=len, reverse=True)
        wanted: dict[str, list[tuple[tuple[str, ...], Reach]]] = {
            kind: [
                (tuple(spellings[w]), "start") if w in spellings else ((w,), _reach(term, w, kind))
                for w in words
            ]
            for kind in kinds
        }
        matches = dict.fromkeys(kinds, Found(0, 0, 0))
        for first, shelf in zip(self._firsts, self._each_shelf(), strict=False):
            for kind, lookups in wanted.items():
                whole = start = inside = -1
                for lookup in lookups:
                    if inside:
                        found = shelf.find(kind, *lookup)
                        whole, start, inside = map(and_, (whole, start, inside), found)
                if inside:
                    shifted = whole << first, start << first, inside << first
                    matches[kind] = Found._make(map(or_, matches[kind], shifted))
        return matches
