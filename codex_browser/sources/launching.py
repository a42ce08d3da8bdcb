"""The ability to open sessions in their agent."""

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
        """The session goes on with the provider and the model that it had."""

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch | None:
        """None where the agent cannot fork it faithfully as it opens, so `fork` has to before."""
        return None

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        """Returns the fork's id. Its history ends with `last`, or where the session's does."""

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        """A new session. The prompt may be empty, and is only text: it attaches no file."""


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
