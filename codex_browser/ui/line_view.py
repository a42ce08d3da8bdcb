"""The one scrolling widget under the list, the panes and the pages. It draws visible lines only."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Span, Text
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from codex_browser.ui.draw.blocks import Block, blank, paragraphs
from codex_browser.ui.themes import console
from codex_browser.ui.viewport import STEP_LINES, Layout, Place, Viewport

if TYPE_CHECKING:
    from codex_browser.search.matching import Matcher

Blocks = Callable[[int], Sequence[Block]]

_GUTTER = 1
_SCROLLBAR = 2
_FIRST_LINE = 2**30  # a selection counts lines from here, so that scrolling up keeps them positive


class View(Widget, can_focus=True):
    SHADES_CURSOR = False

    class Moved(Message):
        """The person moved the cursor to another item."""

    class Chosen(Message):
        """A click on the item that the cursor was on."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.matcher: Matcher | None = None
        self.hit: Place | None = None
        self.text_of: Callable[[], str] = self._item_text  # what copying takes
        self._source: tuple[int, Blocks] = 0, lambda _: ()
        self._port = self._new_port()
        self._wanted: Callable[[], None] | None = None
        self._strips: dict[tuple[Place, bool, bool], Strip] = {}
        self._texts: dict[int, str] = {}  # of lines that were on screen, for a selection
        self._thumb = range(0)
        self._base = Style()

    def _new_port(self) -> Viewport:
        theme, size = (self.app.theme, self.size) if self.is_attached else ("dark", None)
        width, height = size if size and size.width else (80, 24)
        layout = Layout(*self._source, console(theme), max(10, width - _GUTTER - _SCROLLBAR))
        return Viewport(layout, height)

    @property
    def port(self) -> Viewport:
        return self._port

    @property
    def value(self) -> object:
        return self._port.value

    def fill(self, count: int, blocks: Blocks, place: Callable[[], None] | None = None) -> None:
        """Show another document. `place` moves to where it is to be read from."""
        self._source = count, blocks
        self._port = self._new_port()
        self.hit = None
        self.go(place or (lambda: self._port.show(Place(0))))

    def refill(self, count: int, blocks: Blocks, group: int | None = None) -> None:
        """Show a later state of the same document, staying at the same item."""
        self._source = count, blocks
        old = self._port
        self._port = self._new_port()
        self._port.carry_over(old, group)
        self.repaint()

    def say(self, heading: str, *lines: str) -> None:
        """Show a message in place of a document."""
        blocks = [blank(), *paragraphs(heading, "bold", 1)]
        for line in lines:
            blocks += [blank(), *paragraphs(line, "muted", 1)]
        self.fill(1, lambda _: blocks)

    def go(self, place: Callable[[], None]) -> None:
        """Move with `place`. A hidden view has no size yet, so it moves again once it has."""
        self._wanted = None if self.size.width else place
        place()
        self.repaint()

    def relayout(self) -> None:
        if wanted := self._wanted:
            self._port = self._new_port()
            self.go(wanted)
        else:
            self.refill(*self._source)

    def repaint(self) -> None:
        self._strips.clear()
        self.refresh()

    def steer(self, movement: Callable[[Viewport], object]) -> None:
        """Move as the person asks."""
        before = self.value
        self._wanted = None
        movement(self._port)
        self.refresh()
        if self.value != before:
            self.moved()

    def moved(self) -> None:
        self.post_message(self.Moved())

    def _item_text(self) -> str:
        layout = self._port.layout
        cursor = self._port.cursor
        if cursor is None:
            return ""
        blocks = layout.blocks(cursor.group)
        numbers = layout.blocks_of(cursor.group, self.value)
        return "\n".join(blocks[number].text for number in numbers)

    # Events

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.relayout())

    def on_resize(self) -> None:
        self.relayout()

    def on_focus(self) -> None:
        self.repaint()

    def on_blur(self) -> None:
        self.repaint()

    def on_mouse_scroll_down(self) -> None:
        self.steer(lambda port: port.scroll(STEP_LINES))

    def on_mouse_scroll_up(self) -> None:
        self.steer(lambda port: port.scroll(-STEP_LINES))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        port = self._port
        if offset is None or self.text_selection:
            return
        if offset.x >= self.size.width - _SCROLLBAR:
            group = round(offset.y / max(1, port.height - 1) * port.layout.count)
            self.steer(lambda port: port.show(Place(group)))
        elif offset.y < len(port.rows):
            self.clicked(port.rows[offset.y], offset.x - _GUTTER)

    def clicked(self, place: Place, column: int) -> None:
        if self._port.is_current(place):
            self.post_message(self.Chosen())
        elif self._port.layout.value(place) is not None:
            self.steer(lambda port: port.put_cursor(place))

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        lines = []
        for number, text in sorted(self._texts.items()):
            if span := selection.get_span(number):
                end = None if span[1] < 0 else max(0, span[1] - _GUTTER)
                lines.append(text[max(0, span[0] - _GUTTER) : end].rstrip())
        return "\n".join(lines), "\n"

    # Drawing

    def render_lines(self, crop: Region) -> list[Strip]:
        port = self._port
        self._base = self.rich_style
        if len(self._strips) > 4 * port.height:
            self._strips.clear()
        if len(self._texts) > 4 * port.height and not self.text_selection:
            first = _FIRST_LINE + port.scrolled
            shown = range(first, first + port.height)
            self._texts = {n: text for n, text in self._texts.items() if n in shown}
        self._thumb = port.thumb()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        port = self._port
        if y >= len(port.rows):
            return Strip.blank(port.layout.width + _GUTTER + _SCROLLBAR, self._base)
        place = port.rows[y]
        number = _FIRST_LINE + port.scrolled + y
        key = place, port.is_current(place), y in self._thumb
        if span := self.text_selection and self.text_selection.get_span(number):
            strip = self._draw(*key, span)
        else:
            strip = self._strips[key] = self._strips.get(key) or self._draw(*key)
        if not self.ALLOW_SELECT:
            return strip
        self._texts[number] = port.layout.line(place).plain
        return strip.apply_offsets(0, number)

    def matcher_at(self, place: Place) -> "Matcher | None":
        return self.matcher

    def _draw(
        self, place: Place, current: bool, thumb: bool, selected: tuple[int, int] | None = None
    ) -> Strip:
        layout = self._port.layout
        body = layout.line(place)
        hit = "this_hit" if place == self.hit else "hit"
        spans = list(body.spans)
        if body.style:
            spans.insert(0, Span(0, len(body), body.style))
        if matcher := self.matcher_at(place):
            spans += [Span(start, end, hit) for start, end in matcher.spans(body.plain)]
        if selected:
            end = len(body) if selected[1] < 0 else min(len(body), selected[1] - _GUTTER)
            spans.append(Span(max(0, selected[0] - _GUTTER), end, "selected"))
        shaded = current and self.SHADES_CURSOR
        cursor_style = ""
        if current and self.has_focus:
            cursor_style = "accent"
        elif shaded:
            cursor_style = "muted"
        frame = _Frame(cursor_style, shaded, thumb, layout.width, layout.console, self._base)
        return _strip(body.plain, tuple(span for span in spans if span), frame)


class _Frame(Struct, frozen=True):
    """All that decides how a line looks, but for its text."""

    cursor_style: str
    shaded: bool
    thumb: bool
    width: int
    console: Console
    base: Style


@lru_cache(500)
def _strip(text: str, spans: tuple[Span, ...], frame: _Frame) -> Strip:
    body = Text(text, spans=list(spans))
    body.truncate(frame.width, pad=True)
    bar = ("▎", frame.cursor_style) if frame.cursor_style else " "
    line = Text.assemble(bar, body, " ", style="cursor" if frame.shaded else "")
    scrollbar = Segment("▐" if frame.thumb else " ", frame.console.get_style("line"))
    segments = Segment.apply_style([*line.render(frame.console), scrollbar], frame.base)
    return Strip(segments, frame.width + _GUTTER + _SCROLLBAR)


class Rows(View):
    """A view of things to choose from, rather than of text to read."""

    SHADES_CURSOR = True
    ALLOW_SELECT = False
