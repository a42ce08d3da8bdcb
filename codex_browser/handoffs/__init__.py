"""Carrying work to a new session: the journal, handoffs and the vault that holds them."""
