"""The Textual app: its themes, its first screen, and how it ends."""

import asyncio
import sys
import threading
from functools import partial

from rich.text import Text
from textual import events
from textual.app import App

from codex_browser.base import log, system
from codex_browser.base.display import visible
from codex_browser.service import attention
from codex_browser.service.browser import Browser
from codex_browser.service.health import Monitor
from codex_browser.service.indexer import Indexer
from codex_browser.ui import themes
from codex_browser.ui.alerts import Alerts
from codex_browser.ui.app_state import AppState
from codex_browser.ui.base_screen import BaseScreen, Handlers
from codex_browser.ui.keys import HelpContext
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.pages.help_page import HelpPage
from codex_browser.ui.worker import stop_workers


def _main_handlers(screen: MainScreen) -> Handlers:
    # These load every page and the features behind them, which the first paint can spare.
    from codex_browser.ui.controllers.handoff_controller import HandoffController
    from codex_browser.ui.controllers.launch_controller import LaunchController
    from codex_browser.ui.controllers.list_controller import ListController
    from codex_browser.ui.controllers.manage_controller import ManageController
    from codex_browser.ui.controllers.reader_controller import ReaderController
    from codex_browser.ui.controllers.review_controller import ReviewController
    from codex_browser.ui.controllers.start_controller import StartController

    controllers = [
        ListController(screen),
        ReaderController(screen),
        ReviewController(screen),
        LaunchController(screen),
        StartController(screen),
        HandoffController(screen),
        ManageController(screen),
    ]
    handlers: Handlers = {}
    for controller in controllers:
        handlers.update(controller.handlers())
    return handlers


class BrowserApp(App[None]):
    TITLE = "codex-browser"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # ours is an action like any other

    def __init__(self, browser: Browser, indexer: Indexer, query: str = "") -> None:
        self.state = AppState(browser, self._open_help)
        super().__init__()
        for name in themes.THEMES:
            self.register_theme(themes.theme(name))
        self.ansi_theme_dark = themes.output_colours("dark")
        self.ansi_theme_light = themes.output_colours("light")
        chosen = self.state.preferences.theme
        self.theme = chosen if chosen in themes.THEMES else "dark"
        self.stylesheet.set_variables(self.get_css_variables())
        self._styled_in = self.theme
        self._monitor = Monitor(browser, indexer)
        self._alerts = Alerts(self, browser, self.state.settings.notify)
        self._stopped = threading.Event()
        self.main = MainScreen(self.state, self._monitor, self._alerts, query, _main_handlers)

    def refresh_css(self, animate: bool = True) -> None:
        """Restyle only for a new theme. Setting up the first would do so twice more."""
        if self.theme != self._styled_in:
            self._styled_in = self.theme
            super().refresh_css(animate)

    def get_default_screen(self) -> MainScreen:
        return self.main

    async def on_event(self, event: events.Event) -> None:
        """Run a key's action before the next key is routed.

        Otherwise the letters typed just after `/` would still reach the list, as commands.
        """
        if isinstance(event, events.Key) and not event.is_forwarded:
            screen = self.screen
            self.app_focus = True
            if isinstance(screen, BaseScreen) and await screen.take_key(event.key, event.character):
                return
        await super().on_event(event)

    def on_mount(self) -> None:
        changed = partial(self.main.call_later, self.main.feed.poll)
        threading.Thread(target=self._monitor.listen, args=(changed,), daemon=True).start()
        watch = partial(attention.watch, self.state.browser, changed, self._stopped)
        threading.Thread(target=watch, daemon=True).start()
        if not self.is_headless:
            # Being told to stop must also put the terminal back as it was.
            for number in system.STOP_SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, self._stop, number)

    def on_unmount(self) -> None:
        self._stopped.set()
        self._alerts.restore_title()

    def _open_help(self, context: HelpContext) -> None:
        if not isinstance(self.screen, HelpPage):
            self.push_screen(HelpPage(self.state, context))

    def _stop(self, signal_number: int) -> None:
        system.die_in(3)  # with the terminal gone, Textual can wait for ever to write to it
        self.exit(return_code=128 + signal_number)

    def _fatal_error(self) -> None:
        """Report a crash without its local variables, which hold sessions' text.

        Textual has no public hook for this.
        """
        assert self._exception
        self.panic(Text(f"codex-browser: {visible(log.report(self._exception))}"))


def run_app(browser: Browser, indexer: Indexer, query: str, may_welcome: bool) -> int:
    sys.setswitchinterval(0.001)  # a busy worker then holds a key up for 1 ms at a time, not 5
    app = BrowserApp(browser, indexer, query)
    if may_welcome:
        app.state.welcome_once()
    app.run()
    stop_workers(seconds=1.5)
    return app.return_code or 0
