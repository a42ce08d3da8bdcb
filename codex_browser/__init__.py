"""Browse, search, resume, rewind and tidy the sessions of coding agents."""

__version__ = "0.1.0"
