"""Rollouts, the files in which Codex records sessions. Only this package knows their JSON."""
