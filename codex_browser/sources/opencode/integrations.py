"""What we install into OpenCode: a plugin that runs our hooks, and our MCP server's entry."""

import json
import os
import re
from collections.abc import Collection, Mapping

from codex_browser.base.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.file_edits import Edit, read_exactly
from codex_browser.sources.hooks import Hooks, HookStatus
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.mcp_servers import SERVER_NAME, McpServers, Server
from codex_browser.sources.opencode.config import global_files
from codex_browser.sources.opencode.layout import config_folder
from codex_browser.sources.records import mapping, text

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
_COMMANDS = re.compile(r"^const commands = (\{.*\})\r?$", re.MULTILINE)


class OpenCodeHooks(Hooks):
    names = tuple(_PLUGINS)

    def __init__(self) -> None:
        self._path = os.path.join(config_folder(), "plugins", "codex-browser.js")

    def status(self) -> dict[str, HookStatus]:
        installed = self._commands(read_exactly(self._path))
        return {name: HookStatus(each, True, True, "installed") for name, each in installed.items()}

    def plan_install(self, commands: Mapping[str, str]) -> Edit:
        if missing := [name for name in commands if name not in _PLUGINS]:
            there = ", ".join(_PLUGINS)
            raise BrowserError(f"OpenCode has no {missing[0]} hook. It has: {there}.")
        before = read_exactly(self._path)
        after = _source({**self._commands(before), **commands})
        return Edit(self._path, before, after, "OpenCode runs it from its next start.")

    def plan_uninstall(self, names: Collection[str]) -> Edit:
        before = read_exactly(self._path)
        kept = {name: each for name, each in self._commands(before).items() if name not in names}
        return Edit(self._path, before, _source(kept) if kept else None)

    def _commands(self, text: str | None) -> dict[str, str]:
        if not text:
            return {}
        try:
            (line,) = _COMMANDS.findall(text)
            return {name: str(each) for name, each in json.loads(line).items() if name in _PLUGINS}
        except ValueError:
            raise BrowserError(f"{self._path} is not as codex-browser wrote it.") from None


def _source(commands: Mapping[str, str]) -> str:
    table = f"const commands = {json.dumps(commands)}\n"
    return "\n".join([_FIRST_LINE + _SHARED, table, *(_PLUGINS[name] for name in commands)])


class OpenCodeMcpServers(McpServers):
    home_variables = ("OPENCODE_DB",)

    def __init__(self, home: Home) -> None:
        self._home = home

    def registered(self) -> Server | None:
        files = self._files_with_entry()
        if not files:
            return None
        entry = mapping(files[0].value["mcp"][SERVER_NAME])
        words = entry.get("command")
        command = [text(word) for word in words] if isinstance(words, list) else []
        return Server(command, mapping(entry.get("environment")))

    def plan_add(self, server: Server) -> list[Edit]:
        file = self._file_to_add_to()
        entry = {"type": "local", "command": list(server.command), "environment": server.variables}
        for name, value in entry.items():
            file.set(["mcp", SERVER_NAME, name], value)
        return [file.edit()]

    def plan_remove(self) -> list[Edit]:
        edits = []
        for file in self._files_with_entry():
            file.remove(["mcp", SERVER_NAME])
            edits.append(file.edit())
        return edits

    def _file_to_add_to(self) -> JsonFile:
        """Return the one that has our entry, else the one that wins, else a new opencode.json."""
        if files := self._files_with_entry():
            return files[0]
        paths = global_files()
        return self._file(next(filter(os.path.exists, paths), paths[-1]))

    def _files_with_entry(self) -> list[JsonFile]:
        files = map(self._file, global_files())
        return [file for file in files if SERVER_NAME in mapping(file.value.get("mcp"))]

    def _file(self, path: str) -> JsonFile:
        return JsonFile(path, self._home.agent.title, comments=True)
