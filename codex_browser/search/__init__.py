"""The query language, the text index (tantivy), ranking and snippets."""
