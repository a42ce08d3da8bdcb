"""Our entries in Claude Code's files: the hooks in settings.json, and the MCP server."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from codex_browser.model import Home
from codex_browser.sources.claude import SETTINGS_FILE
from codex_browser.sources.claude.program import version_of
from codex_browser.sources.file_edits import Edit
from codex_browser.sources.hooks import (
    PROMPT,
    REMINDER_TRIGGERS,
    HookFile,
    Hooks,
    HookStatus,
    Trigger,
)
from codex_browser.sources.json_file import JsonFile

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
        return {name: HookStatus(installed, enabled, True, summary) for name, installed in commands.items()}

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
