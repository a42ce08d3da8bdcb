"""What we install into OpenCode: a plugin that runs our hooks, and our MCP server's entry."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory
from codex_browser.model import Home
from codex_browser.sources.abilities import SERVER_NAME, McpServers, Server
from codex_browser.sources.config_edits import Edit, read_exactly
from codex_browser.sources.hooks import Hooks, HookStatus
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.json_values import Json, mapping, sequence, text
from codex_browser.sources.opencode.config import (
    global_folder,
    levels,
    loads_no_plugins,
    settings_files,
)
from codex_browser.sources.opencode.program import Version, version_in_use
from codex_browser.sources.opencode.stores import Stores

_FIRST_LINE = "// Written by `codex-browser hooks install`, which replaces any change to it.\n"
_SHARED = """\
import { exec } from "node:child_process"

// Runs a hook as other agents do, and gives what it printed. One at a time, to keep their order.
let last = Promise.resolve("")
const run = (command, event) =>
  (last = last.then(() => new Promise((resolve) => {
    const child = exec(command, (_, printed) => resolve(printed))
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(event))
  }).catch(() => "")))

// What a hook has to tell the model, if anything.
const context = (command, name, id) =>
  run(command, { hook_event_name: name, session_id: id })
    .then((printed) => JSON.parse(printed).hookSpecificOutput.additionalContext)
    .catch(() => "")

// Adds to every request of a session what `texts` holds, or will hold, for it.
const remind = (texts) => async ({ sessionID }, output) => {
  const text = await texts.get(sessionID)
  if (text) output.system.push(text)
}
"""
# By hook: a plugin, which finds its shell command in `commands`.
_PLUGINS = {
    "state": """\
export const State = async () => {
  const asking = new Map() // by request: its session
  const tell = (name, id) => void run(commands.state, { hook_event_name: name, session_id: id })
  return {
    "chat.message": async ({ sessionID }) => {
      if (![...asking.values()].includes(sessionID)) tell("UserPromptSubmit", sessionID)
    },
    event: async ({ event: { type, properties } }) => {
      const session = properties?.sessionID
      if (type === "permission.asked") {
        if (![...asking.values()].includes(session)) tell("PermissionAsked", session)
        asking.set(properties.id, session)
      } else if (type === "permission.replied") {
        asking.delete(properties.requestID)
        if (![...asking.values()].includes(session)) tell("PermissionReplied", session)
      } else if (type === "session.idle") {
        for (const [request, owner] of asking) if (owner === session) asking.delete(request)
      }
    },
  }
}
""",
    # The summary keeps only what its model chooses to repeat, so later requests get it as well.
    "journal": """\
export const Journal = async () => {
  const taken = new Map(), due = new Map() // by session
  return {
    "experimental.session.compacting": async ({ sessionID }, output) => {
      const journal = await context(commands.journal, "SessionStart", sessionID)
      taken.set(sessionID, journal)
      due.delete(sessionID)
      if (journal) output.context.push(`End the summary with this, word for word:\\n\\n${journal}`)
    },
    event: async ({ event: { type, properties } }) => {
      const session = properties?.sessionID
      if (type === "session.compacted") due.set(session, taken.get(session))
    },
    "experimental.chat.system.transform": remind(due),
  }
}
""",
    "lease": """\
export const Lease = async () => {
  const due = new Map() // by session
  return {
    "chat.message": async ({ sessionID }) => {
      due.set(sessionID, await context(commands.lease, "UserPromptSubmit", sessionID))
    },
    "experimental.session.compacting": async ({ sessionID }) => void due.delete(sessionID),
    event: async ({ event: { type, properties } }) => {
      const session = properties?.sessionID
      if (type !== "session.compacted") return
      due.set(session, context(commands.lease, "SessionStart", session))
    },
    "experimental.chat.system.transform": remind(due),
  }
}
""",
}
# Version 2 loads only this, and 1.19 prefers it. Older versions would call it, and fail.
_DEFAULT_EXPORT = """\
const server = async () => {
  const all = await Promise.all(plugins.map((make) => make()))
  const callEach = (name) => async (...given) => {
    for (const hooks of all) await hooks[name]?.(...given)
  }
  return Object.fromEntries(all.flatMap(Object.keys).map((name) => [name, callEach(name)]))
}

