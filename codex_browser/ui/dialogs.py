"""Asking the person something, and making them wait."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import ClassVar, TypeVar

from msgspec import Struct
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from codex_browser.base.display import one_line, plural, size, visible
from codex_browser.manage.home_actions import Progress
from codex_browser.manage.operations import Outcome
from codex_browser.manage.planning import Action
from codex_browser.ui import keys
from codex_browser.ui.base_screen import BaseScreen, ResizeSafeScreen
from codex_browser.ui.widgets import cycled

T = TypeVar("T")
CANCEL = "Cancel"
_FRAME_LINES = 10
_FRAME_COLUMNS = 6
_WIDEST = 78
_BUTTON_MARGINS = 3


class Answer(Struct, frozen=True):
    button: str
    values: dict[str, str]  # by the label of each field


class Choice(Widget, can_focus=True):
    """One of a few words, on one line."""

    BINDINGS: ClassVar[list[BindingType]] = [("left", "step(-1)"), ("right,space", "step(1)")]

    def __init__(self, options: Sequence[str]) -> None:
        super().__init__()
        self._options = options
        self.value = options[0]

    def render(self) -> Content:
        parts = []
        for option in self._options:
            if option == self.value:
                parts.append((f"● {option}  ", ""))
            else:
                parts.append((f"○ {option}  ", "$text-muted"))
        return Content.assemble(*parts)

    def action_step(self, step: int) -> None:
        self.value = cycled(self._options, self.value, step)
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        ends = accumulate(len(option) + 4 for option in self._options)
        for option, end in zip(self._options, ends, strict=True):
            if event.x < end:
                self.value = option
                break
        self.refresh()


class Field(Widget):
    """A field that a dialog's caller makes itself. See `fields.py`."""

    @property
    def value(self) -> str:
        raise NotImplementedError


Fields = Mapping[str, Sequence[str] | Field]


def _as_widget(given: Sequence[str] | Field) -> Input | Choice | Field:
    if isinstance(given, Field):
        return given
    if isinstance(given, str):
        return Input(one_line(given, 4000), compact=True)
    return Choice(given)


