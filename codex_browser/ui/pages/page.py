"""A screen that is one framed view over the key bar."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult

from codex_browser.ui.keyed import Hint, KeyedScreen
from codex_browser.ui.keys import Action
from codex_browser.ui.view import Rows


class Page(KeyedScreen):
    HINTS: ClassVar[Sequence[Hint]] = ()

    def __init__(self, actions: dict[str, Action]) -> None:
        super().__init__(actions)
        self.rows = Rows().add_class("framed")

    def compose(self) -> ComposeResult:
        yield self.rows
        yield self.keys

    def on_mount(self) -> None:
        self.app.clear_notifications()
        self.show_hints([("back", "back"), *self.HINTS])
        self.rows.focus()
