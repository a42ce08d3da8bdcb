"""A sample Codex history, for trying the browser without Codex and for screenshots."""
