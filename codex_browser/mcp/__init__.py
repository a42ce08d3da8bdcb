"""The door for agents: a read-only MCP server."""
