"""The transcript format: a tree of records, one to a line, read into turns."""
