"""Starting OpenCode: on its screen, or with `opencode run` and no terminal."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import orjson
from msgspec.structs import replace

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.base.ids import valid_id
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.launch import Launch, MissingDirectoryError
from codex_browser.sources.launching import Launcher
from codex_browser.sources.opencode.layout import Header, parse_object
from codex_browser.sources.opencode.permissions import never_edits, restrictions
from codex_browser.sources.opencode.program import import_session, launch, private_server
from codex_browser.sources.opencode.reader import message_ids
from codex_browser.sources.opencode.stores import Stores, unit_of
from codex_browser.sources.records import Json, mapping, text
from codex_browser.sources.worktrees import SettingsFiles

_SETTINGS_FILES = (
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    ".opencode/agent",
    ".opencode/agents",
    ".opencode/mode",
    ".opencode/modes",
    ".opencode/plugin",
    ".opencode/plugins",
)
_SCHEMA_HEADER = b'{\n  "$schema": "https://opencode.ai/config.json",'
_EDITING_TOOLS = ("edit", "write", "apply_patch", "patch", "multiedit")
_DENIED = re.compile("rejected permission|specified a rule which prevents")
_REMEDY = (
    'Set permission.edit to "allow" in opencode.json, and see default_agent and that agent\'s own '
    "rules. A file outside the project also needs permission.external_directory."
)


class OpenCodeLauncher(Launcher):
    """OpenCode itself takes up a session's last model, so none is named."""

    settings_files = SettingsFiles(_SETTINGS_FILES, _SCHEMA_HEADER)

    def __init__(self, home: Home, stores: Stores) -> None:
        self._home, self._stores = home, stores

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        own = self._header(session).directory
        if directory and not same_file(directory, own):
            raise BrowserError(
                f"OpenCode resumes a session only in its own directory, {own}. "
                f"Fork it to go on in {directory}."
            )
        words = ["--session", session.id, *arguments]
        return launch(self._home, session.files[0], own, words, restrictions(own).variables)

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch | None:
        header = self._header(session)
        # `--fork` would bring undone turns back, and stay in the session's directory.
        if header.revert or (directory and not same_file(directory, header.directory)):
            return None
        return self.resume(session, None, ["--fork", *arguments])

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        session = transcript.session
        with self._stores.open(unit_of(session)) as stored:
            stored_format = stored.format
        if stored_format == "second engine":
            raise BrowserError("OpenCode cannot fork a session that was made through its new API.")
        directory = directory or session.cwd or ""
        if not os.path.isdir(directory):
            raise MissingDirectoryError(f"The directory {directory} is gone.")
        body = self._cut(transcript, last)
        with private_server(self._home, session.files[0]) as server:
            path = f"/session/{session.id}/fork"
            fork = parse_object(server.request("POST", path, directory, body))
        if not valid_id(fork.get("id")):
            raise BrowserError("OpenCode did not say which session it made.")
        # Newer versions leave a fork beside its source, wherever they were asked to make it.
        if not same_file(text(fork.get("directory")), directory):
            with tempfile.TemporaryDirectory(prefix="codex-browser-") as folder:
                with open(export := os.path.join(folder, "fork.json"), "wb") as file:
                    file.write(orjson.dumps({"info": fork, "messages": []}))
                import_session(self._home, session.files[0], export, directory)
        return text(fork["id"])

    def _cut(self, transcript: Transcript, last: Turn | None) -> Json:
        """The first message to leave out. Given one that it does not know, OpenCode copies all."""
        with self._stores.open(unit_of(transcript.session)) as stored:
            messages, undone_from = list(stored.stamps()), stored.header.revert.get("messageID")
        if last is None:
            return {"messageID": undone_from} if undone_from else {}
        final = message_ids(last.passages[-1])[-1]
        if final not in messages:
            raise BrowserError(f"Turn {last.number} is no longer in this session.")
        later = messages[messages.index(final) + 1 :]
        return {"messageID": later[0]} if later else {}

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        added = restrictions(directory, read_only)
        arguments = [*added.options, f"--prompt={prompt}"] if prompt else added.options
        return launch(self._home, None, directory, arguments, added.variables)

    def _header(self, session: Session) -> Header:
        with self._stores.open(unit_of(session)) as stored:
            return stored.header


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
