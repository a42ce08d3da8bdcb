"""One line of text with a part at each end. Changing it costs no new layout of the screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from codex_browser.ui.draw.text import spread
from codex_browser.ui.keys import Action
from codex_browser.ui.themes import console

Button = tuple[Text, Action | None]  # with what a click on it does


class Bar(Widget):
    ALLOW_SELECT = False

    @dataclass
    class Pressed(Message):
        action: Action

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._buttons: Sequence[Button] = ()
        self._right = Text()

    def set(self, left: Text | Sequence[Button], right: Text | None = None) -> None:
        new = [(left, None)] if isinstance(left, Text) else left, right or Text()
        if new != (self._buttons, self._right):
            self._buttons, self._right = new
            self.refresh()

    def _fitting(self) -> Sequence[Button]:
        """Of several buttons, those that would be cut are left out."""
        room = self.size.width - self._right.cell_len
        ends = accumulate(text.cell_len for text, _ in self._buttons)
        return self._buttons[: max(1, sum(end < room for end in ends))]

    def render_line(self, y: int) -> Strip:
        line = spread(
            Text().join(text for text, _ in self._fitting()), self._right, self.size.width
        )
        return Strip(line.render(console(self.app.theme))).apply_style(self.rich_style)

    def on_click(self, event: events.Click) -> None:
        column = event.get_content_offset_capture(self).x
        for text, action in self._fitting():
            if 0 <= column < text.cell_len and action:
                self.post_message(self.Pressed(action))
            column -= text.cell_len
