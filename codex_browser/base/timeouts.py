"""Waiting only so long for work that can hang, such as a look at a folder on a lost network."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Threads that read at the same time fight over Python's lock, and take four times as long as they
# do in turn. So only work that is slow overlaps with what follows it.
_HEAD_START_SECONDS = 0.1


class Attempt(Generic[T]):
    """Starts at once, in a thread that does not keep the program from ending as a pool's would."""

    def __init__(self, work: Callable[[], T], seconds: float | None) -> None:
        """Start the work. With `seconds` of None, there is no time limit."""
        self._deadline = None if seconds is None else time.monotonic() + seconds
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()
        self._thread.join(_HEAD_START_SECONDS)

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except Exception as error:
            self._error = error

    def finished(self) -> bool:
        """Wait until the work ends or its time is up, and return whether it has ended."""
        self._thread.join(self._deadline and max(0, self._deadline - time.monotonic()))
        return not self._thread.is_alive()

    def result(self) -> T:
        self._thread.join()
        if self._error:
            raise self._error
        return self._value
