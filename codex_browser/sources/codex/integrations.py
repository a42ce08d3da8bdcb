"""Our entries in Codex's files: the hooks in hooks.json, and the MCP server in config.toml.

Codex itself asks the user whether to trust a hook.

`codex mcp` would write every server anew, without its comments and unknown keys. So ours is added
as the file's last lines, and cut out line by line: tomlkit alone would take along the comments
that follow a table.
"""

import os
import tomllib
from collections.abc import Collection, Iterator, Mapping, MutableMapping
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base import system
from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.abilities import SERVER_NAME, McpServers, Server
from codex_browser.sources.codex.config import Config, read_config, table
from codex_browser.sources.codex.server import app_server
from codex_browser.sources.config_edits import (
    WHOLE_FILE,
    Edit,
    newline_of,
    noted_blanks,
    read_exactly,
)
from codex_browser.sources.hooks import (
    PROMPT,
    REMINDER_TRIGGERS,
    HookFile,
    Hooks,
    HookStatus,
    Trigger,
    hook_name,
)
from codex_browser.sources.json_values import Json

_INTERRUPT = Trigger("Interrupt", seconds=3)  # Codex allows that one no more
_REQUESTED = Trigger("PostModelRequest")  # the only one that a failed turn fires
_TRIGGERS = {
    "checkpoint": [PROMPT, Trigger("Stop"), _INTERRUPT, _REQUESTED],
    **REMINDER_TRIGGERS,
    "state": [PROMPT, Trigger("PermissionRequest")],
}
_CAVEATS = {"checkpoint": "In Codex it also starts Python after every request to the model."}
_SERVERS = "mcp_servers"
_MARK = "\ufeff"  # which some editors put first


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


class CodexMcpServers(McpServers):
    home_variables = ("CODEX_HOME", "CODEX_SQLITE_HOME")

    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home / "config.toml"

    def registered(self) -> Server | None:
        return Server.from_entry(table(read_config(self._home), _SERVERS).get(SERVER_NAME))

    def plan_add(self, server: Server) -> list[Edit]:
        before = read_exactly(self._path)
        mark, text = _split_mark(before or "")
        after = _with_entry(text, server.as_entry())
        self._require_only_ours_changed(text, after, server)
        blanks = noted_blanks(self._path)
        if before == "":
            blanks = {WHOLE_FILE: ""}
        return [Edit(self._path, before, mark + after, blanks=blanks)]

    def plan_remove(self) -> list[Edit]:
        before = read_exactly(self._path)
        mark, text = _split_mark(before or "")
        after = _without_entry(text)
        self._require_only_ours_changed(text, after, None)
        was_there = WHOLE_FILE in noted_blanks(self._path) or os.path.islink(self._path)
        if not (mark or after or was_there):
            return [Edit(self._path, before, None)]
        return [Edit(self._path, before, mark + after)]

    def _require_only_ours_changed(self, before: str, after: str, wanted: Server | None) -> None:
        with suppress(tomllib.TOMLDecodeError):
            others, ours = _parse_apart(after)
            if others == _parse_apart(before)[0] and Server.from_entry(ours) == wanted:
                return
        raise BrowserError(
            f"Cannot change “{SERVER_NAME}” in {self._path} and keep the rest as it is. "
            "Change it by hand."
        )


class _Statement(Struct, frozen=True):
    """A header, a key with its value, a comment or an empty line."""

    text: str
    keys: tuple[str, ...]  # its table's, and then its own; none for a comment
    is_header: bool


def _split_mark(text: str) -> tuple[str, str]:
    return (_MARK, text[1:]) if text.startswith(_MARK) else ("", text)


def _parse_apart(text: str) -> tuple[Config, object]:
    """Return all the other settings, and our entry."""
    config = tomllib.loads(text)
    servers = dict(table(config, _SERVERS))
    ours = servers.pop(SERVER_NAME, None)
    return config | {_SERVERS: servers}, ours


