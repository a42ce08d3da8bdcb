"""The disposable catalogue of a home: keeping it current, and searching it."""
