"""The Codex installation: its home, databases, locks, app-server and hooks."""
