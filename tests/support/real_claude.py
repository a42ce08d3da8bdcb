"""The real Claude Code, without a terminal, against a scripted model."""

import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.git import make_repo
from tests.support.mock_anthropic import MockAnthropic, say

INSTALLED = Path(__file__).parents[2] / ".agents/node_modules/.bin/claude"
FILES = {"cart.py": "def total(items):\n\treturn sum(items)\n", "README.md": "# Shop\n"}
TIMEOUT = 60


def find_claude():
    """Never one on PATH, which may be somebody's own."""
    program = Path(os.environ.get("TEST_CLAUDE") or INSTALLED)
    if not program.exists():
        pytest.skip(f"Claude Code is not installed at {program}; set TEST_CLAUDE")
    return program.absolute()


class Claude:
    """It is put on PATH and into the environment, so that codex-browser starts the same one."""

    def __init__(self, user_home, monkeypatch):
        program, self.model = find_claude(), MockAnthropic()
        self.home, self.repo = user_home / ".claude", user_home / "projects" / "shop"
        make_repo(self.repo, FILES)
        self.home.mkdir()
        permissions = {"allow": ["Bash", "Read", "Edit", "Write"], "defaultMode": "default"}
        (self.home / "settings.json").write_text(json.dumps({"permissions": permissions}))
        (folder := user_home / "bin").mkdir()
        (folder / "claude").symlink_to(program)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
        for name, value in {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_TMPDIR": str(user_home),
            "DISABLE_AUTOUPDATER": "1",
        }.items():
            monkeypatch.setenv(name, value)

    def close(self):
        self.model.close()

    def run(self, *arguments, cwd=None):
        done = subprocess.run(
            ["claude", "-p", *arguments], cwd=cwd or self.repo, stdin=subprocess.DEVNULL,
            capture_output=True, text=True, timeout=TIMEOUT,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def turn(self, session, prompt, *blocks, answer="Done.", cwd=None):
        """With no session, it starts one. Returns the id."""
        self.model.script.extend([*blocks, say(answer)])
        new = session or str(uuid.uuid4())
        self.run("--resume" if session else "--session-id", new, "--", prompt, cwd=cwd)
        return new

    @property
    def last_request(self):
        """The conversation as the model last saw it."""
        return str(self.model.requests[-1]["messages"])