// What version 1 calls the events of version 2.
const OLD_NAMES = {
  "session.execution.succeeded": "session.idle",
  "session.execution.failed": "session.idle",
  "session.execution.interrupted": "session.idle",
}

// Drives the same hooks from version 2's interface. 1.19 calls this too, without that interface.
const setup = async (ctx) => {
  if (!ctx.session?.hook) return
  const hooks = await server()
  const tell = (type, properties) => hooks.event({ event: { type, properties } })
  const addTexts = (name, field) => async ({ sessionID, system }) => {
    const output = { [field]: [] }
    await hooks[name]?.({ sessionID }, output)
    for (const text of output[field]) system.push({ type: "text", text })
  }
  await ctx.session.hook("prompt", ({ sessionID }) => hooks["chat.message"]?.({ sessionID }))
  const compacting = new Set() // of sessions. Their next request comes before the event does.
  await ctx.session.hook("compaction", (request) => {
    compacting.add(request.sessionID)
    return addTexts("experimental.session.compacting", "context")(request)
  })
  await ctx.session.hook("context", async (request) => {
    if (compacting.delete(request.sessionID)) await tell("session.compacted", request)
    await addTexts("experimental.chat.system.transform", "system")(request)
  })
  const listen = async () => {
    for await (const { type, data } of ctx.event.subscribe()) {
      await tell(OLD_NAMES[type] ?? type, data)
    }
  }
  listen().catch(() => {})
}

export default { id: "codex-browser", server, setup }
"""
_ENTRY_KEYS = (("mcp", "servers", SERVER_NAME), ("mcp", SERVER_NAME))
_COMMANDS = re.compile(r"^const commands = (\{.*\})\r?$", re.MULTILINE)


class OpenCodeHooks(Hooks):
    names = tuple(_PLUGINS)

    def __init__(self, home: Home, stores: Stores) -> None:
        self._home = home
        self._stores = stores

    @cached_property
    def _version(self) -> Version:
        return version_in_use(self._home, self._stores)

    @cached_property
    def _path(self) -> str:
        return os.path.join(_own_folder(self._home, self._stores), "plugins", "codex-browser.js")

    def status(self) -> dict[str, HookStatus]:
        source = read_exactly(self._path)
        commands = self._commands(source)
        reason = self._why_not_loaded(source or "") if commands else None
        summary = f"not loaded: {reason}" if reason else "installed"
        return {
            name: HookStatus(command, not reason, True, summary)
            for name, command in commands.items()
        }

    def _why_not_loaded(self, source: str) -> str | None:
        major = self._version.major
        if loads_no_plugins(major):
            return "OPENCODE_PURE is set"
        if major == 1:
            return None
        if "export default" not in source:
            return "it was written for OpenCode 1. Run `hooks install` with its name again"
        for level in levels(current_directory(), [], major):
            removed = [name[1:] for name in level.plugins if name.startswith("-")]
            if any(fnmatchcase("codex-browser", name) for name in removed):
                return f"`plugins` in {level.origin} removes it"
        return _denying_policy("plugin.use", self._path)

    def plan_install(self, commands: Mapping[str, str]) -> Edit:
        if missing := [name for name in commands if name not in _PLUGINS]:
            there = ", ".join(_PLUGINS)
            raise BrowserError(f"OpenCode has no {missing[0]} hook. It has: {there}.")
        before = read_exactly(self._path)
        has_default = (self._version.major, self._version.minor) >= (1, 19)
        after = _plugin_source({**self._commands(before), **commands}, has_default)
        return Edit(self._path, before, after, "OpenCode runs it from its next start.")

    def plan_uninstall(self, names: Collection[str]) -> Edit:
        before = read_exactly(self._path)
        kept = {
            name: command for name, command in self._commands(before).items() if name not in names
        }
        after = _plugin_source(kept, "export default" in (before or "")) if kept else None
        return Edit(self._path, before, after)

    def _commands(self, source: str | None) -> dict[str, str]:
        """Return the shell command of each hook that the plugin has."""
        if not source:
            return {}
        try:
            (line,) = _COMMANDS.findall(source)
            return {
                name: str(command) for name, command in json.loads(line).items() if name in _PLUGINS
            }
        except ValueError:
            raise BrowserError(f"{self._path} is not as codex-browser wrote it.") from None


def _plugin_source(commands: Mapping[str, str], has_default: bool) -> str:
    parts = [_FIRST_LINE + _SHARED, f"const commands = {json.dumps(commands)}\n"]
    parts += [_PLUGINS[name] for name in commands]
    if has_default:
        exports = ", ".join(name.capitalize() for name in commands)
        parts.append(f"const plugins = [{exports}]\n{_DEFAULT_EXPORT}")
    return "\n".join(parts)


def _own_folder(home: Home, stores: Stores) -> str:
    """Return the folder of the user's settings. The program is asked only if that matters."""
    if global_folder(1) == global_folder(2):
        return global_folder(1)
    return global_folder(version_in_use(home, stores).major)


