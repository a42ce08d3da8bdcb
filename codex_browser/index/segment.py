"""A segment: a file that says which of its passages hold each word. It never changes.

A passage is known by its *slot* in the segment. For each kind of text the file holds

    words     sorted, with a newline before and after each, so that one `find` scans them all
    starts    where in `words` each word starts (uint32)
    bounds    where in `slots` each word's slots start (uint32)
    slots     (uint16)
    common    the numbers of the frequent words, which have no slots but a bitmap (uint32)
    bitmaps   one bit for each slot

after a table of where those parts end. Words with an underscore are marked so that they sort
first. Their parts are words too, so only a search with an underscore has to scan them.
"""

import mmap
import os
from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, reduce
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from codex_browser.index.bits import from_slots, to_slots
from codex_browser.index.words import KINDS
from codex_browser.storage import create_file

SlotsByWord = Mapping[bytes, bytes]  # the slots as uint16

SUFFIX = ".words"
COMPOUND = b"\x01"
MAX_SLOTS = 2**16 - 1
# A word that is in more than one passage of this many is frequent.
_FREQUENT = 80
_PARTS = 6
_REMEMBERED_SCANS = 8


class SegmentFile(NamedTuple):
    name: str
    size: int
    modified_ns: int
    slots: int


def write_segment(folder: str, kinds: Iterable[SlotsByWord], count: int) -> SegmentFile:
    """`kinds` has the words of each kind of text, in order."""
    parts = [p + b"\0" * (-len(p) % 4) for slots_of in kinds for p in _encode(slots_of, count)]
    ends = array("I", accumulate(map(len, parts), initial=4 * (len(parts) + 1)))
    path = os.path.join(folder, os.urandom(8).hex() + SUFFIX)
    create_file(path, [ends.tobytes(), *parts])
    stat = os.stat(path)
    return SegmentFile(os.path.basename(path), stat.st_size, stat.st_mtime_ns, count)


