"""`claude -p`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.base.display import one_line
from codex_browser.model import Home, Transcript
from codex_browser.sources.claude import SETTINGS_FILE
from codex_browser.sources.claude.launch import resumable_id
from codex_browser.sources.claude.permissions import EDITING_TOOLS, never_edits
from codex_browser.sources.claude.program import NO_ATTACHMENTS, start_session
from codex_browser.sources.claude.retention import NO_SWEEP
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.launch import Launch
from codex_browser.sources.records import Json, mapping, sequence, text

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
