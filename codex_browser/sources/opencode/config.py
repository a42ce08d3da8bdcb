"""OpenCode's configuration: its levels, and what they say of compaction, plugins and models."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from glob import glob
from pathlib import Path

from msgspec import Struct

from codex_browser.sources.json_values import Json, mapping, objects, sequence, text
from codex_browser.sources.opencode.storage_layout import (
    Windows,
    config_folder,
    context_windows,
    parse_object,
    xdg_folder,
)
from codex_browser.sources.protocol import Setting

_NAMES = ("opencode.json", "opencode.jsonc")
_MANAGED = Path("/etc/opencode")
_SWITCHES = {"OPENCODE_DISABLE_AUTOCOMPACT": "auto", "OPENCODE_DISABLE_PRUNE": "prune"}
# 2.1 ignores these actions in a policy. It has `integration.use`, with a prefix to the resource.
_INTEGRATIONS = {"mcp.use": "mcp:", "plugin.use": "plugin:"}
_STRING = rb'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + rb"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + rb"|,(?=\s*[}\]])")


class Level(Struct, frozen=True):
    origin: str
    values: Json
    folder: Path | None = None  # for a level that is a folder of plugins and agents

    @property
    def plugins(self) -> list[str]:
        names = []
        for entry in (*sequence(self.values.get("plugin")), *sequence(self.values.get("plugins"))):
            if isinstance(entry, list) and entry:  # its options follow
                names.append(str(entry[0]))
            else:
                names.append(str(mapping(entry).get("package", entry)))
        return names

    def policies(self, action: str) -> list[Json]:
        """Return version 2's rules for an action, such as `tool.use`. They bind every agent."""
        experimental = mapping(self.values.get("experimental"))
        rules = [*objects(experimental.get("policies")), *objects(self.values.get("policies"))]
        respelt = [_in_newer_spelling(rule, action) for rule in rules]
        return [rule for rule in respelt if rule.get("action") == action]


def policy(action: str, resource: str, effect: str) -> Json:
    """Return a rule of version 2, spelt so that every release of it obeys."""
    if prefix := _INTEGRATIONS.get(action):
        return {"action": "integration.use", "resource": prefix + resource, "effect": effect}
    return {"action": action, "resource": resource, "effect": effect}


def _in_newer_spelling(rule: Json, action: str) -> Json:
    """Return an `integration.use` rule as one for `action`, if it covers that."""
    prefix = _INTEGRATIONS.get(action)
    resource = text(rule.get("resource"))
    if prefix and rule.get("action") == "integration.use" and resource.startswith((prefix, "*")):
        return rule | {"action": action, "resource": resource.removeprefix(prefix)}
    return rule


def deciding_settings(directory: str, problems: list[str], major: int) -> list[Setting]:
    """Return a directory's settings for compaction, where the last wins, and its plugins."""
    compaction: dict[str, Setting] = {}
    plugins: list[Setting] = []
    for level in levels(directory, problems, major):
        for key, value in mapping(level.values.get("compaction")).items():
            lost = compaction.get(key)
            overrides = [*lost.overrides, f"{lost.value} from {lost.origin}"] if lost else []
            name = f"compaction.{key}"
            compaction[key] = Setting(name, json.dumps(value), level.origin, overrides)
        plugins += [Setting("plugin", name, level.origin) for name in level.plugins]
    if plugins and loads_no_plugins(major):
        problems.append("OPENCODE_PURE is set, so OpenCode loads no plugin.")
    return [*(compaction.values() or [Setting("compaction", "as usual", "no level")]), *plugins]


def loads_no_plugins(major: int) -> bool:
    return major == 1 and _is_set("OPENCODE_PURE")


def configured_windows(directory: str, major: int) -> Windows:
    """Return the context windows that the configuration gives models in a directory."""
    windows: Windows = {}
    for level in levels(directory, [], major):
        for name in ("provider", "providers"):  # the second is version 2's
            windows |= context_windows(mapping(level.values.get(name)))
    return windows


def downloaded_windows() -> Windows:
    """Return the context windows in the list of models that version 1 keeps in its cache."""
    path = os.path.join(xdg_folder("XDG_CACHE_HOME", "~/.cache"), "models.json")
    try:
        return _windows_in_file(path, os.stat(path).st_mtime)
    except OSError:
        return {}


