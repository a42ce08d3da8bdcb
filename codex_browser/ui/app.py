"""The Textual app: themes, what the person chose last time, and the indexer's reports."""

import asyncio
import gc
import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from rich.text import Text
from textual.app import App

from codex_browser import log
from codex_browser.display import visible
from codex_browser.model import Home
from codex_browser.settings import read_config, read_habits, save_habits
from codex_browser.ui import palette
from codex_browser.ui.keys import configured_actions
from codex_browser.ui.main_screen import MainScreen


class BrowserApp(App[None]):
    TITLE = "codex-browser"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # ours has a key from the table

    def __init__(self, home: Home, reports: Iterable[bytes], query: str = "") -> None:
        """`reports` are the lines that the background indexer prints."""
        self.actions = configured_actions(read_config())
        super().__init__()
        self.home, self.habits, self._reports = home, read_habits(), reports
        for name in palette.THEMES:
            self.register_theme(palette.theme(name))
        self.ansi_theme_dark = palette.output_colours("dark")
        self.ansi_theme_light = palette.output_colours("light")
        self.theme = self.habits.theme if self.habits.theme in palette.THEMES else "dark"
        self.main = MainScreen(self.actions, home, self.habits, query)

    def get_default_screen(self) -> MainScreen:
        return self.main

    def on_mount(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        if not self.is_headless:
            # Being told to stop must also put the terminal back as it was.
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self._stop, number)

    def _stop(self, signal_number: int) -> None:
        signal.alarm(3)  # with the terminal gone, Textual can wait for ever to write to it
        self.exit(return_code=128 + signal_number)

    def _fatal_error(self) -> None:
        """Textual's own prints a traceback with local variables, which hold sessions' text."""
        assert self._exception
        self.panic(Text(f"codex-browser: {visible(log.report(self._exception))}"))

    def _listen(self) -> None:
        with suppress(ValueError):  # the pipe was closed on the way out
            for line in self._reports:
                self.main.call_later(self.main.index_changed, line.decode(errors="replace").strip())
        stopped = f"The indexer stopped. See {log.log_path()}, or run `codex-browser index`."
        self.main.call_later(self.main.index_changed, stopped)

    def remember(self, **choices: Any) -> None:
        self.habits = self.habits._replace(**choices)
        save_habits(self.habits)


def run_app(home: Home, reports: Iterable[bytes], query: str) -> int:
    sys.setswitchinterval(0.001)  # a busy lane then holds a key up for 1 ms at a time, not 5
    app = BrowserApp(home, reports, query)
    gc.freeze()
    gc.set_threshold(200_000)  # the main screen collects at rest, rather than in mid-keystroke
    app.run()
    return app.return_code or 0
