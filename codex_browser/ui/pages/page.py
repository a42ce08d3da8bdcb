"""A screen that is one framed view over the key bar."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult

from codex_browser.ui import keys
from codex_browser.ui.keyed import KeyedScreen
from codex_browser.ui.keymap import Hint
from codex_browser.ui.state import AppState
from codex_browser.ui.view import Rows


class Page(KeyedScreen):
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
        self.show_hints([(keys.BACK, "back"), *self.HINTS], self.OFFERS_HELP)
        self.rows.focus()
