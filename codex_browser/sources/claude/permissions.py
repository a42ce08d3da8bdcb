"""What a start adds to Claude Code's settings and options. All of it only narrows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from codex_browser.base.files import same_file
from codex_browser.model import Home
from codex_browser.sources.agent_command import guard_hook_error
from codex_browser.sources.claude import SETTINGS_FILE
from codex_browser.sources.claude.settings import MANAGED_FILES, project_files, read_settings
from codex_browser.sources.hooks import READ_ONLY_VARIABLE
from codex_browser.sources.json_values import Json, mapping, objects, sequence, text
from codex_browser.sources.jsonl import open_jsonl, read_lines
from codex_browser.sources.own_worktrees import Worktree, globs_below, worktree_at

_READING_TOOLS = ("Read", "Grep", "Glob")
# A permission mode would not do, since the person's allow rules outrank some and they can leave
# any. Before 2.1 `--tools` holds only without a terminal, so the tools that write are denied too.
READ_ONLY = (
    f"--tools={','.join(_READING_TOOLS)}",
    "--disallowedTools=Bash,Edit,Write,NotebookEdit,Task",
    "--strict-mcp-config",
)
NO_HOOKS = {"disableAllHooks": True}
EDITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_WRITING_MODES = ("acceptEdits", "auto", "bypassPermissions")
_MODES = ("plan", "dontAsk", "default", *_WRITING_MODES)  # from the narrowest to the widest
_PLUGIN_HOOK_FILES = ("hooks/hooks.json", ".claude-plugin/plugin.json")
_RULE = re.compile(r"(\w+)(?:\((.*)\))?", re.DOTALL)


def _layers(home: Home, directory: str) -> dict[str, Json]:
    """Return the project's settings and then the user's, by file."""
    paths = [*project_files(directory), home / SETTINGS_FILE]
    return {path: read_settings(path) for path in paths}


def _rules(settings: Json, kind: str) -> Iterator[tuple[str, str | None]]:
    """Yield the tool and the pattern of each `allow`, `ask` or `deny` rule."""
    for rule in sequence(mapping(settings.get("permissions")).get(kind)):
        if match := _RULE.fullmatch(text(rule)):
            yield match[1], match[2]


def _default_modes(layers: dict[str, Json]) -> list[str]:
    permissions = [mapping(settings.get("permissions")) for settings in layers.values()]
    return [text(table["defaultMode"]) for table in permissions if "defaultMode" in table]


# Reading only


def hook_settings(home: Home, directory: str) -> Json:
    """Return the settings that keep a read-only run from starting hooks.

    There is only a switch for all of them, and a hook that guards reading is a restriction.
    """
    guarded = []
    of_project = []
    for layer, settings in _layers(home, directory).items():
        for path, declared in {layer: settings, **_plugin_files(home, settings)}.items():
            if _guards_reading(declared.get("hooks")):
                guarded.append(path)
            if declared.get("hooks") and not same_file(layer, home / SETTINGS_FILE):
                of_project.append(layer)
    if not guarded:
        return NO_HOOKS
    if of_project:
        raise guard_hook_error(home.agent.title, f"hooks.PreToolUse in {guarded[0]}", of_project[0])
    return {"env": {READ_ONLY_VARIABLE: "1"}}


def _plugin_files(home: Home, settings: Json) -> dict[str, Json]:
    """Return the files that may declare hooks, of the plugins that these settings enable."""
    enabled = [name for name, is_on in mapping(settings.get("enabledPlugins")).items() if is_on]
    if not enabled:
        return {}
    installed = mapping(read_settings(home / "plugins/installed_plugins.json").get("plugins"))
    files = {}
    for name in enabled:
        for installation in objects(installed.get(name)):
            for file in _PLUGIN_HOOK_FILES:
                path = str(Path(text(installation.get("installPath")), file))
                files[path] = read_settings(path)
    return files


def _guards_reading(hooks: object) -> bool:
    if isinstance(hooks, str | list):  # a plugin names other files, which may hold anything
        return True
    for group in sequence(mapping(hooks).get("PreToolUse")):
        matcher = text(mapping(group).get("matcher")) or "*"
        try:
            if any(re.search(matcher.replace(",", "|"), tool) for tool in _READING_TOOLS):
                return True
        except re.error:  # `*`, or an expression that only JavaScript knows
            return True
    return False


# Worktrees


def worktree_settings(home: Home, directory: str) -> Json:
    """Return the rules that cover only one of a worktree and its checkout, for the other."""
    worktree = worktree_at(directory)
    if not worktree:
        return {}
    layers = [*_layers(home, directory).values(), *map(read_settings, MANAGED_FILES)]
    permissions: dict[str, list[str]] = {}
    filesystem: dict[str, list[str]] = {}
    for settings in layers:
        for kind in ("deny", "ask"):
            for tool, pattern in _rules(settings, kind):
                if pattern and tool in (*_READING_TOOLS, *EDITING_TOOLS):
                    for path in _rule_twins(worktree, pattern):
                        permissions.setdefault(kind, []).append(f"{tool}(/{path})")
        sandbox = mapping(mapping(settings.get("sandbox")).get("filesystem"))
        for kind in ("denyRead", "denyWrite"):
            for pattern in sequence(sandbox.get(kind)):
                for path in _sandbox_twins(worktree, text(pattern)):
                    filesystem.setdefault(kind, []).append(path)
    added: Json = {}
    if permissions:
        added["permissions"] = permissions
    if filesystem:
        added["sandbox"] = {"filesystem": filesystem}
    return added


def _rule_twins(worktree: Worktree, pattern: str) -> list[str]:
    """Return the patterns that do in a worktree what a rule's pattern does in the checkout.

    In a rule, an absolute path starts with `//`, and a relative one may match at any depth.
    """
    if pattern.startswith(("//", "~/")):
        root = _escaped(worktree.root.as_posix())
        below = globs_below(pattern.removeprefix("/"), worktree.checkout)
        return [f"{root}/{rest or '**'}" for rest in below]
    if pattern.startswith("!"):  # an exception
        return []
    relative = pattern.removeprefix("./").removeprefix("/")
    return [f"{_escaped(worktree.checkout.as_posix())}/**/{relative}"]


def _sandbox_twins(worktree: Worktree, pattern: str) -> list[str]:
    if pattern.startswith(("/", "~")):
        below = globs_below(re.sub("^//", "/", pattern), worktree.checkout)
        return [str(worktree.root / rest) for rest in below if rest]
    return [str(worktree.checkout / pattern)]


def _escaped(path: str) -> str:
    return re.sub(r"[][*?]", r"\\\g<0>", path)


# Forks


def mode_option(home: Home, directory: str, transcript: str) -> list[str]:
    """Return the option that keeps a fork in its transcript's mode, if the default may be wider."""
    mode = _last_mode(transcript)
    if mode not in _MODES or mode in _WRITING_MODES:
        return []
    if mode != "plan":
        defaults = _default_modes(_layers(home, directory)) or ["default"]
        wider = _MODES[_MODES.index(mode) + 1 :]
        if not all(default in wider for default in defaults):
            return []
    return [f"--permission-mode={mode}"]


def _last_mode(transcript: str) -> str:
    mode = ""
    with suppress(FileNotFoundError), open_jsonl(transcript) as stream:
        for line in read_lines(stream):
            mode = text(mapping(line.record).get("permissionMode")) or mode
    return mode


# Jobs


def never_edits(home: Home, directory: str) -> bool:
    """Return whether no setting could let a run edit a file in this directory without asking."""
    layers = _layers(home, directory)
    if any(mode in _WRITING_MODES for mode in _default_modes(layers)):
        return False
    for settings in layers.values():
        if mapping(settings.get("hooks")).keys() & {"PreToolUse", "PermissionRequest"}:
            return False
        for tool, pattern in _rules(settings, "allow"):
            if tool not in EDITING_TOOLS:
                continue
            if not pattern or not pattern.startswith(("//", "~/")):
                return False
            if globs_below(pattern.removeprefix("/"), Path(directory).resolve()):
                return False
    return True
