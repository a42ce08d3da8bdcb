"""What every screen and pane shares."""

from collections.abc import Callable

from msgspec.structs import replace

from codex_browser.base.preferences import Preferences, read_preferences, save_preferences
from codex_browser.base.settings import read_settings
from codex_browser.service.abilities import why_unable
from codex_browser.service.browser import Browser
from codex_browser.service.managing import Undo
from codex_browser.ui import keys
from codex_browser.ui.homes import HomeNames
from codex_browser.ui.keymap import Keymap, Topic


class AppState:
    def __init__(self, browser: Browser, open_help: Callable[[Topic], object]) -> None:
        self.browser, self.open_help = browser, open_help
        self.settings = read_settings()
        self.keymap = Keymap(self.settings)
        self.preferences = read_preferences()
        self.homes = HomeNames(browser.scope.homes)
        self.repositories: dict[str, str] = {}  # by session: where the person said that it is now
        self.undo: Undo | None = None  # of the last change
        self.is_first_run = False
        self.actions = [each for each in keys.ACTIONS.values() if each.group != keys.JOB_GROUP]
        if len(self.homes.agents) == 1:
            self.actions.remove(keys.AGENT)
        if all(why_unable(home.source.retention) for home in browser.library.homes):
            self.actions.remove(keys.RETENTION)

    def welcome_once(self) -> None:
        if not self.preferences.welcomed:
            self.is_first_run = True
            self.remember(replace(self.preferences, welcomed=True))

    def offer_job_actions(self) -> None:
        """Help has them once a job has been opened."""
        own = (each for each in keys.ACTIONS.values() if each.group == keys.JOB_GROUP)
        self.actions += [each for each in own if each not in self.actions]

    def remember(self, preferences: Preferences) -> None:
        self.preferences = preferences
        save_preferences(preferences)
