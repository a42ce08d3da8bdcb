"""A segment: a file that says which of its passages hold each word. It never changes.

A passage is known by its *slot* in the segment. For each kind of text the file holds

    words     sorted, with a newline before and after each, so that one `find` scans them all
    starts    where in `words` each word starts (uint32)
    bounds    where in `slots` each word's slots start (uint32)
    slots     (uint16)
    common    the numbers of the frequent words, which have no slots but a bitmap (uint32)
    bitmaps   one bit for each slot

after a table of where those parts end.
"""

import mmap
import os
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import accumulate, repeat
from operator import or_
from typing import NamedTuple

from codex_browser.index.bits import from_slots, to_slots
from codex_browser.index.words import KINDS
from codex_browser.storage import create_file

SUFFIX = ".words"
MAX_SLOTS = 0xD800  # where UTF-16 stops being one unit to a character
# Bounds a writer's memory, whatever the text is like.
MAX_WORDS = 450_000
# A word that is in more than one passage of this many is frequent.
_FREQUENT = 40
_PARTS = 6


class SegmentFile(NamedTuple):
    name: str
    size: int
    modified_ns: int
    slots: int


class Found(NamedTuple):
    """Slots with a word itself, with one that starts so, and with one that holds it anywhere."""

    whole: int
    start: int
    inside: int


class SegmentWriter:
    def __init__(self) -> None:
        self.slots = 0
        # Slots are kept as characters, which `str.join` and UTF-16 turn into uint16 at C speed.
        self._slots_of = {kind: defaultdict[str, list[str]](list) for kind in KINDS}
        self._parts_added = False

    @property
    def full(self) -> bool:
        # With room for the passages that a late result sends through again.
        return self.slots >= MAX_SLOTS - 500 or sum(map(len, self._slots_of.values())) > MAX_WORDS

    def add(self, words: Mapping[str, set[str]]) -> int:
        for kind, found in words.items():
            lists = map(self._slots_of[kind].__getitem__, found)
            deque(map(list.append, lists, repeat(chr(self.slots))), maxlen=0)  # a loop in C
        self.slots += 1
        return self.slots - 1

    def absorb(self, segment: "Segment", kept: Iterable[int]) -> dict[int, int]:
        """Copy some slots of another segment, and return their new numbers."""
        moved = {old: new for new, old in enumerate(kept, self.slots)}
        characters = {old: chr(new) for old, new in moved.items()}
        for kind, section in segment.sections.items():
            for word, slots in section.items():
                if living := list(filter(None, map(characters.get, slots))):
                    self._slots_of[kind][word.decode()].extend(living)
        self.slots += len(moved)
        self._parts_added = True
        return moved

    def write(self, folder: str) -> SegmentFile:
        parts = []
        for lists in self._slots_of.values():
            slots_of = dict(zip(lists, map("".join, lists.values()), strict=True))
            lists.clear()
            if not self._parts_added:
                _add_parts(slots_of)
            parts += [part + b"\0" * (-len(part) % 4) for part in _encode(slots_of, self.slots)]
        ends = array("I", accumulate(map(len, parts), initial=4 * (len(parts) + 1)))
        path = os.path.join(folder, os.urandom(8).hex() + SUFFIX)
        create_file(path, [ends.tobytes(), *parts])
        stat = os.stat(path)
        return SegmentFile(os.path.basename(path), stat.st_size, stat.st_mtime_ns, self.slots)


def _encode(slots_of: dict[str, str], count: int) -> list[bytes]:
    words = sorted(slots_of)
    slots, encoded = list(map(slots_of.__getitem__, words)), list(map(str.encode, words))
    limit = 8 + count // _FREQUENT
    common, bitmaps = [number for number, each in enumerate(slots) if len(each) > limit], []
    for number in common:
        bits = from_slots(_as_numbers(slots[number]), count)
        bitmaps.append(bits.to_bytes(_bitmap_bytes(count), "little"))
        slots[number] = ""
    return [
        b"\n".join([b"", *encoded, b""]),
        array("I", accumulate([len(word) + 1 for word in encoded], initial=1)).tobytes(),
        array("I", accumulate(map(len, slots), initial=0)).tobytes(),
        _as_numbers("".join(slots)).tobytes(),
        array("I", common).tobytes(),
        b"".join(bitmaps),
    ]


def _as_numbers(slots: str) -> memoryview:
    return memoryview(slots.encode("utf-16"))[2:].cast("H")


def _bitmap_bytes(count: int) -> int:
    return (count + 7) // 8


def _add_parts(slots_of: dict[str, str]) -> None:
    """Make each part of `snake_case` a word of its own."""
    more = defaultdict(list)
    for word, slots in slots_of.items():
        if "_" in word:
            for part in word.split("_"):
                more[part].append(slots)
    more.pop("", None)
    for part, lists in more.items():
        slots_of[part] = slots_of.get(part, "") + "".join(lists)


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
        self._data, self._first, self._last = data, ends[0], ends[1]
        self._starts = view[ends[1] : ends[2]].cast("I")
        self._bounds = view[ends[2] : ends[3]].cast("I")
        self._slots = view[ends[3] : ends[4]].cast("H")
        self._common = view[ends[4] : ends[5]].cast("I")
        self._bitmaps, self._count = view[ends[5] : ends[6]], count
        self._last_scan: tuple[bytes, list[int]] = b"", []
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

    def containing(self, piece: bytes) -> list[int]:
        """The numbers of the words that hold a piece, which may end with a newline."""
        shorter, numbers = self._last_scan
        # While a word is typed, each scan only narrows the one before.
        if shorter and shorter in piece and len(numbers) < len(self._numbers) / 200:
            numbers = [number for number in numbers if piece in self.word(number) + b"\n"]
        else:
            find, first, last, starts = self._data.find, self._first, self._last, self._starts
            numbers, following = [], 0
            position = find(piece, first + 1, last)
            while position >= 0:
                following = bisect_right(starts, position - first, following)
                numbers.append(following - 1)
                position = find(piece, first + starts[following], last)
        self._last_scan = piece, numbers
        return numbers

    def _prefixed(self, word: bytes) -> tuple[int, int]:
        low = bisect_left(self._numbers, word, key=self.word)
        return low, bisect_left(self._numbers, word + b"\xff", low, key=self.word)

    def starting(self, piece: bytes) -> list[str]:
        low, high = (self._first + self._starts[number] for number in self._prefixed(piece))
        return self._data[low:high].decode().split()

    def find_whole(self, word: bytes) -> int:
        number = bisect_left(self._numbers, word, key=self.word)
        return self._range(number, number + (number in self._numbers and self.word(number) == word))

    def find(self, word: bytes, inside: bool) -> Found:
        low, high = self._prefixed(word)
        longer = low + (low < high and self.word(low) == word)
        whole = self._range(low, longer)
        start = whole | self._range(longer, high)
        others = [n for n in self.containing(word) if not low <= n < high] if inside else []
        return Found(whole, start, start | self._scattered(others))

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
