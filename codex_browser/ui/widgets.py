"""Small widgets: a one-line bar, and the text boxes that searches are typed in."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

from rich.text import Text
from textual import events
from textual.events import Paste
from textual.keys import REPLACED_KEYS
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from codex_browser.base.display import without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.service.browser import Browser
from codex_browser.ui.draw.blocks import spread
from codex_browser.ui.keys import Action
from codex_browser.ui.themes import console

BarItem = tuple[Text, Action | None]  # with what a click on it does


class Bar(Widget):
    """One line of text with a part at each end. Changing it causes no new layout."""

    ALLOW_SELECT = False

    @dataclass
    class Pressed(Message):
        action: Action

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._buttons: Sequence[BarItem] = ()
        self._right = Text()

    def set(self, left: Text | Sequence[BarItem], right: Text | None = None) -> None:
        buttons = [(left, None)] if isinstance(left, Text) else left
        right = right or Text()
        if buttons != self._buttons or right != self._right:
            self._buttons = buttons
            self._right = right
            self.refresh()

    def _fitting(self) -> Sequence[BarItem]:
        """Return the buttons that fit whole, and always the first."""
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


class TextBox(Input):
    """A one-line input on a screen whose keys are letters and signs."""

    def check_consume_key(self, key: str, character: str | None) -> bool:
        if character == "?" and not self.value:  # no query begins so, and help has the syntax
            return False
        # Textual finds no character for the keys that it renames, such as `slash` and `at`.
        return key in REPLACED_KEYS or super().check_consume_key(key, character)


class SearchBox(TextBox):
    """The main screen's search box, which completes filters."""

    def __init__(self, browser: Browser) -> None:
        super().__init__(
            placeholder="Search everything said, run or changed",
            compact=True,
            select_on_focus=False,
        )
        self._browser = browser

    @property
    def content_width(self) -> int:
        """Never less than the box, as Textual lays the screen out again when this changes."""
        return max(super().content_width, self.size.width)

    def completions(self) -> list[str]:
        if not (self.value and self.cursor_at_end):
            return []
        try:
            words = self._browser.searcher.completions(self.value)
        except BrowserError:  # the search itself meets it too, and deals with it
            return []
        return [word for word in words if not self.value.endswith(word)]

    def complete(self) -> bool:
        if not (words := self.completions()):
            return False
        head, space, _ = self.value.rpartition(" ")
        word = words[0] if words[0].endswith(":") else f"{words[0]} "
        self.value = head + space + word
        self.cursor_position = len(self.value)
        return True

    def validate_value(self, value: str) -> str:
        """Remove the control codes that pasted text can hold."""
        return "".join(char if char.isprintable() else " " for char in without_codes(value))

    def on_paste(self, event: Paste) -> None:
        # Textual would keep only the first line of a pasted error.
        event.text = " ".join(event.text.split())


T = TypeVar("T")


def cycled(choices: Sequence[T], current: T, step: int = 1) -> T:
    """Return the choice after the current one, going round at the end."""
    return choices[(choices.index(current) + step) % len(choices)]
