"""Keeping a screen responsive when the terminal is resized while it is busy."""

from typing import Any

from textual import on
from textual.events import Resize
from textual.screen import Screen


class SteadyScreen(Screen[Any]):
    """A base of every screen. It goes last, as Textual takes styles from the first."""

    @on(Resize)
    def _skip_outdated_size(self, event: Resize) -> None:
        """A screen that changes size tells itself so. With two sizes in its queue, Textual would
        go from one to the other for ever."""
        if event.size != self.app.size:
            event.prevent_default()
            event.stop()
