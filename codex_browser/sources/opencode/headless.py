"""`opencode run`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.base.display import one_line
from codex_browser.model import Home, Transcript
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.launch import Launch
from codex_browser.sources.opencode.launcher import OpenCodeLauncher
from codex_browser.sources.opencode.permissions import never_edits, restrictions
from codex_browser.sources.opencode.program import launch
from codex_browser.sources.opencode.server import private_server
from codex_browser.sources.opencode.stores import Stores
from codex_browser.sources.records import Json, mapping, text

_EDITING_TOOLS = ("edit", "write", "apply_patch", "patch", "multiedit")
_DENIED = re.compile("rejected permission|specified a rule which prevents")
_REMEDY = (
    'Set permission.edit to "allow" in opencode.json, and see default_agent and that agent\'s own '
    "rules. A file outside the project also needs permission.external_directory."
)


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
        if not never_edits(directory):
            return None
        return f"OpenCode's settings do not let it edit files without asking. {_REMEDY}"

    def denied_edit(self, output: str, errors: str) -> str | None:
        for event in events(output):
            part = mapping(event.get("part"))
            state = mapping(part.get("state"))
            given = mapping(state.get("input"))
            if part.get("tool") == "invalid":  # a tool that is denied outright is not offered
                offered = text(given.get("error")).partition("Available tools:")[2]
                if given.get("tool") in _EDITING_TOOLS and _lacks_editing_tools(offered):
                    return f"OpenCode was denied the permission `edit`. {_REMEDY}"
            elif part.get("tool") in _EDITING_TOOLS and _DENIED.search(text(state.get("error"))):
                path = one_line(text(given.get("filePath")), 200) or "a file"
                return f"OpenCode was denied the permission to edit {path}. {_REMEDY}"
        return None

    def _run(
        self, store: str | None, directory: str, arguments: Sequence[str], read_only: bool
    ) -> Launch:
        added = restrictions(directory, read_only, headless=True, is_fork=store is not None)
        words = ["run", "--format", "json", *arguments, *added.options]
        variables = added.variables | {"PWD": directory}  # it believes this over its real directory
        return launch(self._home, store, directory, words, variables)


def _lacks_editing_tools(offered: str) -> bool:
    """A model may also just have asked for the wrong one."""
    names = re.findall(r"\w+", offered)
    return bool(names) and not set(names) & set(_EDITING_TOOLS)


def _reason(error: Json) -> str:
    data = mapping(error.get("data"))
    reason = one_line(text(data.get("message")) or text(error.get("name")) or "an error", 400)
    return f"{reason} ({data['statusCode']})" if data.get("statusCode") else reason
