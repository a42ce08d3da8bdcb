"""Carrying work across contexts: the journal, handoffs and Codex's memories."""