@lru_cache(1)
def _windows_in_file(path: str, modified: float) -> Windows:
    return context_windows(parse_object(Path(path).read_bytes()))


def levels(directory: str, problems: list[str], major: int = 1) -> Iterator[Level]:
    """Yield the levels that apply in a directory. The one that wins comes last."""
    usual = Path(global_folder(major))
    project = _project_folders(Path(directory), major)
    named_file = os.getenv("OPENCODE_CONFIG")
    named_folder = os.getenv("OPENCODE_CONFIG_DIR") if major == 1 else None
    folders = [("project", folder / ".opencode") for folder in reversed(project)]
    if Path.home() not in project:
        folders.append(("global", Path.home() / ".opencode"))
    if named_folder:
        folders.append(("OPENCODE_CONFIG_DIR", Path(named_folder)))
    files = [("global", usual / name) for name in ("config.json", *_NAMES)]
    if named_file:
        files.append(("OPENCODE_CONFIG", Path(named_file)))
    files += [("project", folder / name) for folder in project for name in _NAMES]
    files += [(level, folder / name) for level, folder in folders for name in _NAMES]
    for level, path in files:
        yield from _file(level, path, problems)
    for level, folder in [("global", usual), *folders]:
        yield Level(f"{level} {folder}", {"plugin": _plugin_files(folder)}, folder)
    if content := os.getenv("OPENCODE_CONFIG_CONTENT"):
        yield from _parsed("OPENCODE_CONFIG_CONTENT", os.fsencode(content), problems)
    for name in _NAMES:
        yield from _file("managed", _MANAGED / name, problems)
    if rules := os.getenv("OPENCODE_PERMISSION"):
        yield Level("OPENCODE_PERMISSION", {"permission": parse_object(os.fsencode(rules))})
    for variable, key in _SWITCHES.items():
        if _is_set(variable):
            yield Level(variable, {"compaction": {key: False}})


def global_folder(major: int) -> str:
    """Return the folder of the user's own settings. In version 2 a variable replaces it."""
    named = os.getenv("OPENCODE_CONFIG_DIR") if major > 1 else None
    return named or config_folder()


def _project_folders(directory: Path, major: int) -> list[Path]:
    """Return the folders down to a directory: from its repository's top, or in version 2 all."""
    if _is_set("OPENCODE_DISABLE_PROJECT_CONFIG") or not directory.is_absolute():
        return []
    folders = []
    for folder in (directory, *directory.parents):
        folders.append(folder)
        if major == 1 and os.path.exists(folder / ".git"):
            break
    return folders[::-1]


def _plugin_files(folder: Path) -> list[str]:
    """Return the names of a folder's plugins. Unlike `Path.glob`, this never raises."""
    folders = filter(os.path.isdir, [folder / "plugin", folder / "plugins"])
    return [name for folder in folders for name in sorted(glob("*.[jt]s", root_dir=folder))]


def _file(level: str, path: Path, problems: list[str]) -> list[Level]:
    try:
        return _parsed(f"{level} {path}", path.read_bytes(), problems)
    except (FileNotFoundError, NotADirectoryError, ValueError):  # a path may hold a NUL
        return []
    except OSError as error:
        problems.append(f"Cannot read {path}: {error.strerror}.")
        return []


def _parsed(origin: str, source: bytes, problems: list[str]) -> list[Level]:
    try:
        return [Level(origin, mapping(json.loads(_plain_json(source).strip() or "{}")))]
    except ValueError as error:
        problems.append(f"The configuration in {origin} is not valid JSON: {error}")
        return []


def _is_set(variable: str) -> bool:
    return os.getenv(variable, "").lower() in ("1", "true")


def settings_files(folder: str) -> list[str]:
    """Return the paths that a folder's settings may have. The one that wins comes first."""
    return [os.path.join(folder, name) for name in reversed(_NAMES)]


def parse_settings(content: bytes) -> Json:
    """Parse JSON that may have comments and trailing commas. Anything else is empty."""
    return parse_object(_plain_json(content))


def _plain_json(content: bytes) -> bytes:
    return _TRAILING_COMMA.sub(rb"\1", _COMMENT.sub(rb"\1", content))
