"""The ability of an agent that has a Telegram bot to pass the job commands on to us."""

from collections.abc import Sequence
from typing import Protocol

from codex_browser.sources.mcp_servers import Server, Step


class ChatPlugin(Protocol):
    """Has an agent's Telegram bot pass the job commands on to us."""
    def plan_add(self, relay: Server) -> Sequence[Step]:
        """Plan to install a plugin that starts `relay`, in place of any that is installed."""

    def plan_remove(self) -> Sequence[Step]:
        """Plan to remove the plugin. There are no steps if it is not installed."""
