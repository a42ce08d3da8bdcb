"""Starting Claude Code, at a terminal or with `claude -p`. No option here widens anything."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory
from codex_browser.base.ids import require_id
from codex_browser.base.tmux import PaneView
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.abilities import Launcher, as_plain_text
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.claude import SETTINGS_FILE
from codex_browser.sources.claude.permissions import EDITING_TOOLS, mode_option, never_edits
from codex_browser.sources.claude.program import NO_ATTACHMENTS, run_without_model, start_session
from codex_browser.sources.claude.scanner import extent_of
from codex_browser.sources.claude.settings import NO_SWEEP
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.json_values import Json, mapping, sequence, text
from codex_browser.sources.own_worktrees import SettingsFiles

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
        arguments = self._prompt_arguments(prompt) if prompt else []
        return start_session(self._home, directory, arguments, read_only=read_only)

    def as_text(self, prompt: str) -> str:
        return _MENTION.sub(r"\\@", as_plain_text(prompt, special="/!&"))

    def resume_prompt(self, session: Session, prompt: str) -> Sequence[str]:
        return self._prompt_arguments(prompt)

    def is_at_prompt(self, view: PaneView) -> bool:
        # The prompt is under a rule. A menu indents its mark, and puts a plain space after it.
        return view.before_cursor == "❯\xa0" and view.lines[view.row - 1].startswith("──")

    def _prompt_arguments(self, prompt: str) -> list[str]:
        # Even after `--`, a single word such as `update` would be run as a subcommand.
        ending = " " if re.fullmatch(r"[\w-]+", prompt) else ""
        return ["--", self.as_text(prompt) + ending]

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


# Unlike `json`, this format names the session before the work starts.
_PRINT = ("-p", "--output-format=stream-json", "--verbose")
# A call that a rule or a missing tool stops has no `permission_denied` event.
_DENIED = re.compile("denied by your permission settings|No such tool available")


class ClaudeHeadless(Headless):
    def __init__(self, home: Home) -> None:
        self._home = home

    def start(self, directory: str, read_only: bool) -> Launch:
        return self._print(directory, [], read_only)

    @contextmanager
    def on_fork(self, transcript: Transcript, directory: str) -> Iterator[Launch]:
        fork = ["--resume", resumable_id(transcript.session), "--fork-session"]
        yield self._print(directory, ["--no-session-persistence", *fork], read_only=True)

    def read(self, output: str) -> Outcome:
        outcome = Outcome()
        for event in events(output):
            outcome = replace(outcome, session=text(event.get("session_id")) or outcome.session)
            if event.get("type") != "result":
                continue
            said = text(event.get("result"))
            if event.get("is_error") or event.get("subtype") != "success":
                reason = said or " ".join(map(str, event.get("errors") or [event.get("subtype")]))
                if event.get("api_error_status") == 429 and "429" not in reason:
                    reason += " (429)"
                outcome = replace(outcome, error=one_line(reason, 400))
            else:
                outcome = replace(outcome, answer=said, error=None)
        return outcome

    def why_cannot_write(self, directory: str) -> str | None:
        if not never_edits(self._home, directory):
            return None
        return f"Claude Code's settings do not let it edit {directory} unasked. {self._remedy()}"

    def denied_edit(self, output: str, errors: str) -> str | None:
        edits: dict[str, Json] = {}  # by the call's id
        for event in events(output):
            denials = sequence(event.get("permission_denials"))
            if event.get("subtype") == "permission_denied":
                denials = [event]
            for block in map(mapping, sequence(mapping(event.get("message")).get("content"))):
                if block.get("type") == "tool_use" and block.get("name") in EDITING_TOOLS:
                    edits[text(block.get("id"))] = block
                elif block.get("is_error") and _DENIED.search(str(block.get("content"))):
                    denials.append(block)
            for denial in map(mapping, denials):
                call = edits.get(text(denial.get("tool_use_id")), {})
                tool = call.get("name") or denial.get("tool_name")
                if tool in EDITING_TOOLS:
                    given = mapping(call.get("input") or denial.get("tool_input"))
                    path = one_line(text(given.get("file_path")), 200)
                    return f"Claude Code was denied the permission {tool}({path}). {self._remedy()}"
        return None

    def _remedy(self) -> str:
        return (
            'Allow Edit and Write, or set permissions.defaultMode to "acceptEdits", in '
            f"{self._home / SETTINGS_FILE}. A `deny` or `ask` rule outranks both."
        )

    def _print(self, directory: str, arguments: Sequence[str], read_only: bool) -> Launch:
        launch = start_session(self._home, directory, [*_PRINT, *arguments], NO_SWEEP, read_only)
        return launch.with_variables(NO_ATTACHMENTS)
