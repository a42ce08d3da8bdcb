"""Starting Codex, at a terminal or as `codex exec`. No option is added that widens anything."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.base.display import one_line, without_codes
from codex_browser.base.files import current_directory, full_path, same_file
from codex_browser.base.tmux import PaneView
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.abilities import Launcher, as_plain_text
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.codex.config import Config
from codex_browser.sources.codex.permissions import (
    check_worktree,
    never_edits,
    read_only_at_terminal,
    read_only_headless,
    worktree_options,
)
from codex_browser.sources.codex.resume_options import continuation, make_fork, resume_options
from codex_browser.sources.codex.state import follow_home
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.json_values import mapping, parse_json, text
from codex_browser.sources.own_worktrees import SettingsFiles

_EXEC = ("exec", "--json", "--skip-git-repo-check")
# Codex has no event for a patch that it refuses, only this line on standard error.
_DENIED = re.compile(r"error=(patch rejected: .*)")
# A side conversation has no file and no lock. Only its placeholder and footer tell it apart.
_SIDE_CHAT = re.compile("Ask a follow-up|Side from|from main thread")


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
        follow_home(self._home)
        return make_fork(
            self._home, transcript.session, transcript.turns, last, directory, arguments
        )

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        check_worktree(self._home, directory)
        if read_only:
            arguments = read_only_at_terminal(self._home, directory)
        else:
            arguments = worktree_options(self._home, directory)
        if prompt:
            arguments += ["--", self.as_text(prompt)]
        return _launch(self._home, directory, arguments)

    def as_text(self, prompt: str) -> str:
        return as_plain_text(prompt, special="/!")

    def resume_prompt(self, session: Session, prompt: str) -> Sequence[str]:
        return ["--", self.as_text(prompt)]

    def is_at_prompt(self, view: PaneView) -> bool:
        if _SIDE_CHAT.search("\n".join(view.lines[view.row :])):
            return False
        # A menu marks its choice in the same way, but hides the cursor.
        return view.shows_cursor and view.before_cursor == "› "

    def _reopen(
        self, words: list[str], session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch:
        follow_home(self._home)
        if directory:  # without -C, Codex asks whether to go back to the recorded directory
            words = [*words, "-C", directory]
        directory = directory or session.cwd or current_directory()
        options = worktree_options(self._home, directory)
        return _launch(self._home, directory, [*words, *options, *arguments])


class CodexHeadless(Headless):
    def __init__(self, home: Home) -> None:
        self._home = home

    def start(self, directory: str, read_only: bool) -> Launch:
        check_worktree(self._home, directory)
        if read_only:
            options = read_only_headless(self._home, directory)
        else:
            options = worktree_options(self._home, directory)
        return _launch(self._home, directory, [*_EXEC, *options, "-"])

    @contextmanager
    def on_fork(self, transcript: Transcript, directory: str) -> Iterator[Launch]:
        session = transcript.session
        follow_home(self._home)
        going_on = continuation(self._home, session)
        read_only = read_only_headless(self._home, directory, going_on.found_profile)
        options = [*going_on.model_options, *read_only]
        words = [*_EXEC, "--ephemeral", *options, "fork", session.id, "-"]
        yield _launch(self._home, directory, words)

    def read(self, output: str) -> Outcome:
        outcome = Outcome()
        for event in events(output):
            kind = event.get("type")
            item = mapping(event.get("item"))
            if kind == "thread.started":
                outcome = replace(outcome, session=text(event.get("thread_id")))
            elif kind == "item.completed" and item.get("type") == "agent_message":
                outcome = replace(outcome, answer=text(item.get("text")))
            elif kind == "turn.failed":  # an `error` event may be only a retry
                outcome = replace(outcome, error=_reason(mapping(event.get("error"))))
        return outcome

    def why_cannot_write(self, directory: str) -> str | None:
        if not never_edits(self._home, directory):
            return None
        return f"Codex's settings keep `codex exec` to reading. {self._remedy()}"

    def denied_edit(self, output: str, errors: str) -> str | None:
        match = _DENIED.search(without_codes(errors))
        if not match:
            return None
        return f"Codex was denied permission to edit ({one_line(match[1], 200)}). {self._remedy()}"

    def _remedy(self) -> str:
        return (
            'Trust the project in Codex, or see sandbox_mode ("workspace-write" lets it edit the '
            f"project) and default_permissions in {self._home / 'config.toml'}."
        )


def _launch(home: Home, directory: str, arguments: Sequence[str]) -> Launch:
    is_usual = same_file(home.path, full_path("~/.codex"))
    return Launch(home, directory, arguments, {"CODEX_HOME": None if is_usual else home.path})


def _reason(error: Config) -> str:
    """Return why a turn failed. The message may be the body of the provider's response."""
    message = text(error.get("message"))
    inner = text(mapping(mapping(parse_json(message)).get("error")).get("message"))
    return one_line(inner or message or "its turn failed.", 400)
