"""OpenCode's configuration: its levels, and what they say of compaction, plugins and models."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from glob import glob
from pathlib import Path

from msgspec import Struct

from codex_browser.sources.opencode.layout import (
    Windows,
    config_folder,
    context_windows,
    parse_object,
    xdg_folder,
)
from codex_browser.sources.protocol import Setting
from codex_browser.sources.records import Json, mapping

_NAMES = ("opencode.json", "opencode.jsonc")
_MANAGED = Path("/etc/opencode")
_SWITCHES = {"OPENCODE_DISABLE_AUTOCOMPACT": "auto", "OPENCODE_DISABLE_PRUNE": "prune"}
_STRING = rb'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + rb"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + rb"|,(?=\s*[}\]])")


class Level(Struct, frozen=True):
    origin: str
    values: Json
    folder: Path | None = None  # for a level that is a folder of plugins and agents


def deciding_settings(directory: str, problems: list[str]) -> list[Setting]:
    """As they apply in a directory. For compaction the last level wins, while plugins add up."""
    compaction: dict[str, Setting] = {}
    plugins: list[Setting] = []
    for level in levels(directory, problems):
        for key, value in mapping(level.values.get("compaction")).items():
            lost = compaction.get(key)
            overrides = [*lost.overrides, f"{lost.value} from {lost.origin}"] if lost else []
            name = f"compaction.{key}"
            compaction[key] = Setting(name, json.dumps(value), level.origin, overrides)
        named = level.values.get("plugin")
        for entry in named if isinstance(named, list) else ():
            name = entry[0] if isinstance(entry, list) and entry else entry  # options may follow
            plugins.append(Setting("plugin", str(name), level.origin))
    if plugins and _is_set("OPENCODE_PURE"):
        problems.append("OPENCODE_PURE is set, so OpenCode loads no plugin.")
    return [*(compaction.values() or [Setting("compaction", "as usual", "no level")]), *plugins]


def configured_windows(directory: str) -> Windows:
    """Return the context windows that the configuration gives models in a directory."""
    windows: Windows = {}
    for level in levels(directory, problems=[]):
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


def levels(directory: str, problems: list[str]) -> Iterator[Level]:
    """The one that wins comes last."""
    usual, project = Path(config_folder()), _project_folders(Path(directory))
    named_file, named_folder = os.getenv("OPENCODE_CONFIG"), os.getenv("OPENCODE_CONFIG_DIR")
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


def _project_folders(directory: Path) -> list[Path]:
    """From the top of the repository down."""
    if _is_set("OPENCODE_DISABLE_PROJECT_CONFIG") or not directory.is_absolute():
        return []
    folders = []
    for folder in (directory, *directory.parents):
        folders.append(folder)
        if os.path.exists(folder / ".git"):
            break
    return folders[::-1]


def _plugin_files(folder: Path) -> list[str]:
    """Unlike `Path.glob`, this raises nothing for a folder that the system cannot look up."""
    folders = filter(os.path.isdir, [folder / "plugin", folder / "plugins"])
    return [name for each in folders for name in sorted(glob("*.[jt]s", root_dir=each))]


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


def global_files() -> list[str]:
    """Those to which `opencode mcp add` may write. The one that wins comes first."""
    return [os.path.join(config_folder(), name) for name in reversed(_NAMES)]


def parse_settings(content: bytes) -> Json:
    """JSON that may have comments and trailing commas. Empty if it is anything else."""
    return parse_object(_plain_json(content))


def _plain_json(content: bytes) -> bytes:
    return _TRAILING_COMMA.sub(rb"\1", _COMMENT.sub(rb"\1", content))
