"""What every screen and pane shares: the browser, the settings and the keymap."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from codex_browser.base.preferences import Preferences, read_preferences, save_preferences
from codex_browser.base.settings import read_settings
from codex_browser.manage.operations import Undo
from codex_browser.model import Agent, Home, Session
from codex_browser.service.browser import Browser
from codex_browser.sources.protocol import Ability
from codex_browser.ui import keys
from codex_browser.ui.keys import HelpContext, Keymap


class HomeNames:
    """What the screen calls agents and homes. With only one of each, it names neither."""

    def __init__(self, homes: Sequence[Home]) -> None:
        self.agents: Sequence[Agent] = list(dict.fromkeys(home.agent for home in homes))
        self._names: dict[str, list[str]] = {}
        for home in homes:
            siblings = [
                other.path for other in homes if other.agent == home.agent and other != home
            ]
            names = [home.agent.name] if len(self.agents) > 1 else []
            if siblings:
                names.append(_distinct_part(home.path, siblings))
            self._names[home.path] = names

    def origin(self, session: Session) -> list[str]:
        """Name a session's agent and home, as far as it takes to tell it from the others."""
        return self._names.get(session.home, [])

    def copies(self, session: Session) -> str:
        others = [" ".join(self._names.get(path, [path])) for path in session.elsewhere]
        return f"also in {', '.join(others)}" if others else ""


def _distinct_part(path: str, others: Sequence[str]) -> str:
    """Return the last folder in a path that none of the others has, or else all of it."""
    taken = {part for other in others for part in PurePath(other).parts}
    return next((part for part in reversed(PurePath(path).parts) if part not in taken), path)


class AppState:
    def __init__(self, browser: Browser, open_help: Callable[[HelpContext], object]) -> None:
        self.browser = browser
        self.open_help = open_help
        self.settings = read_settings()
        self.keymap = Keymap(self.settings)
        self.preferences = read_preferences()
        self.homes = HomeNames(browser.scope.homes)
        self.repositories: dict[str, str] = {}  # by session: where the person said that it is now
        self.undo: Undo | None = None  # of the last change
        self.is_first_run = False
        self.actions = [
            action for action in keys.ACTIONS.values() if action.group != keys.JOB_GROUP
        ]
        if len(self.homes.agents) == 1:
            self.actions.remove(keys.AGENT)
        if all(home.source.why_unable(Ability.RETENTION) for home in browser.library.homes):
            self.actions.remove(keys.RETENTION)

    def welcome_once(self) -> None:
        if not self.preferences.welcomed:
            self.is_first_run = True
            self.remember(replace(self.preferences, welcomed=True))

    def offer_job_actions(self) -> None:
        """Add the job page's actions, which exist only once a job has been opened."""
        for action in keys.ACTIONS.values():
            if action.group == keys.JOB_GROUP and action not in self.actions:
                self.actions.append(action)

    def remember(self, preferences: Preferences) -> None:
        self.preferences = preferences
        save_preferences(preferences)