def _denying_policy(action: str, resource: str) -> str | None:
    """Name the policy of version 2 that forbids something. The first level that matches decides."""
    for level in levels(current_directory(), [], major=2):
        for rule in reversed(level.policies(action)):
            if fnmatchcase(resource, text(rule.get("resource"))):
                is_denied = rule.get("effect") == "deny"
                return f"a policy in {level.origin} denies it" if is_denied else None
    return None


class OpenCodeMcpServers(McpServers):
    """Every version reads `mcp.NAME`. Version 2 itself writes `mcp.servers.NAME`, which wins."""

    home_variables = ("OPENCODE_DB",)

    def __init__(self, home: Home, stores: Stores) -> None:
        self._home = home
        self._stores = stores

    def registered(self) -> Server | None:
        entry = self._entry()
        if entry is None:
            return None
        command = [text(word) for word in sequence(entry.get("command"))]
        return Server(command, mapping(entry.get("environment")))

    def why_unused(self) -> str | None:
        entry = self._entry() or {}
        if entry.get("enabled") is False or entry.get("disabled"):
            return "its entry is switched off"
        policy = _denying_policy("mcp.use", SERVER_NAME)
        return policy if policy and version_in_use(self._home, self._stores).major > 1 else None

    def plan_add(self, server: Server) -> list[Edit]:
        """Change our entry where it is, or else add it to the file that wins."""
        paths = self._paths()
        path = next(filter(os.path.exists, paths), paths[-1])
        file, keys = next(self._entries(), (self._file(path), _ENTRY_KEYS[-1]))
        entry = {"type": "local", "command": list(server.command), "environment": server.variables}
        for name, value in entry.items():
            file.set([*keys, name], value)
        return [file.edit()]

    def plan_remove(self) -> list[Edit]:
        changed = []
        for file, keys in self._entries():
            file.remove(keys)
            changed.append(file)
        return [file.edit() for file in dict.fromkeys(changed)]

    def _entry(self) -> Json | None:
        for file, keys in self._entries():
            return mapping(_value_at(file.value, keys))
        return None

    def _entries(self) -> Iterator[tuple[JsonFile, Sequence[str]]]:
        """Yield each file that has our entry, with the keys to it. The one that wins is first."""
        for file in map(self._file, self._paths()):
            for keys in _ENTRY_KEYS:
                if _value_at(file.value, keys) is not None:
                    yield file, keys

    def _paths(self) -> list[str]:
        return settings_files(_own_folder(self._home, self._stores))

    def _file(self, path: str) -> JsonFile:
        return JsonFile(path, self._home.agent.title, comments=True)


def _value_at(value: object, keys: Sequence[str]) -> object:
    for key in keys:
        value = mapping(value).get(key)
    return value
