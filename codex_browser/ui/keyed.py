"""What every screen shares: keys from the one table, a key bar, and moving about."""

from collections.abc import Coroutine, Sequence
from inspect import CORO_CREATED, getcoroutinestate, iscoroutine
from typing import TYPE_CHECKING, Any, cast

from textual.binding import Binding, BindingsMap
from textual.screen import Screen
from textual.worker import WorkType

from codex_browser import log
from codex_browser.display import visible
from codex_browser.errors import BrowserError
from codex_browser.ui.bar import Bar, Button
from codex_browser.ui.draw.text import joined
from codex_browser.ui.keys import SCREENS, Action
from codex_browser.ui.view import View

if TYPE_CHECKING:
    from codex_browser.ui.app import BrowserApp

Hint = tuple[str, str]  # an action, and a word for it


# The search box has the first say on these.
_EDITING_KEYS = ("left", "right", "home", "end", "backspace", "delete", "ctrl+")


class KeyedScreen(Screen[Any]):
    KIND = "page"

    def __init__(self, actions: dict[str, Action]) -> None:
        super().__init__()
        self.actions = {
            n: action for n, action in actions.items() if action.group in SCREENS[self.KIND]
        }
        # A priority binding runs before the next key is routed. Without that, the letters typed
        # just after `/` would still reach the list, as commands.
        bindings = [
            Binding(key, f"run('{action.name}')", priority=not key.startswith(_EDITING_KEYS))
            for action in self.actions.values()
            for key in ("comma" if key == "," else key for key in action.keys)
        ]
        self._bindings.key_to_bindings.update(BindingsMap(bindings).key_to_bindings)
        self._flow: Coroutine[Any, Any, object] | None = None
        self.keys = Bar(id="keys")

    @property
    def browser(self) -> "BrowserApp":
        return cast("BrowserApp", self.app)

    def key_for(self, name: str) -> str:
        """As it is written in a hint."""
        action = self.browser.actions[name]
        return action.label.partition(" ")[0] or f"“{action.summary}” in the palette"

    def show_hints(self, hints: Sequence[Hint]) -> None:
        def button(name: str, word: str) -> Button:
            return joined((self.key_for(name), "accent"), (f" {word}  ", "muted")), name

        helping = button("help", "help")[0][:-2] if self.actions["help"].keys else None
        self.keys.set([button(*hint) for hint in hints if self.actions[hint[0]].keys], helping)

    def unavailable(self, action: Action) -> str | None:
        """Why an action cannot be done now."""
        return None

    def action_run(self, name: str) -> None:
        if self._flow:  # it is about to ask something
            return
        try:
            if reason := self.unavailable(self.actions[name]):
                raise BrowserError(reason)
            if iscoroutine(work := self.perform(self.actions[name])):
                self._flow = work
                finish: WorkType[None] = self._finish_flow
                self.run_worker(finish)
        except BrowserError as error:
            self.tell(str(error), "warning")
        except Exception as error:
            self.tell(log.report(error), "error")

    def perform(self, action: Action) -> object:
        return getattr(self, f"do_{action.name}")()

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

    def tell(self, message: str, severity: Any = "information") -> None:
        self.app.clear_notifications()
        seconds = 10 if severity == "error" else 5
        self.app.notify(visible(message), severity=severity, timeout=seconds, markup=False)

    def copy(self, text: str, what: str) -> None:
        from codex_browser.clipboard import copy_to_desktop

        self.app.copy_to_clipboard(text)
        self.run_worker(lambda: copy_to_desktop(text), thread=True)
        self.tell(f"Copied {what}")

    @property
    def view(self) -> View:
        """The one that keys move in."""
        return self.focused if isinstance(self.focused, View) else self.query(View).first()

    def on_view_chosen(self) -> None:
        self.action_run("open")

    def do_down(self) -> None:
        self.view.steer(lambda port: port.move(1))

    def do_up(self) -> None:
        self.view.steer(lambda port: port.move(-1))

    def do_page_down(self) -> None:
        self.view.steer(lambda port: port.page(1))

    def do_page_up(self) -> None:
        self.view.steer(lambda port: port.page(-1))

    def do_top(self) -> None:
        self.view.steer(lambda port: port.jump(-1))

    def do_bottom(self) -> None:
        self.view.steer(lambda port: port.jump(1))

    def do_open(self) -> object:
        return None

    def do_back(self) -> None:
        self.dismiss()

    def do_quit(self) -> None:
        self.dismiss()

    def do_switch(self) -> None:
        self.focus_next(View)

    def do_search(self) -> None:
        raise BrowserError("There is no search on this screen.")

    def do_copy(self) -> None:
        if not (text := self.get_selected_text() or self.view.text_of()):
            raise BrowserError("There is nothing here to copy.")
        self.copy(text, f"{len(text):,} characters.")
        self.clear_selection()

    def do_theme(self) -> None:
        self.app.theme = "light" if self.app.theme == "dark" else "dark"
        self.browser.remember(theme=self.app.theme)

    def do_palette(self) -> None:
        from codex_browser.ui.commands import open_palette

        open_palette(self)

    def do_help(self) -> None:
        from codex_browser.ui.pages.help import HelpPage

        if not isinstance(self, HelpPage):
            self.app.push_screen(HelpPage(self.browser.actions, self))
