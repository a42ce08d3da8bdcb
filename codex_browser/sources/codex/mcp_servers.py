"""`codex mcp`, which keeps its servers in config.toml."""

from codex_browser.model import Home
from codex_browser.sources.codex.config import read_config, table
from codex_browser.sources.launch import Launch
from codex_browser.sources.mcp_servers import SERVER_NAME, McpServers, Server


class CodexMcpServers(McpServers):
    home_variables = ("CODEX_HOME", "CODEX_SQLITE_HOME")

    def __init__(self, home: Home) -> None:
        self._home = home

    def registered(self) -> Server | None:
        return Server.from_entry(table(read_config(self._home), "mcp_servers").get(SERVER_NAME))

    def plan_add(self, server: Server) -> list[Launch]:
        return [self._command("add", SERVER_NAME, *server.options("--env"))]

    def plan_remove(self) -> list[Launch]:
        return [self._command("remove", SERVER_NAME)]

    def _command(self, *words: str) -> Launch:
        return Launch(self._home, self._home.path, ["mcp", *words], {"CODEX_HOME": self._home.path})
