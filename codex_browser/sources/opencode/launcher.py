"""Opening sessions in OpenCode."""

import os
import tempfile
from collections.abc import Sequence

import orjson

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.base.ids import valid_id
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.launch import Launch, MissingDirectoryError
from codex_browser.sources.launching import Launcher
from codex_browser.sources.opencode.passages import locator_of
from codex_browser.sources.opencode.permissions import restrictions
from codex_browser.sources.opencode.program import import_session, launch
from codex_browser.sources.opencode.server import private_server
from codex_browser.sources.opencode.stored import Header, parse_object
from codex_browser.sources.opencode.stores import Stores, unit_of
from codex_browser.sources.records import Json, text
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
        if any(locator_of(passage).second_engine for _, passage in transcript.passages):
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
        with self._stores.session(unit_of(transcript.session)) as stored:
            messages, undone_from = list(stored.stamps()), stored.header.revert.get("messageID")
        if last is None:
            return {"messageID": undone_from} if undone_from else {}
        final = locator_of(last.passages[-1]).messages[-1]
        if final not in messages:
            raise BrowserError(f"Turn {last.number} is no longer in this session.")
        later = messages[messages.index(final) + 1 :]
        return {"messageID": later[0]} if later else {}

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        added = restrictions(directory, read_only)
        arguments = [*added.options, f"--prompt={prompt}"] if prompt else added.options
        return launch(self._home, None, directory, arguments, added.variables)

    def _header(self, session: Session) -> Header:
        with self._stores.session(unit_of(session)) as stored:
            return stored.header
