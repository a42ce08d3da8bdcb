"""`opencode run`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.display import one_line
from codex_browser.model import Home, Transcript
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.launch import Launch
from codex_browser.sources.opencode.launcher import (
    READ_ONLY_AGENT,
    OpenCodeLauncher,
    read_only_variables,
)
from codex_browser.sources.opencode.program import launch
from codex_browser.sources.opencode.server import private_server
from codex_browser.sources.opencode.settings import Settings
from codex_browser.sources.opencode.stores import Stores
from codex_browser.sources.records import Json, mapping, text


class OpenCodeHeadless(Headless):
    def __init__(self, home: Home, stores: Stores) -> None:
        self._home, self._stores = home, stores

    def start(self, directory: str, read_only: bool) -> Launch:
        return self._run(None, directory, [], read_only)

    @contextmanager
    def on_fork(self, transcript: Transcript, directory: str) -> Iterator[Launch]:
        """OpenCode saves every session, so this one is deleted afterwards."""
        store = transcript.session.files[0]
        fork = OpenCodeLauncher(self._home, self._stores).fork(transcript, None, directory, ())
        try:
            command = self._run(store, directory, ["--session", fork], read_only=True)
            yield command.with_variables({"OPENCODE_DISABLE_SHARE": "true"})
        finally:
            with private_server(self._home, store) as server:
                server.request("DELETE", f"/session/{fork}", directory)

    def read(self, output: str) -> Outcome:
        outcome = Outcome()
        for event in events(output):
            outcome = replace(outcome, session=outcome.session or event.get("sessionID"))
            if event.get("type") == "text":
                said = text(mapping(event.get("part")).get("text"))
                outcome = replace(outcome, answer=said, error=None)
            elif event.get("type") == "error":
                outcome = replace(outcome, error=_reason(mapping(event.get("error"))))
        return outcome

    def why_cannot_write(self, directory: str) -> str | None:
        may_write = True
        for pattern, action in Settings(directory).rules("edit"):
            if pattern == "*" or action == "allow":
                may_write = action == "allow"
        if may_write:
            return None
        return (
            "OpenCode's settings do not let it edit files without asking. "
            'Set permission.edit to "allow" in opencode.json.'
        )

    def _run(
        self, store: str | None, directory: str, arguments: Sequence[str], read_only: bool
    ) -> Launch:
        words = ["run", "--format", "json", *arguments]
        variables = {"PWD": directory}  # it believes this over its real directory
        if read_only:
            words += ["--agent", READ_ONLY_AGENT]
            variables |= read_only_variables(directory)
        return launch(self._home, store, directory, words, variables)


def _reason(error: Json) -> str:
    data = mapping(error.get("data"))
    reason = one_line(text(data.get("message")) or text(error.get("name")) or "an error", 400)
    return f"{reason} ({data['statusCode']})" if data.get("statusCode") else reason
