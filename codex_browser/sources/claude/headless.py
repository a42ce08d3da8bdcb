"""`claude -p`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.display import one_line
from codex_browser.model import Home, Transcript
from codex_browser.sources.claude import SETTINGS_FILE
from codex_browser.sources.claude.launch import READ_ONLY, resumable_id
from codex_browser.sources.claude.program import start_session
from codex_browser.sources.claude.retention import NO_SWEEP
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.launch import Launch
from codex_browser.sources.records import Json, mapping, text

# Unlike `json`, this format names the session before the work starts.
_PRINT = ("-p", "--output-format=stream-json", "--verbose")
_WRITING_MODES = ("acceptEdits", "auto", "bypassPermissions")
_WRITING_TOOLS = ("Edit", "Write")


class ClaudeHeadless(Headless):
    def __init__(self, home: Home) -> None:
        self._home = home

    def start(self, directory: str, read_only: bool) -> Launch:
        words = [*_PRINT, *(READ_ONLY if read_only else ())]
        return start_session(self._home, directory, words, NO_SWEEP)

    @contextmanager
    def on_fork(self, transcript: Transcript, directory: str) -> Iterator[Launch]:
        fork = ["--resume", resumable_id(transcript.session), "--fork-session"]
        words = [*_PRINT, *READ_ONLY, "--no-session-persistence", *fork]
        yield start_session(self._home, directory, words, NO_SWEEP)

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
        layers = self._permissions(directory)
        mode = next((each["defaultMode"] for each in layers if "defaultMode" in each), None)

        def rules(*kinds: str) -> list[str]:
            return [str(rule) for each in layers for kind in kinds for rule in each.get(kind) or ()]

        allowed = {rule.partition("(")[0] for rule in rules("allow")}
        tools = set(_WRITING_TOOLS) - set(rules("deny", "ask"))
        if mode != "plan" and tools and (mode in _WRITING_MODES or tools & allowed):
            return None
        return (
            "Claude Code's settings do not let it edit files without asking. Allow Edit and Write, "
            f'or set permissions.defaultMode to "acceptEdits", in {self._home / SETTINGS_FILE}.'
        )

    def _permissions(self, directory: str) -> list[Json]:
        """Those that win come first."""
        project = os.path.join(directory, ".claude")
        paths = [os.path.join(project, name) for name in ("settings.local.json", SETTINGS_FILE)]
        files = (JsonFile(p, self._home.agent.title) for p in [*paths, self._home / SETTINGS_FILE])
        return [mapping(file.value.get("permissions")) for file in files]
