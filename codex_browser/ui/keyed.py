"""What every screen shares: running actions, a key bar, and moving about."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from inspect import CORO_CREATED, getcoroutinestate, iscoroutine
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace
from textual.binding import Binding, BindingsMap
from textual.notifications import SeverityLevel
from textual.worker import WorkType

from codex_browser.base import clipboard, log
from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError
from codex_browser.ui import keys
from codex_browser.ui.bar import Bar, Button
from codex_browser.ui.draw.text import joined
from codex_browser.ui.keymap import Hint, Offer, Topic
from codex_browser.ui.keys import Action
from codex_browser.ui.palette import Palette
from codex_browser.ui.resizing import SteadyScreen
from codex_browser.ui.state import AppState
from codex_browser.ui.view import View

# The search box has the first say on these.
_EDITING_KEYS = ("left", "right", "home", "end", "backspace", "delete", "ctrl+")


class Handler(Struct, frozen=True):
    run: Callable[[], object]  # if it returns a coroutine, other actions wait for that
    obstacle: Callable[[], str | None] = lambda: None  # why it cannot run now


Handlers = dict[Action, Handler]


class KeyedScreen(SteadyScreen):
    GROUPS: ClassVar[Sequence[str]] = ("Anywhere",)

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.state, self.key_bar = state, Bar(id="keys")
        self.actions = [action for action in state.actions if action.group in self.GROUPS]
        # A priority binding runs before the next key is routed. Without that, the letters typed
        # just after `/` would still reach the list, as commands.
        bindings = [
            Binding(key, f"run('{action.name}')", priority=not key.startswith(_EDITING_KEYS))
            for action in self.actions
            for key in ("comma" if key == "," else key for key in state.keymap.keys(action))
        ]
        self._bindings.key_to_bindings.update(BindingsMap(bindings).key_to_bindings)
        self._shown_hints: Sequence[Hint] = ()
        self._flow: Coroutine[Any, Any, object] | None = None

    def handlers(self) -> Handlers:
        """What each action of its groups does."""
        return {
            keys.DOWN: Handler(lambda: self.view.steer(lambda port: port.move(1))),
            keys.UP: Handler(lambda: self.view.steer(lambda port: port.move(-1))),
            keys.PAGE_DOWN: Handler(lambda: self.view.steer(lambda port: port.page(1))),
            keys.PAGE_UP: Handler(lambda: self.view.steer(lambda port: port.page(-1))),
            keys.TOP: Handler(lambda: self.view.steer(lambda port: port.jump(-1))),
            keys.BOTTOM: Handler(lambda: self.view.steer(lambda port: port.jump(1))),
            keys.OPEN: Handler(self.open),
            keys.BACK: Handler(self.back),
            keys.SWITCH: Handler(self.switch),
            keys.SEARCH: Handler(lambda: None, lambda: "There is no search on this screen."),
            keys.COPY: Handler(self._copy_selection),
            keys.THEME: Handler(self._switch_theme),
            keys.PALETTE: Handler(self._open_palette),
            keys.HELP: Handler(lambda: self.state.open_help(self.topic())),
            keys.QUIT: Handler(self.close),
        }

    # Running actions

    async def action_run(self, name: str) -> None:
        """Textual's bindings can name an action only in text."""
        self.perform(keys.ACTIONS[name])

    def on_bar_pressed(self, event: Bar.Pressed) -> None:
        self.perform(event.action)

    def on_view_chosen(self) -> None:
        self.perform(keys.OPEN)

    def perform(self, action: Action) -> None:
        if self._flow:  # it is about to ask something
            return
        try:
            handler = self.handlers()[action]
            if obstacle := handler.obstacle():
                raise BrowserError(obstacle)
            if iscoroutine(flow := handler.run()):
                self._flow = flow
                finish: WorkType[None] = self._finish_flow
                self.run_worker(finish)
        except BrowserError as error:
            self.tell(str(error), "warning")
        except Exception as error:
            self.tell(log.report(error), "error")

    async def _finish_flow(self) -> None:
        try:
            if self._flow:
                await self._flow
        except Exception as error:
            self.tell(log.report(error), "error")
        finally:
            self._flow = None

    def on_unmount(self) -> None:
        if self._flow and getcoroutinestate(self._flow) == CORO_CREATED:
            self._flow.close()

    def offers(self) -> list[Offer]:
        handlers, label = self.handlers(), self.state.keymap.label
        return [
            Offer(each, label(each), handlers[each].obstacle(), partial(self.perform, each))
            for each in self.actions
        ]

    def topic(self) -> Topic:
        return Topic(self.offers(), self._shown_hints)

    # Telling

    def show_hints(self, hints: Sequence[Hint], with_help: bool = True) -> None:
        keymap, self._shown_hints = self.state.keymap, hints

        def button(action: Action, word: str) -> Button:
            return joined((keymap.hint(action), "accent"), (f" {word}", "muted")), action

        helping = button(keys.HELP, "help")[0] if with_help and keymap.keys(keys.HELP) else None
        bound = [button(action, f"{word}  ") for action, word in hints if keymap.keys(action)]
        self.key_bar.set(bound, helping)

    def tell(self, message: str, severity: SeverityLevel = "information") -> None:
        self.app.clear_notifications()
        seconds = 10 if severity == "error" else 5
        self.app.notify(visible(message), severity=severity, timeout=seconds, markup=False)

    def copy(self, text: str, what: str) -> None:
        """Copy text, and say so once that is known. A terminal never says whether it did."""

        async def confirm() -> None:
            if await asyncio.to_thread(clipboard.copy, text):
                self.tell(f"Copied {what}")
            else:
                self.tell(f"Sent to the terminal's clipboard, if it allows that: {what}")

        self.app.copy_to_clipboard(text)
        self.app.run_worker(confirm())

    # The actions that work anywhere

    @property
    def view(self) -> View:
        """The one that keys move in."""
        return self.focused if isinstance(self.focused, View) else self.query(View).first()

    def open(self) -> object:
        return None

    def back(self) -> None:
        self.close()

    def close(self) -> None:
        self.dismiss()

    def switch(self) -> None:
        self.focus_next(View)

    def _copy_selection(self) -> None:
        if not (text := self.get_selected_text() or self.view.text_of()):
            raise BrowserError("There is nothing here to copy.")
        self.copy(text, f"{len(text):,} characters.")
        self.clear_selection()

    def _switch_theme(self) -> None:
        self.app.theme = "light" if self.app.theme == "dark" else "dark"
        self.state.remember(replace(self.state.preferences, theme=self.app.theme))

    def _open_palette(self) -> None:
        self.app.push_screen(Palette(self.offers()))