def _with_entry(text: str, entry: Config) -> str:
    import tomlkit  # opening a home has no need of it

    if isinstance(_parse_apart(text)[1], dict):
        document: Any = tomlkit.parse(text)
        ours = document[_SERVERS][SERVER_NAME]
        if entry["env"] and not isinstance(ours.get("env"), dict):
            ours["env"] = tomlkit.inline_table()
        _update(ours, entry)
        return tomlkit.dumps(document)

    fields: Any = tomlkit.inline_table()
    fields.update({name: value for name, value in entry.items() if value})
    statements = list(_statements(text))
    if inline := next(filter(_is_inline_servers, statements), None):
        return "".join(
            _with_inline_entry(statement.text, fields.as_string())
            if statement is inline
            else statement.text
            for statement in statements
        )

    newline = newline_of(text)
    lines = [f"[{_SERVERS}.{SERVER_NAME}]"]
    lines += [f"{name} = {value.as_string()}" for name, value in fields.items()]
    added = newline.join(lines)
    if not text:
        return added + newline
    if text.endswith("\n"):
        return text + newline + added + newline
    return text + newline + newline + added


def _update(ours: MutableMapping[str, Any], entry: Config) -> None:
    """Change only what differs, so that the user's own keys and comments stay."""
    for name in ("command", "args"):
        if ours.get(name) != entry[name]:
            ours[name] = entry[name]
    variables = ours.get("env", {})
    for name in set(variables) - set(entry["env"]):
        del variables[name]
    for name, value in entry["env"].items():
        if variables.get(name) != value:
            variables[name] = value


def _without_entry(text: str) -> str:
    kept: list[str] = []
    for statement in _statements(text):
        if _is_inline_servers(statement):
            kept.append(_without_inline_entry(statement.text))
        elif statement.keys[:2] != (_SERVERS, SERVER_NAME):
            kept.append(statement.text)
        elif statement.is_header and kept and not kept[-1].strip():
            kept.pop()  # the empty line that set it apart
    result = "".join(kept)
    if not text.endswith("\n"):
        return result.removesuffix("\n").removesuffix("\r")
    return result


def _is_inline_servers(statement: _Statement) -> bool:
    """Return whether it is `mcp_servers = {…}`, which no later table may add to."""
    name = statement.text.partition("=")[0].strip().strip("\"'")
    return statement.keys[:1] == (_SERVERS,) and name == _SERVERS


def _with_inline_entry(statement: str, fields: str) -> str:
    separator = ", " if tomllib.loads(statement)[_SERVERS] else ""
    return statement.replace("{", f"{{{SERVER_NAME} = {fields}{separator}", 1)


def _without_inline_entry(statement: str) -> str:
    """Cut the shortest text from our name on that leaves the others as they were."""
    others, _ = _parse_apart(statement)
    first, _, rest = statement.partition(f"{SERVER_NAME} = ")
    for end in range(len(rest)):
        cut = first + rest[end:].removeprefix(", ")
        with suppress(tomllib.TOMLDecodeError):
            if _parse_apart(cut) == (others, None):
                return cut
    return statement


def _statements(text: str) -> Iterator[_Statement]:
    """Yield valid TOML in pieces. A value may take several lines, and is whole once it parses."""
    current: tuple[str, ...] = ()
    pending = ""
    lines = [line + "\n" for line in text.split("\n")]
    lines[-1] = lines[-1].removesuffix("\n")
    for line in filter(None, lines):
        pending += line
        try:
            parsed = tomllib.loads(pending)
        except tomllib.TOMLDecodeError:
            continue
        is_header = pending.lstrip().startswith("[")
        if is_header:
            current = _keys_of(parsed)
            yield _Statement(pending, current, is_header)
        else:
            yield _Statement(pending, (*current, *_keys_of(parsed)) if parsed else (), is_header)
        pending = ""


def _keys_of(parsed: object) -> tuple[str, ...]:
    keys = []
    while isinstance(parsed, dict) and len(parsed) == 1:
        ((key, parsed),) = parsed.items()
        keys.append(key)
    return tuple(keys)
