"""The disposable record of what each home holds: storing it, keeping it current, and reading it."""
