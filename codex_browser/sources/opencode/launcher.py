"""Starting OpenCode: on its screen, or with `opencode run` and no terminal."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.abilities import Launcher, as_plain_text
from codex_browser.sources.agent_command import Launch, MissingDirectoryError
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.json_values import Json, mapping, text
from codex_browser.sources.opencode.permissions import never_edits, restrictions
from codex_browser.sources.opencode.program import Program
from codex_browser.sources.opencode.reader import message_ids
from codex_browser.sources.opencode.server import private_server
from codex_browser.sources.opencode.storage_layout import Header
from codex_browser.sources.opencode.stores import Stores, unit_of
from codex_browser.sources.opencode.tool_calls import error_text
from codex_browser.sources.own_worktrees import SettingsFiles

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
_GENERATED_FILES = (
    ".opencode/.gitignore",
    ".opencode/bun.lock",
    ".opencode/package-lock.json",
    ".opencode/package.json",
)
_SCHEMA_HEADER = b'{\n  "$schema": "https://opencode.ai/config.json",'
_EDITING_TOOLS = ("edit", "write", "apply_patch", "patch", "multiedit")
_DENIED = re.compile(
    "rejected permission|specified a rule which prevents"  # version 1
    "|Permission denied: (edit|external_directory)|cannot ask the user for permission|Blocked by "
)
_REMEDY = (
    'Set permission.edit to "allow" in opencode.json, and see default_agent and that agent\'s own '
    "rules. A file outside the project also needs permission.external_directory."
)


class OpenCodeLauncher(Launcher):
    """OpenCode itself takes up a session's last model, so none is named."""

    settings_files = SettingsFiles(_SETTINGS_FILES, _SCHEMA_HEADER, _GENERATED_FILES)

    def __init__(self, home: Home, stores: Stores) -> None:
        self._home = home
        self._stores = stores

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        own = self._header(session).directory
        if directory and not same_file(directory, own):
            raise BrowserError(
                f"OpenCode resumes a session only in its own directory, {own}. "
                f"Fork it to go on in {directory}."
            )
        program = self.program_for(session)
        added = restrictions(own, major=program.major)
        return program.screen(own, ["--session", session.id, *arguments], added.variables)

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch | None:
        header = self._header(session)
        # `--fork` would bring undone turns back, and stay in the session's directory.
        if header.revert or (directory and not same_file(directory, header.directory)):
            return None
        if self.program_for(session).major == 2:  # its screen has no such option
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
        before = self._first_left_out(session, last)
        directory = directory or session.cwd or ""
        if not os.path.isdir(directory):
            raise MissingDirectoryError(f"The directory {directory} is gone.")
        with private_server(self.program_for(session)) as server:
            return server.fork(session.id, before, directory)

    def _first_left_out(self, session: Session, last: Turn | None) -> str | None:
        """Return the message before which a fork ends. Given an unknown one, it would copy all."""
        with self._stores.open(unit_of(session)) as stored:
            if stored.format == "second engine":
                raise BrowserError(
                    "OpenCode cannot fork a session that was made through its new API."
                )
            if last is None:
                return stored.header.revert.get("messageID")
            messages = list(stored.stamps())
        final = message_ids(last.passages[-1])[-1]
        if final not in messages:
            raise BrowserError(f"Turn {last.number} is no longer in this session.")
        later = messages[messages.index(final) + 1 :]
        return later[0] if later else None

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        program = Program(self._home, self._stores)
        added = restrictions(directory, read_only, major=program.major)
        arguments = list(added.options)
        if prompt:
            arguments.append(f"--prompt={self.as_text(prompt)}")
        return program.screen(directory, arguments, added.variables)

    def as_text(self, prompt: str) -> str:
        return as_plain_text(prompt, special="/!")

    def resume_prompt(self, session: Session, prompt: str) -> Sequence[str]:
        if self.program_for(session).major == 1:  # it ignores --prompt beside --session
            return ()
        return [f"--prompt={self.as_text(prompt)}"]

    def program_for(self, session: Session) -> Program:
        """Return the program. Raise if its version does not have the session."""
        program = Program(self._home, self._stores, session.files[0])
        program.require_session(session.id)
        return program

    def _header(self, session: Session) -> Header:
        with self._stores.open(unit_of(session)) as stored:
            return stored.header


class OpenCodeHeadless(Headless):
    def __init__(self, home: Home, stores: Stores) -> None:
        self._home = home
        self._stores = stores

    def start(self, directory: str, read_only: bool) -> Launch:
        return _run(Program(self._home, self._stores), directory, read_only)

    @contextmanager
    def on_fork(self, transcript: Transcript, directory: str) -> Iterator[Launch]:
        """OpenCode saves every session, so the fork is deleted afterwards."""
        launcher = OpenCodeLauncher(self._home, self._stores)
        program = launcher.program_for(transcript.session)
        fork = launcher.fork(transcript, None, directory, ())
        try:
            command = _run(program, directory, read_only=True, fork=fork)
            yield command.with_variables({"OPENCODE_DISABLE_SHARE": "true"})
        finally:
            with private_server(program) as server:
                server.delete(fork, directory)

    def read(self, output: str) -> Outcome:
        outcome = Outcome()
        for event in events(output):
            outcome = replace(outcome, session=outcome.session or event.get("sessionID"))
            if event.get("type") == "text":
                answer = text(mapping(event.get("part")).get("text"))
                outcome = replace(outcome, answer=answer, error=None)
            elif event.get("type") == "error":
                outcome = replace(outcome, error=_reason(mapping(event.get("error"))))
        return outcome

    def why_cannot_write(self, directory: str) -> str | None:
        if not never_edits(directory, Program(self._home, self._stores).major):
            return None
        return f"OpenCode's settings do not let it edit files without asking. {_REMEDY}"

    def denied_edit(self, output: str, errors: str) -> str | None:
        for event in events(output):
            part = mapping(event.get("part"))
            state = mapping(part.get("state"))
            given = mapping(state.get("input"))
            error = text(state.get("error"))
            if part.get("tool") == "invalid":  # a tool that is denied outright is not offered
                offered = text(given.get("error")).partition("Available tools:")[2]
                if given.get("tool") in _EDITING_TOOLS and _lacks_editing_tools(offered):
                    return f"OpenCode was denied the permission `edit`. {_REMEDY}"
            elif part.get("tool") in _EDITING_TOOLS and _DENIED.search(error):
                path = one_line(text(given.get("filePath") or given.get("path")), 200) or "a file"
                return f"OpenCode was denied the permission to edit {path}. {_REMEDY}"
        return None


def _run(program: Program, directory: str, read_only: bool, fork: str | None = None) -> Launch:
    added = restrictions(
        directory, read_only, headless=True, is_fork=fork is not None, major=program.major
    )
    words = ["run", "--format", "json", *added.options]
    if fork:
        words += ["--session", fork]
    if program.major == 2:  # the background service would ignore what we add
        words.append("--standalone")
    variables = added.variables | {"PWD": directory}  # it believes this over its real directory
    return program.launch(directory, words, variables)


def _lacks_editing_tools(offered: str) -> bool:
    """Return True if no editing tool is on offer. A model may just have asked for the wrong one."""
    names = re.findall(r"\w+", offered)
    return bool(names) and not set(names) & set(_EDITING_TOOLS)


def _reason(error: Json) -> str:
    reason = one_line(error_text(error) or text(error.get("type")) or "an error", 400)
    status = mapping(error.get("data")).get("statusCode") or error.get("status")
    return f"{reason} ({status})" if status else reason
