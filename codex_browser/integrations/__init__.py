"""What we set up in an agent, on request: hooks, the MCP entry, the chat plugin and retention."""