class Dialog(ModalScreen[Answer | None], ResizeSafeScreen):
    """A field is a text to edit, or a list to choose from. With none, Cancel has the focus."""

    BINDINGS: ClassVar[list[BindingType]] = [
        ("escape", "dismiss(None)"),
        ("right,down", "app.focus_next"),
        ("left,up", "app.focus_previous"),
        ("enter", "submit"),
        ("j", "scroll(3)"),
        ("k", "scroll(-3)"),
        ("pagedown", "page(1)"),
        ("pageup", "page(-1)"),
    ]

    def __init__(
        self,
        title: str,
        lines: Sequence[str | Content],
        buttons: Sequence[str],
        fields: Fields,
        danger: bool,
    ) -> None:
        super().__init__()
        self.set_class(danger, "danger").set_class(bool(fields), "fields")
        self._title = title
        self._lines = lines
        self._buttons = buttons
        self._fields = {label: _as_widget(given) for label, given in fields.items()}
        self._keys: dict[str, str] = {}
        takes_text = any(isinstance(field, Input | Field) for field in self._fields.values())
        if buttons and not takes_text:  # of two buttons with one initial, the earlier gets the key
            initials = {label[0].lower(): label for label in reversed(buttons[1:])}
            self._keys = {"y": buttons[0], "n": CANCEL} | initials

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog"):
            yield Static(Content(visible(self._title)), id="question")
            if self._lines:
                with VerticalScroll(can_focus=False):
                    yield Static(Content("\n").join(map(_as_content, self._lines)))
            for label, field in self._fields.items():
                yield Horizontal(Static(Content(label)), field, classes="field")
            with Horizontal(id="buttons"):
                for label in (*self._buttons, CANCEL):
                    yield Button(self._caption(label), name=label, compact=True)

    def _caption(self, label: str) -> Content:
        keys = {label: key for key, label in self._keys.items()}
        hint = f"{keys[label]} " if label in keys else ""
        return Content.assemble((hint, "bold $primary"), label if self._buttons else "Close")

    def on_mount(self) -> None:
        first = next(iter(self._fields.values()), None) or self.query(Button).last()
        if isinstance(first, Field):
            first.children[0].focus()
        else:
            first.focus()

    def on_resize(self) -> None:
        """Put the buttons in a grid if they do not fit on one line."""
        widths = [len(self._caption(name)) + _BUTTON_MARGINS for name in (*self._buttons, CANCEL)]
        room = min(self.size.width, _WIDEST) - _FRAME_COLUMNS
        columns = len(widths) if sum(widths) <= room else max(1, room // max(widths))
        lines = math.ceil(len(widths) / columns)
        buttons = self.query_one("#buttons")
        buttons.set_class(lines > 1, "wrapped")
        buttons.styles.grid_size_columns = columns
        buttons.styles.height = lines + 1
        self._fit_text(lines)
        self.call_after_refresh(self._fit_text, lines)  # by then a field may have wrapped

    def _fit_text(self, button_lines: int) -> None:
        """Give the text the height that the fields and buttons leave."""
        field_lines = sum(max(1, field.size.height) for field in self._fields.values())
        taken = _FRAME_LINES + field_lines + button_lines - 1
        for body in self.query(VerticalScroll):
            body.styles.max_height = max(2, self.size.height - taken)

    def _answer(self, button: str | None) -> None:
        values = {label: field.value for label, field in self._fields.items()}
        if self.is_current:
            self.dismiss(Answer(button, values) if button and button != CANCEL else None)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self._answer(event.button.name)

    def on_key(self, event: events.Key) -> None:
        if event.key in self._keys:
            event.stop()
            self._answer(self._keys[event.key])

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        self._answer(self._buttons[0] if self._fields else None)

    def action_scroll(self, lines: int) -> None:
        for body in self.query(VerticalScroll):
            body.scroll_relative(y=lines, animate=False)

    def action_page(self, step: int) -> None:
        for body in self.query(VerticalScroll):
            body.scroll_relative(y=step * body.size.height, animate=False)


def _as_content(line: str | Content) -> Content:
    """Make a line safe to show. Whoever styles one has already done that."""
    return Content(visible(line)) if isinstance(line, str) else line


async def ask(
    screen: Widget,
    title: str,
    lines: Sequence[str | Content] = (),
    buttons: Sequence[str] = (),
    fields: Fields | None = None,
    danger: bool = False,
) -> Answer | None:
    """Show a dialog and return its answer, or None if it is cancelled."""
    screen.app.clear_notifications()
    return await screen.app.push_screen_wait(Dialog(title, lines, buttons, fields or {}, danger))


class _Working(ModalScreen[None], ResizeSafeScreen):
    def __init__(self, label: str) -> None:
        super().__init__()
        self.text = Static(Content(f"{label}…"), id="working")

    def compose(self) -> ComposeResult:
        yield self.text


async def working(
    screen: Widget, label: str, job: Callable[[Callable[[int, int], object]], T]
) -> T:
    """Run a job that takes a progress callback. Keys wait, so that no second one can start."""
    cover = _Working(label)

    def progress(done: int, total: int) -> None:
        if total > 1:
            cover.call_later(cover.text.update, Content(f"{label} {done + 1:,} of {total:,}…"))

    await screen.app.push_screen(cover)
    try:
        return await asyncio.to_thread(job, progress)
    finally:
        if cover.is_current:
            await screen.app.pop_screen()


async def run_change(screen: BaseScreen, label: str, job: Callable[[Progress], Outcome]) -> Outcome:
    """Run an action, say how it went, and keep it to be undone."""
    outcome = await working(screen, label, job)
    done = outcome.done
    what = f"“{one_line(done[0].title, 40)}”" if len(done) == 1 else plural(len(done), "session")
    freed = f" ({size(outcome.bytes)})" if outcome.action in (Action.TRASH, Action.ERASE) else ""
    said = f"{outcome.verb} {what}{freed}."
    if done:
        screen.state.undo = outcome.undo
    if outcome.failed:
        lines = [f"{one_line(session.title, 60)}\n  {why}" for session, why in outcome.failed]
        failed = f"{plural(len(lines), 'session')} could not be changed."
        await ask(
            screen, f"{said} {failed}" if done else failed, [*lines, *outcome.notes], danger=True
        )
    elif outcome.notes:
        await ask(screen, said, outcome.notes)
    else:
        can_undo = outcome.undo and keys.UNDO in screen.actions
        key = screen.state.keymap.hint(keys.UNDO)
        screen.tell(f"{said} {key} undoes it." if can_undo else said)
    return outcome
