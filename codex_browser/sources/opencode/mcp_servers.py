"""Our entry among the MCP servers in OpenCode's global settings."""

import os

from codex_browser.model import Home
from codex_browser.sources.edits import Edit
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.mcp_servers import SERVER_NAME, McpServers, Server
from codex_browser.sources.opencode.levels import global_files
from codex_browser.sources.records import mapping, text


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
