"""A sample history, for trying the browser without any agent and for screenshots."""
