"""Browse, search, resume, rewind and tidy the sessions of coding agents."""

import gc

# Loading modules and reading sessions make many objects and few cycles. At Python's own threshold
# of 700, looking for those takes a seventh of a start. Older cycles still go soon enough.
gc.set_threshold(10_000, 3, 3)

__version__ = "0.1.0"
