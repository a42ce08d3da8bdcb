"""Opening Claude Code. It restores a session's model itself, and no option here widens anything."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from codex_browser.display import one_line
from codex_browser.errors import BrowserError
from codex_browser.ids import require_id
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.claude.program import run_errand, start_session
from codex_browser.sources.claude.transcript.notes import extent_of
from codex_browser.sources.launch import Launch
from codex_browser.sources.launching import Launcher
from codex_browser.storage import current_directory

# A permission mode would not do, since the person's allow rules outrank some and they can leave
# any. Before 2.1 `--tools` holds only without a terminal, so the tools that write are denied too.
READ_ONLY = (
    "--tools=Read,Grep,Glob",
    "--disallowedTools=Bash,Edit,Write,NotebookEdit,Task",
    "--strict-mcp-config",
)


class ClaudeLauncher(Launcher):
    def __init__(self, home: Home) -> None:
        self._home = home

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        words = ["--resume", resumable_id(session), *arguments]
        return start_session(self._home, directory or session.cwd or current_directory(), words)

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch:
        return self.resume(session, directory, ["--fork-session", *arguments])

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        session, fork = transcript.session, str(uuid.uuid4())
        words = ["--resume", resumable_id(session), "--fork-session", "--session-id", fork]
        if last:
            words += ["--resume-session-at", _last_message(last)]
        # A fork is saved only once something is said in it, and this reaches no model.
        suffix = f"from turn {last.number}" if last else "fork"
        words += ["--", f"/rename {one_line(session.title, 80)} ({suffix})"]
        said = run_errand(self._home, directory or session.cwd or current_directory(), words)
        if not any(Path(self._home.path).glob(f"projects/*/{fork}.jsonl")):
            raise BrowserError(f"Claude Code saved no fork: {one_line(said, 300)}")
        return fork

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        arguments = list(READ_ONLY) if read_only else []
        if prompt:
            arguments += ["--", prompt]
        return start_session(self._home, directory, arguments)


def resumable_id(session: Session) -> str:
    if session.subagent:
        raise BrowserError("Claude Code does not open a subagent. Open its parent, or hand it off.")
    return session.id


def _last_message(turn: Turn) -> str:
    for extent in map(extent_of, reversed(turn.passages)):
        if extent.last_message:
            return require_id(extent.last_message)
    raise BrowserError(f"Turn {turn.number} has no message at which a fork could end.")
