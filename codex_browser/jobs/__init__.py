"""Long work as a series of fresh sessions: its state, its rules, its prompts and its processes."""
