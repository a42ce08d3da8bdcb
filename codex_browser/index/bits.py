"""Sets of slots as integers, one bit each: uniting thousands then takes a microsecond."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import ne, setitem


def from_slots(slots: Iterable[int], count: int) -> int:
    digits = bytearray(b"0") * (count + 1)
    deque(map(setitem, repeat(digits), slots, repeat(ord("1"))), maxlen=0)  # a loop that runs in C
    return int(digits[::-1], 2)


def to_slots(bits: int) -> list[int]:
    return list(map(re.Match.start, re.finditer("1", bin(bits)[:1:-1])))


class Runs:
    """Stretches of neighbouring slots that have the same value, such as the same session."""

    def __init__(self, values: Sequence[object]) -> None:
        changes = bytes(map(ne, values, values[1:]))
        self._ends = int("0" + "1" * bool(values) + changes[::-1].hex()[1::2], 2)
        self._bodies = ~self._ends & ((1 << len(values)) - 1)

    def touched(self, bits: int) -> int:
        """The last slot of each run that has any of these. The sum carries into just those."""
        return ((bits & self._bodies) + self._bodies | bits) & self._ends
