"""Scrolling through a document of any length, which is laid out only where it is looked at.

It is a row of *groups*, each a list of blocks, each some lines. A place in it is counted from its
group, so nothing before that has to be read or measured.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from codex_browser.ui.draw.blocks import Block

_REMEMBERED_GROUPS = 100
_REMEMBERED_BLOCKS = 500


class Place(NamedTuple):
    group: int
    block: int = 0
    line: int = 0


class Layout:
    """A document at one width. It draws a block when a line of it is first asked for."""

    def __init__(
        self, count: int, blocks: Callable[[int], Sequence[Block]], console: Console, width: int
    ) -> None:
        self.count = count
        self.console = console
        self.width = width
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
        """Yield every line from `start` on, forwards (1) or backwards (-1)."""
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
        """Return roughly how far into the document a place is."""
        within = place.block + place.line / len(self.lines(place.group, place.block))
        return (place.group + within / len(self.blocks(place.group))) / self.count


def _onwards(first: int | None, count: int, step: int) -> range:
    if step > 0:
        return range(max(0, first or 0), count)
    return range(count - 1 if first is None else min(first, count - 1), -1, -1)


# How far a key scrolls within an item that is taller than the screen.
STEP_LINES = 3


class Viewport:
    """Which lines of a layout are on screen, and which item the cursor is on."""

    def __init__(self, layout: Layout, height: int) -> None:
        self.layout = layout
        self.height = max(1, height)
        self.rows: list[Place] = []
        self.cursor: Place | None = None
        self.scrolled = 0  # lines since it was made, which a text selection is counted in

    @property
    def value(self) -> object:
        return self.layout.value(self.cursor) if self.cursor else None

    @property
    def at_end(self) -> bool:
        return not self.rows or not self._beyond(1, 1)

    def thumb(self) -> range:
        """Return the rows of the scrollbar's thumb: none, if everything is on screen."""
        first = self.layout.fraction(self.rows[0]) if self.rows else 0
        last = 1 if self.at_end else self.layout.fraction(self.rows[-1])
        if first == 0 and last == 1:
            return range(0)
        top = min(int(first * self.height), self.height - 1)
        bottom = max(top + 1, round(last * self.height))
        return range(top, bottom)

    def is_current(self, place: Place) -> bool:
        return self.value is not None and self.layout.value(place) == self.value

    def show(self, place: Place, row: int = 0) -> None:
        """Put the cursor on a place, and that on a row if the ends of the document allow."""
        nearest = self.layout.nearest(place)
        if nearest is None:
            return
        self._fill(nearest, row)
        below = [line for line in self.rows if line >= nearest]
        stops = filter(self._is_stop, [*below, *reversed(self.rows)])
        self.cursor = next(stops, nearest)

    def put_cursor(self, place: Place) -> None:
        self.cursor = place

    def _fill(self, place: Place, row: int) -> None:
        top = deque(islice(self.layout.walk(place, -1), min(row + 1, self.height)), maxlen=1)[0]
        rows = list(islice(self.layout.walk(top, 1), self.height))
        above = list(islice(self.layout.walk(top, -1), 1, self.height - len(rows) + 1))
        self.rows = above[::-1] + rows

    def _is_stop(self, place: Place) -> bool:
        """Return whether the cursor can rest on this line."""
        return self.layout.value(place) is not None

    def _beyond(self, step: int, count: int) -> list[Place]:
        """Return up to `count` lines below the screen (1) or above it (-1)."""
        edge = self.rows[-1] if step > 0 else self.rows[0]
        return list(islice(self.layout.walk(edge, step), 1, count + 1))

    def scroll(self, lines: int) -> bool:
        """Scroll, dragging the cursor along. Return whether there was anywhere to go."""
        step = 1 if lines > 0 else -1
        new = self._beyond(step, abs(lines)) if self.rows else []
        if not new:
            return False
        if step > 0:
            self.rows = (self.rows + new)[-self.height :]
        else:
            self.rows = (new[::-1] + self.rows)[: self.height]
        self.scrolled += step * len(new)
        if self.cursor not in self.rows:
            rows = self.rows[::step]
            stops = [*filter(self.is_current, rows), *filter(self._is_stop, rows)]
            self.cursor = (stops or rows)[0]
        return True

    def move(self, step: int) -> None:
        """Move to the next item if it is in sight or nearly so, and otherwise scroll a little."""
        if self.cursor not in self.rows:
            return
        ahead = self.rows[self.rows.index(self.cursor) :: step] + self._beyond(step, STEP_LINES)
        target = next((p for p in ahead if self._is_stop(p) and not self.is_current(p)), None)
        if target is None:
            self.scroll(step * STEP_LINES)
            return
        self.cursor = target
        self.scroll_into_view(step)

    def scroll_into_view(self, step: int = 1) -> None:
        """Scroll until the cursor's item is on screen, or enough of it to fill half of that."""
        if self.cursor and self.value is not None:
            lines = islice(self.layout.walk(self.cursor, step), self.height // 2 + 1)
            *_, last = takewhile(self.is_current, lines)
            if last not in self.rows:
                beyond = self._beyond(step, 2 * self.height + STEP_LINES)
                self.scroll(step * (beyond.index(last) + 1))

    def page(self, step: int) -> None:
        if not self.scroll(step * max(1, self.height - 2)):
            self.jump(step)

    def jump(self, step: int) -> None:
        """Go to the end (1) or the start (-1)."""
        self.show(Place(self.layout.count if step > 0 else 0), self.height)

    def carry_over(self, old: "Viewport", group: int | None = None) -> None:
        """Keep the cursor's item where it was on screen. `group` is where that is now."""
        if old.cursor is None:
            self.show(Place(0))
            return
        anchor = next(filter(old.is_current, old.rows), old.cursor)
        group = anchor.group if group is None else group
        before = old.layout.blocks_of(anchor.group, old.value)
        now = self.layout.blocks_of(group, old.value)
        place = anchor._replace(group=group)
        if now and old.value is not None:
            block = now[min(before.index(anchor.block) if before else 0, len(now) - 1)]
            place = Place(group, block, min(anchor.line, len(self.layout.lines(group, block)) - 1))
        self.show(place, min(old.rows.index(anchor), self.height - 1))
