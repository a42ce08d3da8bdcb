"""The options that a start adds to Codex's permissions. All of them only narrow.

A *profile* here is a named set of permissions, chosen by `default_permissions`.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.base.repos import git_folder
from codex_browser.model import Home
from codex_browser.sources.agent_command import guard_hook_error
from codex_browser.sources.codex.config import (
    Config,
    config_option,
    default_config,
    read_profile,
    table,
)
from codex_browser.sources.codex.server import FEATURES, app_server, codex_version, too_old
from codex_browser.sources.json_values import layered, mapping, sequence, text
from codex_browser.sources.own_worktrees import Worktree, globs_below, worktree_at

_OUR_PROFILE = "codex-browser-read-only"
_READ_ONLY_PROFILES = "keep restrictions while read-only"
_SYSTEM_FOLDER = "/etc/codex"
_PROJECT_ROOTS = (":workspace_roots", ":project_roots")
_DECIDING = ("sandbox_mode", "default_permissions", "approval_policy", "permissions")
_OFF = {"enabled": False}


class _Settings(Struct, frozen=True):
    config: Config
    hooks: list[Config]


def _ask_codex(home: Home, directory: str) -> _Settings:
    """Return what applies in a directory, with the project's and the administrator's settings."""
    with app_server(home, hooks=True) as server:  # it loads no session, so none of them runs
        config = table(server.call("config/read", cwd=directory), "config")
        hooks = []
        if table(config, "features").get("hooks") is not False and _may_have_hooks(home, directory):
            listed = sequence(server.call("hooks/list", cwds=[directory]).get("data"))
            hooks = [hook for entry in listed for hook in entry["hooks"]]
    return _Settings(config, hooks)


def _settings(home: Home, directory: str) -> _Settings:
    """Return the same, but without starting Codex where config.toml is all that there is."""
    has_more = len(_config_folders(home, directory)) > 1 or _may_have_hooks(home, directory)
    if has_more and system.which(home.program):
        return _ask_codex(home, directory)
    return _Settings(default_config(home), [])


def _config_folders(home: Home, directory: str) -> list[Path]:
    """Return the folders from which Codex may take settings, rules and hooks."""
    folders = [Path(home.path)]
    candidates = [parent / ".codex" for parent in (Path(directory), *Path(directory).parents)]
    for folder in (*candidates, Path(_SYSTEM_FOLDER)):
        if os.path.isdir(folder) and not same_file(folder, home.path):
            folders.append(folder)
    return folders


def _may_have_hooks(home: Home, directory: str) -> bool:
    has_own = os.path.exists(home / "hooks.json") or "hooks" in default_config(home)
    return has_own or len(_config_folders(home, directory)) > 1


# Reading only


def read_only_headless(home: Home, directory: str, profile_file: str | None = None) -> list[str]:
    """Return the options of a read-only `codex exec`. `profile_file` is what its -p names."""
    settings = _ask_codex(home, directory)
    config = settings.config
    if profile_file:
        config = layered(config, read_profile(home, profile_file))
    if _chosen_profile(config) or any(map(_restricts, _rule_files(home, directory))):
        options = _read_only_profile(home, directory, config)
    else:
        options = ["--sandbox=read-only", "--ignore-rules"]
    # The sandbox holds only commands. An approval, an app and a plugin all pass it by.
    options.append(config_option("approval_policy", "never"))
    options.append(config_option("features.apps", False))
    options.append(config_option("features.plugins", False))
    return [*options, *_without_mcp_servers(config), *_without_hooks(home, settings.hooks)]


def read_only_at_terminal(home: Home, directory: str) -> list[str]:
    """Return the options of a read-only session that can still ask the user for more."""
    settings = _settings(home, directory)
    if _chosen_profile(settings.config) or _rule_files(home, directory):
        options = _read_only_profile(home, directory, settings.config)
    else:
        options = ["--sandbox", "read-only"]
    return [*options, *_without_mcp_servers(settings.config), *_without_hooks(home, settings.hooks)]


def _rule_files(home: Home, directory: str) -> list[Path]:
    folders = _config_folders(home, directory)
    return [path for folder in folders for path in folder.glob("rules/*.rules")]


def _restricts(rule_file: Path) -> bool:
    try:
        return bool(re.search(rb"forbidden|prompt", rule_file.read_bytes()))
    except OSError as error:
        raise BrowserError(f"Cannot read {rule_file}: {error.strerror}.") from error


def _read_only_profile(home: Home, directory: str, config: Config) -> list[str]:
    """Return the options for the user's profile, less its writing and its network.

    `--sandbox` would replace that profile, with the reads that it denies.
    """
    if system.which(home.program) and (codex_version(home) or ()) < FEATURES[_READ_ONLY_PROFILES]:
        raise too_old(_READ_ONLY_PROFILES)
    theirs = _flattened(config, _chosen_profile(config) or ":read-only")
    filesystem = table(theirs, "filesystem")
    if worktree := worktree_at(directory):
        filesystem = layered(dict(_twins(worktree, filesystem)), filesystem)
    # An `allow` rule takes a command out of the sandbox, unless the profile denies some read.
    filesystem = _without_writing(filesystem) | {home / "auth.json": "deny"}
    ours = {
        "extends": ":read-only" if theirs.get("extends") else None,
        "workspace_roots": theirs.get("workspace_roots"),
        "filesystem": filesystem,
    }
    name = _OUR_PROFILE
    while name in table(config, "permissions"):  # one of the same name would be merged in
        name += "-"
    return [config_option("default_permissions", name), config_option("permissions", {name: ours})]


def _chosen_profile(config: Config) -> str | None:
    """Return the name of the user's own profile, unless a built-in one or none is in force."""
    name = text(config.get("default_permissions"))
    return name if name and not name.startswith(":") else None


