"""Claude Code deletes, without a word, the transcripts that have not changed for a while."""

import os

from codex_browser.model import Home, Session
from codex_browser.sources.claude import SETTINGS_FILE
from codex_browser.sources.hooks import Edit
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.records import integer
from codex_browser.sources.retention import Retention

_DEFAULT_DAYS = 30


class ClaudeRetention(Retention):
    setting = "cleanupPeriodDays"

    def __init__(self, home: Home) -> None:
        self._home = home

    def days(self) -> int:
        days = integer(self._file().value.get(self.setting))
        return _DEFAULT_DAYS if days is None or days < 0 else days

    def counts_from(self, session: Session) -> float | None:
        try:
            return None if session.subagent else os.path.getmtime(session.files[0])
        except OSError:
            return None

    def plan(self, days: int) -> Edit:
        file = self._file()
        return file.edit({**file.value, self.setting: days})

    def _file(self) -> JsonFile:
        return JsonFile(self._home / SETTINGS_FILE, self._home.agent.title)
