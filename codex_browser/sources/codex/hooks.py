"""Our entries in Codex's hooks.json. Whether they are trusted is for Codex to ask."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from codex_browser.base import system
from codex_browser.base.display import plural
from codex_browser.model import Home
from codex_browser.sources.codex.server import app_server
from codex_browser.sources.file_edits import Edit
from codex_browser.sources.hooks import (
    PROMPT,
    REMINDER_TRIGGERS,
    HookFile,
    Hooks,
    HookStatus,
    Trigger,
    hook_name,
)
from codex_browser.sources.records import Json

_INTERRUPT = Trigger("Interrupt", seconds=3)  # Codex allows that one no more
_REQUESTED = Trigger("PostModelRequest")  # the only one that a failed turn fires
_TRIGGERS = {
    "checkpoint": [PROMPT, Trigger("Stop"), _INTERRUPT, _REQUESTED],
    **REMINDER_TRIGGERS,
    "state": [PROMPT, Trigger("PermissionRequest")],
}
_CAVEATS = {"checkpoint": "In Codex it also starts Python after every request to the model."}


class CodexHooks(Hooks):
    caveats = _CAVEATS

    def __init__(self, home: Home) -> None:
        self._home = home

    def status(self) -> dict[str, HookStatus]:
        commands = self._file().commands()
        listed = self._listed() if commands and system.which(self._home.program) else None
        return {name: _status(name, command, listed) for name, command in commands.items()}

    def plan_install(self, commands: Mapping[str, str]) -> Edit:
        edit = self._file().adding(commands, _TRIGGERS)
        return replace(
            edit, remark="Codex runs them once you trust them: it asks at its next start."
        )

    def plan_uninstall(self, names: Collection[str]) -> Edit:
        file = self._file()
        edit = file.removing(names)
        if moved := file.moved():  # Codex keeps its trust by position
            others = plural(moved, "other hook")
            return replace(edit, remark=f"Codex will ask again about {others}, which moved up.")
        return edit

    def _file(self) -> HookFile:
        return HookFile(self._home / "hooks.json", self._home.agent.title)

    def _listed(self) -> list[Json]:
        with app_server(self._home, hooks=True) as server:
            return list(server.call("hooks/list", cwds=[self._home.path])["data"][0]["hooks"])


def _status(name: str, command: str, listed: list[Json] | None) -> HookStatus:
    if listed is None:
        return HookStatus(command, summary="installed, trust unknown")
    # With its hooks feature off, Codex lists none.
    own = [hook for hook in listed if hook_name(hook.get("command") or "") == name]
    if not own or not all(hook.get("enabled", True) for hook in own):
        summary = "installed, but disabled: see /hooks in Codex, and features.hooks in config.toml"
        return HookStatus(command, enabled=False, summary=summary)
    trusted = all(hook["trustStatus"] in ("trusted", "managed") for hook in own)
    trust = "trusted" if trusted else "not trusted yet: Codex asks at its next start"
    return HookStatus(command, enabled=True, trusted=trusted, summary=f"installed, {trust}")
