"""The fields of a dialog that need more than a line to type in."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.suggester import Suggester
from textual.widgets import Input, Static, TextArea

from codex_browser.base.display import one_line, visible
from codex_browser.base.files import with_tilde
from codex_browser.ui.dialogs import Field

_SHORTENED_PATH = 56


class MessageField(Field):
    """A text of several lines. Enter submits the dialog, and Ctrl+J starts a line."""

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__()
        self._area = _MessageArea(
            visible(text), compact=True, highlight_cursor_line=False, placeholder=placeholder
        )

    def compose(self) -> ComposeResult:
        yield self._area

    @property
    def value(self) -> str:
        return self._area.text


class _MessageArea(TextArea):
    def on_key(self, event: events.Key) -> None:
        # A priority binding would overtake the letters that were typed just before.
        if event.key == "enter":
            event.prevent_default()  # so that it goes on to the dialog
        elif event.key in ("ctrl+j", "shift+enter"):
            self.insert("\n")

    def on_paste(self, event: events.Paste) -> None:
        event.text = visible(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def action_cursor_down(self, select: bool = False) -> None:
        if self.navigator.is_last_wrapped_line(self.cursor_location) and not select:
            self.screen.focus_next()
        else:
            super().action_cursor_down(select)


class PathField(Field):
    """A path to type, above some to pick with the arrow keys or the mouse."""

    BINDINGS: ClassVar[list[BindingType]] = [("down", "step(1)"), ("up", "step(-1)")]

    def __init__(self, paths: Sequence[str], chosen: str) -> None:
        super().__init__()
        # What is shown is safe and short, so it may not be the path itself.
        self._paths = {_shown(path): path for path in paths}
        self._input = Input(_shown(chosen), compact=True)
        self._list = Static(classes="suggestions")
        self._list.display = len(paths) > 1

    def compose(self) -> ComposeResult:
        yield self._input
        yield self._list

    @property
    def value(self) -> str:
        return self._paths.get(self._input.value, self._input.value)

    def on_mount(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        rows = []
        for path in self._paths:
            short = path if len(path) <= _SHORTENED_PATH else f"…{path[1 - _SHORTENED_PATH :]}"
            if path == self._input.value:
                rows.append(Content(f"● {short}"))
            else:
                rows.append(Content.styled(f"○ {short}", "$text-muted"))
        self._list.update(Content("\n").join(rows))

    def action_step(self, step: int) -> None:
        """Pick the next path. Past either end, go to the next field."""
        paths = list(self._paths)
        current = paths.index(self._input.value) if self._input.value in paths else -1
        if 0 <= current + step < len(paths):
            self._pick(paths[current + step])
        elif step > 0:
            self.screen.focus_next()
        else:
            self.screen.focus_previous()

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self._list):
            self._pick(list(self._paths)[offset.y])

    def _pick(self, path: str) -> None:
        self._input.value = path
        self._input.cursor_position = len(path)


class TagsField(Field):
    """Tags with spaces between them. The right arrow completes one that is in use."""

    def __init__(self, tags: Sequence[str], known: Sequence[str]) -> None:
        super().__init__()
        text = "".join(f"{tag} " for tag in tags)
        self._input = Input(text, compact=True, select_on_focus=False, suggester=_LastWord(known))

    def compose(self) -> ComposeResult:
        yield self._input

    @property
    def value(self) -> str:
        return self._input.value


class _LastWord(Suggester):
    def __init__(self, words: Sequence[str]) -> None:
        super().__init__(case_sensitive=True)
        self._words = words

    async def get_suggestion(self, value: str) -> str | None:
        begun = value.rpartition(" ")[2]
        fitting = [word for word in self._words if begun and word.startswith(begun)]
        return value + fitting[0].removeprefix(begun) if fitting else None


def _shown(path: str) -> str:
    return one_line(with_tilde(path), 4000)
