"""Claude Code's settings files, and the period after which it deletes old transcripts."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.base.repos import git_folder
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import Retention
from codex_browser.sources.claude import AGENT, SETTINGS_FILE
from codex_browser.sources.config_edits import Edit
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.json_values import Json, integer

LOCAL_SETTINGS_FILE = "settings.local.json"
MANAGED_FILES = (
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
)


def read_settings(path: str) -> Json:
    """Return a file's settings: none if it does not exist. Raise if it cannot be read."""
    return dict(JsonFile(path, AGENT.title).value)


def project_files(directory: str) -> list[str]:
    """Return the project's settings files that may apply in a directory, the strongest first."""
    folders = [Path(directory)]
    if located := git_folder(directory):
        root, git_dir = located
        folders += [root, git_dir.parent]  # a worktree shares the main checkout's local settings
    paths = []
    for folder in dict.fromkeys(folders):
        paths.append(os.path.join(folder, ".claude", LOCAL_SETTINGS_FILE))
        paths.append(os.path.join(folder, ".claude", SETTINGS_FILE))
    return list(filter(os.path.isfile, paths))


_SETTING = "cleanupPeriodDays"
_DEFAULT_DAYS = 30
NO_SWEEP = {_SETTING: 36500}


class ClaudeRetention(Retention):
    setting = _SETTING

    def __init__(self, home: Home) -> None:
        self._home = home

    def days(self) -> int:
        days = _days_in(self._file())
        return _DEFAULT_DAYS if days is None else days

    def project_periods(self, directories: Iterable[str]) -> dict[str, int]:
        paths = {path for directory in directories for path in project_files(directory)}
        periods = {}
        for path in sorted(paths):
            with suppress(BrowserError):  # Claude Code ignores a file that it cannot read
                days = _days_in(JsonFile(path, AGENT.title))
                if days is not None:
                    periods[path] = days
        return periods

    def sweeps_early(self, directory: str) -> bool:
        """Return whether a start here may delete what the user's own setting keeps."""
        periods = self.project_periods([directory])
        try:
            return any(days < self.days() for days in periods.values())
        except BrowserError:  # the user's own setting is unknown
            return True

    def counts_from(self, session: Session) -> float | None:
        try:
            return None if session.subagent else os.path.getmtime(session.files[0])
        except OSError:
            return None

    def plan(self, days: int) -> Edit:
        file = self._file()
        file.set([self.setting], days)
        return file.edit()

    def _file(self) -> JsonFile:
        return JsonFile(self._home / SETTINGS_FILE, AGENT.title)


def _days_in(file: JsonFile) -> int | None:
    days = integer(file.value.get(_SETTING))
    return None if days is None or days < 0 else days
