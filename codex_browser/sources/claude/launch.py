"""Starting Claude Code, at a terminal or with `claude -p`. No option here widens anything."""

import re
import uuid
from collections.abc import Sequence
from pathlib import Path

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory
from codex_browser.base.ids import require_id
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.claude.permissions import mode_option
from codex_browser.sources.claude.program import run_without_model, start_session
from codex_browser.sources.claude.scanner import extent_of
from codex_browser.sources.launch import Launch
from codex_browser.sources.launching import Launcher
from codex_browser.sources.worktrees import SettingsFiles

# Claude Code sends the file that such an `@` names, even from a fence. A backslash stops that.
_MENTION = re.compile(r"(?:^|(?<=[\s\ufeff。、？！]))@(?=\S)")


class ClaudeLauncher(Launcher):
    settings_files = SettingsFiles(
        (".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".claude/agents")
    )

    def __init__(self, home: Home) -> None:
        self._home = home

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        directory = directory or session.cwd or current_directory()
        words = ["--resume", resumable_id(session)]
        # A fork does not take up its source's mode by itself.
        if session.forked_from and (transcript := self._transcript(session.id)):
            words += mode_option(self._home, directory, transcript)
        return start_session(self._home, directory, [*words, *arguments])

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch:
        directory = directory or session.cwd or current_directory()
        mode = mode_option(self._home, directory, session.files[0])
        words = ["--resume", resumable_id(session), "--fork-session", *mode, *arguments]
        return start_session(self._home, directory, words)

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        session = transcript.session
        fork = str(uuid.uuid4())
        directory = directory or session.cwd or current_directory()
        words = ["--resume", resumable_id(session), "--fork-session", "--session-id", fork]
        if last:
            words += ["--resume-session-at", _last_message(last)]
        # A fork is saved only once something is said in it, and this reaches no model.
        suffix = f"from turn {last.number}" if last else "fork"
        words += ["--", f"/rename {one_line(session.title, 80)} ({suffix})"]
        said = run_without_model(self._home, directory, words)
        if not self._transcript(fork):
            raise BrowserError(f"Claude Code saved no fork: {one_line(said, 300)}")
        return fork

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        arguments = ["--", _MENTION.sub(r"\\@", prompt)] if prompt else []
        return start_session(self._home, directory, arguments, read_only=read_only)

    def _transcript(self, session_id: str) -> str | None:
        paths = Path(self._home.path).glob(f"projects/*/{session_id}.jsonl")
        return next(map(str, paths), None)


def resumable_id(session: Session) -> str:
    if session.subagent:
        raise BrowserError("Claude Code does not open a subagent. Open its parent, or hand it off.")
    return session.id


def _last_message(turn: Turn) -> str:
    for extent in map(extent_of, reversed(turn.passages)):
        if extent.last_message:
            return require_id(extent.last_message)
    raise BrowserError(f"Turn {turn.number} has no message at which a fork could end.")
