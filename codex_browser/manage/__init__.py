"""Changing sessions: rename, pin, archive, delete and restore."""