def _flattened(config: Config, name: str | None) -> Config:
    """Return a profile with all that it inherits, so that it extends a built-in one or none."""
    profiles = dict(table(config, "permissions"))
    flat: Config = {}
    while name and not name.startswith(":"):
        if name not in profiles:
            raise BrowserError(f"Codex's default_permissions needs the profile “{name}”.")
        profile = _without_nulls(mapping(profiles.pop(name)))
        flat = layered(profile, flat)
        name = profile.get("extends")
    return flat | {"extends": name}


def _without_nulls(config: Config) -> Config:
    """Drop the nulls that Codex reports for unset keys, which would hide inherited values."""
    kept = {}
    for name, value in config.items():
        if value is not None:
            kept[name] = _without_nulls(value) if isinstance(value, dict) else value
    return kept


def _without_writing(filesystem: Config) -> Config:
    narrowed = dict(filesystem)
    for path, access in filesystem.items():
        if isinstance(access, dict):
            narrowed[path] = _without_writing(access)
        elif access == "write":
            narrowed[path] = "read"
    return narrowed


def _without_mcp_servers(config: Config) -> list[str]:
    """Return options that turn each MCP server off. They would run outside the sandbox."""
    servers = dict.fromkeys(table(config, "mcp_servers"), _OFF)
    return [config_option("mcp_servers", servers)] if servers else []


def _without_hooks(home: Home, hooks: list[Config]) -> list[str]:
    """Return the option that switches hooks off, but for the user's own guards of tools."""
    off = {}
    for hook in hooks:
        is_guard = hook.get("eventName") == "preToolUse"
        is_active = hook.get("enabled") and hook.get("trustStatus") == "trusted"
        if is_guard and is_active and hook.get("source") == "project":
            raise guard_hook_error(home.agent.title, "a PreToolUse hook", hook["sourcePath"])
        if not is_guard or hook.get("source") == "project":
            off[hook["key"]] = _OFF
    return [config_option("hooks.state", off)] if off else []


# Worktrees


def worktree_options(home: Home, directory: str) -> list[str]:
    """Return the option that makes each profile cover both a worktree and its checkout."""
    worktree = worktree_at(directory)
    if not worktree:
        return []
    added = {}
    for name, profile in table(_settings(home, directory).config, "permissions").items():
        filesystem = table(mapping(profile), "filesystem")
        twins = dict(_twins(worktree, filesystem))
        if missing := {path: twins[path] for path in twins if path not in filesystem}:
            added[name] = {"filesystem": missing}
    return [config_option("permissions", added)] if added else []


def _twins(worktree: Worktree, filesystem: Config) -> Iterator[tuple[str, str]]:
    """Yield each limit that covers one of a worktree and its checkout, for the other."""
    for base, entry in filesystem.items():
        for below, access in entry.items() if isinstance(entry, dict) else [(".", entry)]:
            if access not in ("deny", "none", "read"):
                continue
            if base in _PROJECT_ROOTS:
                if access != "read":
                    yield str(worktree.checkout / below), access
                continue
            for rest in filter(None, globs_below(str(Path(base, below)), worktree.checkout)):
                yield str(worktree.root / rest), access


def check_worktree(home: Home, directory: str) -> None:
    """Raise if Codex gives a worktree other permissions than its checkout, as trust can do."""
    worktree = worktree_at(directory)
    if not worktree:
        return
    here = _settings(home, directory).config
    there = _settings(home, str(worktree.checkout)).config
    for name in _DECIDING:
        if (here.get(name) or None) != (there.get(name) or None):
            raise BrowserError(
                f"Codex's {name} in {worktree.checkout} does not apply in the worktree. Give the "
                f"repository's main checkout the same trust_level in {home / 'config.toml'}."
            )


# Jobs


def never_edits(home: Home, directory: str) -> bool:
    """Return whether `codex exec` is certain to be kept to reading in a directory."""
    config = _ask_codex(home, directory).config
    mode = config.get("default_permissions") or config.get("sandbox_mode")
    if _chosen_profile(config):
        profile = _flattened(config, mode)
        filesystem = table(profile, "filesystem")
        return profile["extends"] == ":read-only" and filesystem == _without_writing(filesystem)
    if mode:
        return mode in ("read-only", ":read-only")
    # With no mode, it writes in a project for which the user has answered its question of trust.
    folders = [Path(directory)]
    if repository := git_folder(directory):
        checkout, git_dir = repository
        folders += [checkout, git_dir.parent]
    projects = table(config, "projects")
    return not any(same_file(project, folder) for project in projects for folder in folders)