def _encode(slots_of: SlotsByWord, count: int) -> list[bytes]:
    words = sorted(slots_of)
    slots, limit = list(map(slots_of.__getitem__, words)), 2 * (8 + count // _FREQUENT)
    common, bitmaps = [number for number, each in enumerate(slots) if len(each) > limit], []
    for number in common:
        bits = from_slots(memoryview(slots[number]).cast("H"), count)
        bitmaps.append(bits.to_bytes(_bitmap_bytes(count), "little"))
        slots[number] = b""
    return [
        b"\n".join([b"", *words, b""]),
        array("I", accumulate([len(word) + 1 for word in words], initial=1)).tobytes(),
        array("I", accumulate([len(each) >> 1 for each in slots], initial=0)).tobytes(),
        b"".join(slots),
        array("I", common).tobytes(),
        b"".join(bitmaps),
    ]


def _stored(word: bytes) -> bytes:
    return COMPOUND + word if b"_" in word else word


def _bitmap_bytes(count: int) -> int:
    return (count + 7) // 8


class Segment:
    def __init__(self, path: str, count: int) -> None:
        with open(path, "rb") as file:
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        ends = array("I", self._data[: 4 * (_PARTS * len(KINDS) + 1)])
        self.sections = {
            kind: Section(self._data, count, *ends[_PARTS * number : _PARTS * (number + 1) + 1])
            for number, kind in enumerate(KINDS)
        }

    def release(self) -> None:
        """Let go of the pages that were read. They stay in the system's cache."""
        self._data.madvise(mmap.MADV_DONTNEED)


class Section:
    """The words of one kind of text."""

    def __init__(self, data: mmap.mmap, count: int, *ends: int) -> None:
        view = memoryview(data)
        self._data, self._first = data, ends[0]
        self._starts = view[ends[1] : ends[2]].cast("I")
        self._bounds = view[ends[2] : ends[3]].cast("I")
        self._slots = view[ends[3] : ends[4]].cast("H")
        self._common = view[ends[4] : ends[5]].cast("I")
        self._bitmaps, self._count = view[ends[5] : ends[6]], count
        self._scans: deque[tuple[bytes, bool, list[int]]] = deque(maxlen=_REMEMBERED_SCANS)
        self._numbers = range(len(self._starts) - 1)

    def word(self, number: int) -> bytes:
        start, end = self._starts[number : number + 2]
        return self._data[self._first + start : self._first + end - 1]

    def items(self) -> Iterator[tuple[bytes, Iterable[int]]]:
        common = {number: position for position, number in enumerate(self._common)}
        for number in self._numbers:
            slots = self._slots[self._bounds[number] : self._bounds[number + 1]]
            yield self.word(number), slots or to_slots(self._bitmap(common[number]))

    def _bitmap(self, position: int) -> int:
        size = _bitmap_bytes(self._count)
        return int.from_bytes(self._bitmaps[position * size : (position + 1) * size], "little")

    def containing(self, piece: bytes, compound: bool) -> list[int]:
        """The numbers of the words that hold a piece, which may end with a newline."""
        find, first, starts = self._data.find, self._first, self._starts
        # While a word is typed, each scan only narrows one before it.
        if earlier := [held for part, c, held in self._scans if c == compound and part in piece]:
            spans = ((n, first + starts[n], first + starts[n + 1]) for n in min(earlier, key=len))
            numbers = [number for number, start, end in spans if find(piece, start, end) >= 0]
        else:
            following, end = (0, self._simple) if compound else (self._simple, len(self._numbers))
            numbers, last = [], first + starts[end]
            while (position := find(piece, first + starts[following], last)) >= 0:
                following = bisect_right(starts, position - first, following)
                numbers.append(following - 1)
        if len(numbers) <= len(self._numbers) / 100:  # more take as long as a new scan
            self._scans.append((piece, compound, numbers))
        return numbers

    @cached_property
    def _simple(self) -> int:
        """The number of the first word with no underscore."""
        return self._prefixed(COMPOUND)[1]

    def _prefixed(self, word: bytes) -> tuple[int, int]:
        low = bisect_left(self._numbers, word, key=self.word)
        return low, bisect_left(self._numbers, word + b"\xff", low, key=self.word)

    def starting(self, piece: bytes, compound: bool) -> bytes:
        """The words that start so, one to a line."""
        numbers = self._prefixed(COMPOUND * compound + piece)
        return self._data[slice(*(self._first + self._starts[number] for number in numbers))]

    def find_whole(self, word: bytes) -> int:
        low = bisect_left(self._numbers, stored := _stored(word), key=self.word)
        return self._range(low, low + (low in self._numbers and self.word(low) == stored))

    def find_start(self, word: bytes) -> tuple[int, int]:
        """The slots with the word itself, and those with any that starts so."""
        low, high = self._prefixed(stored := _stored(word))
        longer = low + (low < high and self.word(low) == stored)
        whole = self._range(low, longer)
        return whole, whole | self._range(longer, high)

    def find_inside(self, word: bytes) -> int:
        """The slots with a word that holds this one but does not start with it."""
        if not (holding := self.containing(word, b"_" in word)):
            return 0
        low, high = (bisect_left(holding, number) for number in self._prefixed(_stored(word)))
        return self._scattered(holding[:low] + holding[high:])

    def _range(self, low: int, high: int) -> int:
        if low == high:
            return 0
        common = range(bisect_left(self._common, low), bisect_left(self._common, high))
        return self._union(self._slots[self._bounds[low] : self._bounds[high]], common)

    def _scattered(self, numbers: list[int]) -> int:
        if not numbers:
            return 0
        bounds, slots = self._bounds, self._slots
        lists = b"".join([slots[bounds[number] : bounds[number + 1]] for number in numbers])
        common = [bisect_left(self._common, n) for n in numbers if bounds[n] == bounds[n + 1]]
        return self._union(memoryview(lists).cast("H"), common)

    def _union(self, slots: Iterable[int], common: Iterable[int]) -> int:
        return reduce(or_, map(self._bitmap, common), from_slots(set(slots), self._count))
