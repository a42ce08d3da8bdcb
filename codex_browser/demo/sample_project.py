"""A sample project: real files in a real repository, edits to them, and what its tests print."""

import difflib
import shutil
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct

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

    def find_head(self) -> None:
        """Take the branch and the commit from a repository that is already there."""
        self.branch = self._git("branch", "--show-current").strip() or self.branch
        self.head = self._git("rev-parse", "HEAD").strip()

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


Json = dict[str, Any]


class Edit(Struct, frozen=True):
    path: str
    old: str
    new: str


class NewFile(Struct, frozen=True):
    path: str
    content: str


class AppliedPatch(Struct, frozen=True):
    text: str
    changes: Json
    report: str


def apply_patch(project: Project, edits: tuple[Edit | NewFile, ...]) -> AppliedPatch:
    originals: dict[str, str | None] = {}
    for edit in edits:
        if isinstance(edit, NewFile):
            originals[edit.path] = None
            project.write(edit.path, edit.content)
        else:
            originals.setdefault(edit.path, project.read(edit.path))
            project.replace(edit.path, edit.old, edit.new)

    text = "*** Begin Patch\n"
    report = "Success. Updated the following files:\n"
    changes: Json = {}
    for path, before in originals.items():
        after = project.read(path)
        change: Json
        if before is None:
            change = {"type": "add", "content": after}
            text += f"*** Add File: {path}\n" + "".join(f"+{row}" for row in after.splitlines(True))
            report += f"A {path}\n"
        else:
            _, _, *rows = difflib.unified_diff(before.splitlines(True), after.splitlines(True))
            change = {"type": "update", "unified_diff": "".join(rows), "move_path": None}
            text += f"*** Update File: {path}\n"
            text += "".join("@@\n" if row.startswith("@@") else row for row in rows)
            report += f"M {path}\n"
        changes[str(project.path / path)] = change
    return AppliedPatch(text + "*** End Patch\n", changes, report)


RED = "\x1b[31m"
GREEN = "\x1b[32m"
BOLD = "\x1b[1m"
RESET = "\x1b[0m"


def pytest_passing(count: int, seconds: float) -> str:
    dots = f"{GREEN}{'.' * count:<66}[100%]{RESET}"
    return f"{dots}\n{GREEN}{BOLD}{count} passed{RESET}{GREEN} in {seconds:.2f}s{RESET}\n"


def pytest_failing(test: str, traceback: str, passed: int, seconds: float) -> str:
    """Return the output of one failure. `test` is a node id such as `tests/test_x.py::test_y`."""
    title = f" {test.partition('::')[2]} "
    rows = [
        f"{GREEN}{'.' * passed}{RED}{'F':<{66 - passed}}[100%]{RESET}",
        f"{' FAILURES ':=^72}",
        f"{RED}{BOLD}{title:_^72}{RESET}",
        *(f"{RED}{BOLD}{row}{RESET}" if row[:2] == "E " else row for row in traceback.split("\n")),
        f"{RED}FAILED{RESET} {test}",
        f"{RED}{BOLD}1 failed{RESET}, {GREEN}{passed} passed{RESET}{RED} in {seconds:.2f}s{RESET}",
    ]
    return "\n".join(rows) + "\n"
