"""A read-only MCP server, through which agents search the history."""
