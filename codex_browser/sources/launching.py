"""The ability to open sessions in their agent."""

from collections.abc import Sequence
from typing import Protocol

from codex_browser.model import Session, Transcript, Turn
from codex_browser.sources.launch import Launch
from codex_browser.sources.worktrees import SettingsFiles


class Launcher(Protocol):
    """A `directory` is absolute, or None for the session's own. Given `arguments` go last."""

    settings_files: SettingsFiles = SettingsFiles()  # those that follow into a worktree of ours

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
