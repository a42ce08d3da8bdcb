"""A session for other readers: JSON, Markdown and HTML, with its secrets masked."""
