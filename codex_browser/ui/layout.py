"""A document of any length, laid out only where it is looked at.

It is a row of *groups*, each a list of blocks, each some lines. A place in it is counted from its
group, so nothing before that has to be read or measured.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from codex_browser.ui.draw.text import Block

_REMEMBERED_GROUPS = 100
_REMEMBERED_BLOCKS = 500


class Place(NamedTuple):
    group: int
    block: int = 0
    line: int = 0


class Layout:
    def __init__(
        self, count: int, blocks: Callable[[int], Sequence[Block]], console: Console, width: int
    ) -> None:
        self.count, self.console, self.width = count, console, width
        self.blocks = blocks = lru_cache(_REMEMBERED_GROUPS)(blocks)

        # Not a method: in a cycle, each keystroke's rows would wait for a pause to be collected.
        @lru_cache(_REMEMBERED_BLOCKS)
        def lines(group: int, block: int) -> Sequence[Text]:
            return blocks(group)[block].draw(console, width)

        self.lines = lines

    def value(self, place: Place) -> object:
        return self.blocks(place.group)[place.block].value

    def line(self, place: Place) -> Text:
        return self.lines(place.group, place.block)[place.line]

    def walk(self, start: Place, step: int) -> Iterator[Place]:
        """Every line from `start` on, forwards (1) or backwards (-1). It may be past an end."""
        for group in _onwards(start.group, self.count, step):
            first = start.block if group == start.group else None
            for block in _onwards(first, len(self.blocks(group)), step):
                first = start.line if (group, block) == start[:2] else None
                for line in _onwards(first, len(self.lines(group, block)), step):
                    yield Place(group, block, line)

    def nearest(self, place: Place) -> Place | None:
        return next(self.walk(place, 1), None) or next(self.walk(place, -1), None)

    def last(self) -> Place | None:
        return next(self.walk(Place(self.count), -1), None)

    def blocks_of(self, group: int, value: object) -> list[int]:
        blocks = self.blocks(group) if 0 <= group < self.count else ()
        return [number for number, block in enumerate(blocks) if block.value == value]

    def fraction(self, place: Place) -> float:
        """Roughly how far into the document a place is."""
        within = place.block + place.line / len(self.lines(place.group, place.block))
        return (place.group + within / len(self.blocks(place.group))) / self.count


def _onwards(first: int | None, count: int, step: int) -> range:
    if step > 0:
        return range(max(0, first or 0), count)
    return range(count - 1 if first is None else min(first, count - 1), -1, -1)
