"""The five views of a session."""
