"""Whether Codex would run our hooks."""

import shutil
from pathlib import Path

from codex_browser.model import Home
from codex_browser.sources.codex.hooks import ERROR_FILE, HOOKS, Json, hook_name, installed
from codex_browser.sources.codex.server import app_server


def hook_status(home: Home) -> dict[str, Json]:
    """For each of our hooks: its command if it is installed, and what Codex makes of it."""
    commands = installed(home)
    listed = _listed(home) if commands and shutil.which(home.program) else None
    status = {}
    for name in HOOKS:
        enabled = trusted = None
        if name in commands and listed is not None:
            # With its hooks feature off, Codex lists none.
            own = [hook for hook in listed if hook_name(hook.get("command") or "") == name]
            enabled = bool(own) and all(hook.get("enabled", True) for hook in own)
            if enabled:
                trusted = all(hook["trustStatus"] in ("trusted", "managed") for hook in own)
        status[name] = {
            "installed": name in commands,
            "command": commands.get(name),
            "enabled": enabled,
            "trusted": trusted,
        }
    return status


def _listed(home: Home) -> list[Json]:
    with app_server(home, hooks=True) as server:
        return list(server.call("hooks/list", cwds=[home.path])["data"][0]["hooks"])


def hook_lines(status: dict[str, Json]) -> list[str]:
    return [f"{name}: {_state(hook)}" for name, hook in status.items()]


def _state(hook: Json) -> str:
    if not hook["installed"]:
        return "not installed"
    if hook["enabled"] is None:
        return "installed, trust unknown"
    if not hook["enabled"]:
        return "installed, but disabled: see /hooks in Codex, and features.hooks in config.toml"
    if not hook["trusted"]:
        return "installed, not trusted yet: Codex asks at its next start"
    return "installed, trusted"


def last_hook_error(home: Home) -> str | None:
    path = Path(home.data, ERROR_FILE)
    return path.read_text("utf-8") if path.exists() else None
