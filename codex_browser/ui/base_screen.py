"""The base classes of our screens: running actions, the key bar, the palette and moving about."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import cached_property, partial
from inspect import CORO_CREATED, getcoroutinestate, iscoroutine
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.events import Resize
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.widgets import Input
from textual.worker import WorkType

from codex_browser.base import clipboard, log
from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw.blocks import joined
from codex_browser.ui.keys import Action, HelpContext, Hint, MenuItem
from codex_browser.ui.line_view import Rows, View
from codex_browser.ui.widgets import Bar, BarItem


class ResizeSafeScreen(Screen[Any]):
    """A screen that stays responsive when the terminal is resized while it is busy.

    List it last among the bases, as Textual takes styles from the first.
    """

    @on(Resize)
    def _skip_outdated_size(self, event: Resize) -> None:
        """Drop a stale size. With two in its queue, Textual would alternate for ever."""
        if event.size != self.app.size:
            event.prevent_default()
            event.stop()


class Palette(CommandPalette, ResizeSafeScreen):
    """Every action of a screen, to be found by name."""

    def __init__(self, items: Sequence[MenuItem]) -> None:
        class Actions(Provider):
            async def discover(self) -> Hits:
                for item in items:
                    yield DiscoveryHit(_palette_label(item), item.run, item.action.summary)

            async def search(self, query: str) -> Hits:
                for item in items:
                    if score := self.matcher(query).match(item.action.summary):
                        yield Hit(score, _palette_label(item), item.run, item.action.summary)

        super().__init__([Actions], placeholder="Type to find an action")


def _palette_label(item: MenuItem) -> Content:
    obstacle = f"\n{visible(item.obstacle)}" if item.obstacle else ""
    return Content.assemble(item.action.summary, (f"  {item.label}{obstacle}", "$text-muted"))


_MOST_HINTS = 6  # besides help


class Handler(Struct, frozen=True):
    run: Callable[[], object]  # if it returns a coroutine, other actions wait for that
    obstacle: Callable[[], str | None] = lambda: None  # why it cannot run now


Handlers = dict[Action, Handler]


def _event_name(key: str) -> str:
    """Return what Textual's key events call a key, such as `slash` for `/`."""
    if key == ",":
        return "comma"
    (binding,) = Binding.make_bindings([Binding(key, "")])
    return binding.key


class BaseScreen(ResizeSafeScreen):
    """A screen whose keys run the actions of its `GROUPS`."""

    GROUPS: ClassVar[Sequence[str]] = ("Anywhere",)

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.state = state
        self.key_bar = Bar(id="keys")
        self.actions = [action for action in state.actions if action.group in self.GROUPS]
        self._actions_by_key: dict[str, Action] = {}
        for action in self.actions:
            for key in state.keymap.keys(action):
                self._actions_by_key[_event_name(key)] = action
        self._shown_hints: Sequence[Hint] = ()
        self._flow: Coroutine[Any, Any, object] | None = None

    def handlers(self) -> Handlers:
        """Return what each action of its groups does. It is asked once."""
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
            keys.HELP: Handler(lambda: self.state.open_help(self.help_context())),
            keys.QUIT: Handler(self.close),
        }

    # Running actions

    @cached_property
    def _handlers(self) -> Handlers:
        return self.handlers()

    async def take_key(self, key: str, character: str | None) -> bool:
        """Run the key's action. Return False if it has none, or if a text box needs the key."""
        action = self._actions_by_key.get(key)
        if action is None or self._is_for_text_box(key, character):
            return False
        await self.prepare_for_actions()
        self.perform(action)
        return True

    def _is_for_text_box(self, key: str, character: str | None) -> bool:
        box = self.focused
        if not isinstance(box, Input):
            return False
        if box.check_consume_key(key, character):
            return True
        editing = self.active_bindings.get(key)
        return key != "enter" and editing is not None and editing.node is box

    async def prepare_for_actions(self) -> None:
        """Load whatever the actions need that the screen was shown without."""

    def on_bar_pressed(self, event: Bar.Pressed) -> None:
        self.perform(event.action)

    def on_view_chosen(self) -> None:
        self.perform(keys.OPEN)

    def perform(self, action: Action) -> None:
        if self._flow:  # it is about to ask something
            return
        try:
            handler = self._handlers[action]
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

    def menu_items(self) -> list[MenuItem]:
        """Return each of the screen's actions, with why it cannot run now, if it cannot."""
        items = []
        for action in self.actions:
            label = self.state.keymap.label(action)
            obstacle = self._handlers[action].obstacle()
            items.append(MenuItem(action, label, obstacle, partial(self.perform, action)))
        return items

    def help_context(self) -> HelpContext:
        return HelpContext(self.menu_items(), self._shown_hints)

    # Telling

    def show_hints(self, hints: Sequence[Hint], with_help: bool = True) -> None:
        """Show the first few hints in the key bar. Help begins with all of them."""
        self._shown_hints = hints
        keymap = self.state.keymap

        def button(action: Action, word: str) -> BarItem:
            return joined((keymap.hint(action), "accent"), (f" {word}", "muted")), action

        helping = button(keys.HELP, "help")[0] if with_help and keymap.keys(keys.HELP) else None
        bound = [button(action, f"{word}  ") for action, word in hints if keymap.keys(action)]
        self.key_bar.set(bound[:_MOST_HINTS], helping)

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
        """The view that the movement keys act on."""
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
        """List the screen's own actions first. Nobody looks for Down by name."""
        items = sorted(self.menu_items(), key=lambda item: item.action.group == keys.DOWN.group)
        self.app.push_screen(Palette(items))


class Page(BaseScreen):
    """A screen that is one framed list over the key bar."""

    HINTS: ClassVar[Sequence[Hint]] = ()
    OFFERS_HELP: ClassVar[bool] = True

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.rows = Rows().add_class("framed")

    def compose(self) -> ComposeResult:
        yield self.rows
        yield self.key_bar

    def on_mount(self) -> None:
        self.app.clear_notifications()
        self.show_keys()
        self.rows.focus()

    def hints(self) -> Sequence[Hint]:
        return self.HINTS

    def show_keys(self) -> None:
        self.show_hints([(keys.BACK, "back"), *self.hints()], self.OFFERS_HELP)
