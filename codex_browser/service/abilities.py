"""Why an action is not open to a session's agent, known before anyone tries it."""

from collections.abc import Callable

from codex_browser.sources.protocol import UnableError


def why_unable(ability: Callable[[], object]) -> str | None:
    """`ability` is a source's method, such as `launcher`. Asking for one starts nothing."""
    try:
        ability()
    except UnableError as error:
        return str(error)
    return None
