"""The ability to add our MCP server to those that an agent starts, and to take it away again."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from codex_browser.base.files import APP_NAME
from codex_browser.sources.file_edits import Edit
from codex_browser.sources.launch import Launch
from codex_browser.sources.records import Json, mapping, text

SERVER_NAME = APP_NAME

Step = Launch | Edit


class Server(Struct, frozen=True):
    command: Sequence[str]
    variables: Mapping[str, str]

    def as_entry(self) -> Json:
        """Return the `command`, `args` and `env` that most agents' settings have."""
        program, *arguments = self.command
        return {"command": program, "args": arguments, "env": dict(self.variables)}

    @classmethod
    def from_entry(cls, entry: object) -> "Server | None":
        """Read what `as_entry` writes. Return None if there is no entry."""
        if not (fields := mapping(entry)):
            return None
        arguments = fields.get("args")
        command = [fields.get("command"), *(arguments if isinstance(arguments, list) else [])]
        return cls([text(word) for word in command], mapping(fields.get("env")))


class McpServers(Protocol):
    """Those of the person, in every project. A project's own settings are left alone."""

    home_variables: Sequence[str]  # by which the agent's home is found
    # Set where `registered` has to run the agent, which writes to its home: the command to ask.
    listed_by: str | None = None

    def registered(self) -> Server | None:
        """Ours, as the agent's settings have it."""

    def why_unused(self) -> str | None:
        """Name the setting that keeps the agent from starting the server that is registered."""
        return None

    def plan_add(self, server: Server) -> Sequence[Step]:
        """It takes the place of one that is registered."""

    def plan_remove(self) -> Sequence[Step]: ...
