"""Claude Code deletes, without a word, the transcripts that have not changed for a while.

A project's period outranks the user's, and a start in that project sweeps every project by it.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from codex_browser.base.errors import BrowserError
from codex_browser.model import Home, Session
from codex_browser.sources.claude import AGENT, SETTINGS_FILE
from codex_browser.sources.claude.settings import project_files
from codex_browser.sources.file_edits import Edit
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.records import integer
from codex_browser.sources.retention import Retention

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
