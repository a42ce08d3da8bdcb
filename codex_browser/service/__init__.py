"""Every use case once, with its guards and its JSON. Any thread may call any of it."""
