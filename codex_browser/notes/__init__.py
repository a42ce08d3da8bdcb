"""Carrying work across contexts: the journal and handoffs."""
