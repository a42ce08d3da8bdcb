"""A sample project: real files and, where git is installed, a real repository."""

import shutil
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from codex_browser.changes.git import isolated

_SETTINGS = {"user.name": "Demo", "user.email": "demo@example.com", "maintenance.auto": "false"}


class Project:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.branch = "main"
        self.head = ""
        self.url = f"https://example.com/demo/{path.name}.git"
        self._git_program = shutil.which("git")

    def create(self, files: Mapping[str, str], moment: datetime) -> None:
        for name, text in files.items():
            self.write(name, text)
        self._git("init", "--template=", f"--initial-branch={self.branch}")
        self._git("remote", "add", "origin", self.url)
        self.commit(f"Start {self.path.name}", moment)

    def read(self, name: str) -> str:
        return (self.path / name).read_text(encoding="utf-8")

    def write(self, name: str, text: str) -> None:
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8", newline="\n")

    def replace(self, name: str, old: str, new: str) -> None:
        text = self.read(name)
        assert old in text, f"the story expects {old!r} in {name}"
        self.write(name, text.replace(old, new, 1))

    def switch(self, branch: str) -> None:
        self._git("checkout", "-b", branch)
        self.branch = branch

    def commit(self, message: str, moment: datetime) -> str:
        """Commit everything, and return what git printed."""
        date = f"@{int(moment.timestamp())} +0000"
        self._git("add", "-A")
        report = self._git("commit", "-m", message, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
        self.head = self._git("rev-parse", "HEAD").strip()
        # Git adds a "Date:" line only because the date was forced.
        return "".join(row for row in report.splitlines(True) if not row.startswith(" Date:"))

    def _git(self, *args: str, **variables: str) -> str:
        if self._git_program is None:
            return ""
        return isolated(str(self.path), _SETTINGS, **variables)(*args).decode()
