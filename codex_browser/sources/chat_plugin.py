"""The ability of an agent that has a Telegram bot to pass the job commands on to us."""

from collections.abc import Sequence
from typing import Protocol

from codex_browser.sources.mcp_servers import Server, Step


class ChatPlugin(Protocol):
    def plan_add(self, relay: Server) -> Sequence[Step]:
        """`relay` is what the plugin starts. It takes the place of a plugin that is installed."""

    def plan_remove(self) -> Sequence[Step]:
        """No steps if it is not installed."""
