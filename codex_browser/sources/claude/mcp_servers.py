"""`claude mcp`, which keeps the person's servers in the state file."""

import os

from codex_browser.model import Home
from codex_browser.sources.claude import HOME_VARIABLE
from codex_browser.sources.claude.program import launch
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.launch import Launch
from codex_browser.sources.mcp_servers import SERVER_NAME, McpServers, Server
from codex_browser.sources.records import mapping


class ClaudeMcpServers(McpServers):
    home_variables = (HOME_VARIABLE,)

    def __init__(self, home: Home) -> None:
        self._home = home

    def registered(self) -> Server | None:
        """`claude mcp get` would start the server, to see whether it answers."""
        folder = self._command("get").variables[HOME_VARIABLE] or os.path.expanduser("~")
        state = JsonFile(os.path.join(folder, ".claude.json"), self._home.agent.title)
        return Server.from_entry(mapping(state.value.get("mcpServers")).get(SERVER_NAME))

    def plan_add(self, server: Server) -> list[Launch]:
        removal = self.plan_remove() if self.registered() else []  # it refuses a name that it has
        return [*removal, self._command("add", *server.options("--env"))]

    def plan_remove(self) -> list[Launch]:
        return [self._command("remove")]

    def _command(self, verb: str, *rest: str) -> Launch:
        arguments = ["mcp", verb, "--scope", "user", SERVER_NAME, *rest]
        return launch(self._home, self._home.path, arguments)
