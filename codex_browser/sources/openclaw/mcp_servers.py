"""`openclaw mcp`. Its settings hold credentials, so only the program reads them."""

import os

import orjson

from codex_browser.sources.launch import Launch, output_of
from codex_browser.sources.mcp_servers import SERVER_NAME, McpServers, Server
from codex_browser.sources.openclaw.gateway import Gateway, printed_object


class OpenClawMcpServers(McpServers):
    home_variables = ("OPENCLAW_HOME", "OPENCLAW_PROFILE", "OPENCLAW_STATE_DIR")
    listed_by = "openclaw mcp list"

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def registered(self) -> Server | None:
        if not os.path.isdir(self._gateway.home.path):
            return None
        servers = printed_object(output_of(self._command("list", "--json")))
        return Server.from_entry((servers or {}).get(SERVER_NAME))

    def plan_add(self, server: Server) -> list[Launch]:
        return [self._command("set", SERVER_NAME, orjson.dumps(server.as_entry()).decode())]

    def plan_remove(self) -> list[Launch]:
        return [self._command("unset", SERVER_NAME)]

    def _command(self, *words: str) -> Launch:
        return self._gateway.launch(self._gateway.home.path, ["mcp", *words])
