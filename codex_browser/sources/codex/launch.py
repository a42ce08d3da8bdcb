"""Opening Codex. No sandbox or approval flag is added that widens anything."""

from collections.abc import Sequence

from codex_browser.base.files import current_directory, full_path, same_file
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.codex.continuation import continuation, resume_options
from codex_browser.sources.codex.forking import make_fork
from codex_browser.sources.codex.permissions import read_only_at_terminal, worktree_options
from codex_browser.sources.launch import Launch
from codex_browser.sources.launching import Launcher
from codex_browser.sources.worktrees import SettingsFiles


class CodexLauncher(Launcher):
    settings_files = SettingsFiles(
        (".codex/config.toml", ".codex/rules", ".codex/hooks.json", ".codex/hooks", ".codex/agents")
    )

    def __init__(self, home: Home) -> None:
        self._home = home

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        options = resume_options(self._home, session, arguments)
        return self._reopen(["resume", session.id, *options], session, directory, arguments)

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch | None:
        going_on = continuation(self._home, session, arguments)
        if session.archived or going_on.needs_more_than_options:
            return None
        return self._reopen(["fork", session.id, *going_on.options], session, directory, arguments)

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        session, turns = transcript.session, transcript.turns
        return make_fork(self._home, session, turns, last, directory, arguments)

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        if read_only:
            arguments = read_only_at_terminal(self._home, directory)
        else:
            arguments = worktree_options(self._home, directory)
        if prompt:
            arguments += ["--", prompt]
        return launch(self._home, directory, arguments)

    def _reopen(
        self, words: list[str], session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch:
        if directory:  # without -C, Codex asks whether to go back to the recorded directory
            words = [*words, "-C", directory]
        directory = directory or session.cwd or current_directory()
        options = worktree_options(self._home, directory)
        return launch(self._home, directory, [*words, *options, *arguments])


def launch(home: Home, directory: str, arguments: Sequence[str]) -> Launch:
    is_usual = same_file(home.path, full_path("~/.codex"))
    return Launch(home, directory, arguments, {"CODEX_HOME": None if is_usual else home.path})
