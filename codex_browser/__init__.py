"""Browse, search, resume, rewind and tidy Codex CLI sessions."""

__version__ = "0.1.0"
