"""Our entries in Claude Code's files: the hooks in settings.json, and the MCP server."""

import os
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from codex_browser.model import Home
from codex_browser.sources.abilities import SERVER_NAME, McpServers, Server
from codex_browser.sources.claude import HOME_VARIABLE, SETTINGS_FILE
from codex_browser.sources.claude.program import launch, version_of
from codex_browser.sources.config_edits import Edit
from codex_browser.sources.hooks import (
    PROMPT,
    REMINDER_TRIGGERS,
    HookFile,
    Hooks,
    HookStatus,
    Trigger,
)
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.json_values import mapping

_TRIGGERS = {
    "checkpoint": [PROMPT, Trigger("Stop")],  # it has no event for an interrupted turn
    **REMINDER_TRIGGERS,
    "state": [Trigger("SessionStart"), PROMPT, Trigger("SessionEnd")],
}
_FIRST_WITH_PERMISSION_REQUEST = (2, 0, 45)
_FIRST_WITH_STOP_FAILURE = (2, 1, 78)


class ClaudeHooks(Hooks):
    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home / SETTINGS_FILE
        self._agent = home.agent.title

    def status(self) -> dict[str, HookStatus]:
        """Return each installed hook's status. Claude Code runs them without asking for trust."""
        enabled = not JsonFile(self._path, self._agent).value.get("disableAllHooks")
        summary = "installed" if enabled else f"installed, but {SETTINGS_FILE} has disableAllHooks"
        commands = self._file().commands()
        return {
            name: HookStatus(installed, enabled, True, summary)
            for name, installed in commands.items()
        }

    def plan_install(self, commands: Mapping[str, str]) -> Edit:
        triggers = dict(_TRIGGERS)
        version = version_of(self._home) or ()
        if version >= _FIRST_WITH_STOP_FAILURE:  # a failed turn fires it in place of Stop
            triggers["checkpoint"] = [*triggers["checkpoint"], Trigger("StopFailure")]
        if "state" in commands:  # the notification comes seconds later, but every version has it
            is_recent = version >= _FIRST_WITH_PERMISSION_REQUEST
            asking = Trigger("PermissionRequest" if is_recent else "Notification")
            triggers["state"] = [*triggers["state"], asking]
        edit = self._file().adding(commands, triggers)
        return replace(edit, remark="Claude Code runs them from its next start.")

    def plan_uninstall(self, names: Collection[str]) -> Edit:
        return self._file().removing(names)

    def _file(self) -> HookFile:
        return HookFile(self._path, self._agent)


_SERVERS = "mcpServers"


class ClaudeMcpServers(McpServers):
    home_variables = (HOME_VARIABLE,)

    def __init__(self, home: Home) -> None:
        self._home = home

    def registered(self) -> Server | None:
        """Read the file, since `claude mcp get` would start the server."""
        return Server.from_entry(mapping(self._file().value.get(_SERVERS)).get(SERVER_NAME))

    def plan_add(self, server: Server) -> list[Edit]:
        file = self._file()
        for name, value in {"type": "stdio", **server.as_entry()}.items():
            file.set([_SERVERS, SERVER_NAME, name], value)
        return [file.edit()]

    def plan_remove(self) -> list[Edit]:
        file = self._file()
        file.remove([_SERVERS, SERVER_NAME])
        return [file.edit()]

    def _file(self) -> JsonFile:
        """Open the state file, which is in the home only if the variable names that."""
        variables = launch(self._home, self._home.path, []).variables
        folder = variables[HOME_VARIABLE] or os.path.expanduser("~")
        return JsonFile(os.path.join(folder, ".claude.json"), self._home.agent.title)
