"""What every screen and pane shares: the browser, settings, keymap and remembered choices."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePath

import platformdirs
from msgspec import Struct
from msgspec.structs import asdict, replace

from codex_browser.base import stored_file
from codex_browser.base.files import APP_NAME, private_folder
from codex_browser.base.settings import read_settings
from codex_browser.manage.operations import Undo
from codex_browser.model import Agent, Home, Session
from codex_browser.service.browser import Browser
from codex_browser.sources.protocol import Ability
from codex_browser.ui import keys
from codex_browser.ui.keys import HelpContext, Keymap


class Preferences(Struct, frozen=True):
    """The few choices that the screen remembers. These fields are a stored format."""

    theme: str = "dark"
    sort: str = "activity"
    scope: str = "all"
    grouped: bool = False
    side_by_side: bool = False
    welcomed: bool = False  # has seen the hint about `setup`


def _preferences_path() -> str:
    return os.path.join(platformdirs.user_state_dir(APP_NAME), "habits.json")


def read_preferences() -> Preferences:
    """Return the stored choices. One that is damaged gets its default."""
    try:
        stored = stored_file.load(_preferences_path(), dict[str, object])
    except (OSError, ValueError):
        return Preferences()
    preferences = Preferences()
    for name, value in stored.items():
        with suppress(ValueError):
            preferences = stored_file.convert(asdict(preferences) | {name: value}, Preferences)
    return preferences


def save_preferences(preferences: Preferences) -> None:
    with suppress(OSError):  # not worth interrupting anyone for
        private_folder(os.path.dirname(_preferences_path()))
        stored_file.save(_preferences_path(), preferences)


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
