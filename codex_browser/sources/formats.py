"""Saying that an agent's format has moved on. The screen and `doctor` pick these problems out."""

_UNKNOWN_FORMAT = "is in a newer format than codex-browser knows"


def unknown_format(store: str, sign: str = "") -> str:
    """Return the problem to report for a store that is newer than we know, or that we skip."""
    reason = f" ({sign})" if sign else ""
    return f"{store} {_UNKNOWN_FORMAT}{reason}, so sessions may be missing or out of date."


def is_unknown_format(problem: str | None) -> bool:
    return _UNKNOWN_FORMAT in (problem or "")


def newer_version(version: object, newest_known: int) -> str | None:
    """Return the problem of a session whose header has this version, if it is a newer one."""
    if version is None or (isinstance(version, int) and version <= newest_known):
        return None
    return unknown_format("This session", f"version {version!s:.20}")
