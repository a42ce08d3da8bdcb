"""Stopping work that nobody waits for any more, from deep inside it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

Cancelled = Callable[[], bool]

_cancelled: ContextVar[Cancelled] = ContextVar("cancelled", default=lambda: False)


class _CancelledError(Exception):
    pass


@contextmanager
def until_cancelled(cancelled: Cancelled) -> Iterator[None]:
    """Run a block, and leave it at the first `stop_if_cancelled` at which `cancelled` holds."""
    token = _cancelled.set(cancelled)
    try:
        with suppress(_CancelledError):
            yield
    finally:
        _cancelled.reset(token)


def stop_if_cancelled() -> None:
    """Call this between the steps of long work. It raises, so no half of a result is cached."""
    cancelled = _cancelled.get()
    if cancelled():
        raise _CancelledError
