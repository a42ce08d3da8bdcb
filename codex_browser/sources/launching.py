"""What a source may do besides reading: launch, manage, read memories and so on.

Each is a protocol. Hooks and headless runs, which share more code, have modules of their own.
"""

from collections.abc import Sequence
from typing import Protocol

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, same_file
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.launch import Launch
from codex_browser.sources.worktrees import SettingsFiles


class Launcher(Protocol):
    """A `directory` is absolute, or None for the session's own. Given `arguments` go last."""

    settings_files: SettingsFiles = SettingsFiles()  # those that follow into a worktree of ours
    resume_risks_session: bool = False  # the agent may delete it, so we keep a copy first

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        """Return the command that resumes a session with the provider and model that it had."""

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch | None:
        """Return a command that forks as it opens, or None if `fork` has to come first."""
        return None

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        """Make a fork that ends with `last`, or where the session does, and return its id."""

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        """Return the command for a new session. The prompt is only text, and may be empty."""


def own_directory(home: Home, session: Session, directory: str | None) -> str:
    """Return where to resume, for an agent that goes on only where the session began."""
    if directory and session.cwd and not same_file(directory, session.cwd):
        raise BrowserError(
            f"{home.agent.title} resumes a session only in its own directory, {session.cwd}. "
            "Fork it or hand it off to go on in another."
        )
    return session.cwd or directory or current_directory()


def as_plain_text(prompt: str) -> str:
    """Escape a first character that would make a prompt a command, a file or an option."""
    return f"\\{prompt.lstrip()}" if prompt.lstrip().startswith(tuple("/!@&$-")) else prompt
