"""Our entry among the MCP servers in the state file, which `claude mcp` would write anew."""

import os

from codex_browser.model import Home
from codex_browser.sources.claude import HOME_VARIABLE
from codex_browser.sources.claude.program import launch
from codex_browser.sources.file_edits import Edit
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.mcp_servers import SERVER_NAME, McpServers, Server
from codex_browser.sources.records import mapping

_SERVERS = "mcpServers"


class ClaudeMcpServers(McpServers):
    home_variables = (HOME_VARIABLE,)

    def __init__(self, home: Home) -> None:
        self._home = home

    def registered(self) -> Server | None:
        """Read the file, since `claude mcp get` would start the server."""
        return Server.from_entry(mapping(self._file().value.get(_SERVERS)).get(SERVER_NAME))

    def plan_add(self, server: Server) -> list[Edit]:
        file = self._file()
        for name, value in {"type": "stdio", **server.as_entry()}.items():
            file.set([_SERVERS, SERVER_NAME, name], value)
        return [file.edit()]

    def plan_remove(self) -> list[Edit]:
        file = self._file()
        file.remove([_SERVERS, SERVER_NAME])
        return [file.edit()]

    def _file(self) -> JsonFile:
        """Open the state file, which is in the home only if the variable names that."""
        variables = launch(self._home, self._home.path, []).variables
        folder = variables[HOME_VARIABLE] or os.path.expanduser("~")
        return JsonFile(os.path.join(folder, ".claude.json"), self._home.agent.title)
