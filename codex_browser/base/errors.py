"""Failures that are the user's to read, as opposed to bugs."""


class BrowserError(Exception):
    """Something could not be done. The message names the cause and, if any, the way forward."""


class UsageError(BrowserError):
    """The request itself is wrong, such as a filter with a value that it does not accept."""


class UnusableIndexError(BrowserError):
    """The index is missing, damaged or made by other code, and has to be built again."""


class UnwritableIndexError(BrowserError):
    """The cache cannot be changed, as in an agent's sandbox or on a full disk."""
