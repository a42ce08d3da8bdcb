"""The folder that holds the sample homes and projects, and the moment at which the demo is set."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from codex_browser.demo.codex_rollout import RolloutFile
from codex_browser.demo.codex_session import Session
from codex_browser.demo.sample_project import Project


def homes_under(root: Path) -> dict[str, Path]:
    """Return where each agent's home would be if `root` were a person's home folder."""
    return {
        "codex": root / ".codex",
        "claude-code": root / ".claude",
        "opencode": root / ".local/share/opencode",
        "openclaw": root / ".openclaw",
    }


class SampleRoot(Struct, frozen=True):
    root: Path
    now: datetime

    @property
    def home(self) -> Path:
        return self.homes["codex"]

    @property
    def homes(self) -> dict[str, Path]:
        return homes_under(self.root)

    @property
    def projects(self) -> Path:
        return self.root / "projects"

    def project(self, name: str, files: Mapping[str, str], *, days_old: int) -> Project:
        project = Project(self.projects / name)
        project.create(files, self.now - timedelta(days=days_old))
        return project

    def session(
        self, project: Project, ago: timedelta, *, model: str = "gpt-5.5", source: str = "cli"
    ) -> Session:
        file = RolloutFile.create(self.home, project, self.now - ago, source=source)
        return Session(file, project, model)
