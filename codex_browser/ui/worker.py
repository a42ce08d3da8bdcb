"""Background work of which only the latest request matters."""

import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Generic, TypeVar

from textual.message_pump import MessagePump

from codex_browser.base import log
from codex_browser.base.cancelling import Cancelled, until_cancelled

T = TypeVar("T")
Job = Callable[[Cancelled], Iterable[T]]

_THREAD_NAME = "worker"
_ending = threading.Event()


def stop_workers(seconds: float) -> None:
    """Stop all jobs and wait for them, so that none leaves temporary files behind."""
    _ending.set()
    deadline = time.monotonic() + seconds
    for thread in threading.enumerate():
        if thread.name == _THREAD_NAME:
            thread.join(max(0, deadline - time.monotonic()))


class Worker(Generic[T]):
    """One thread that runs a job at a time, and hands what it yields to the screen's thread.

    Textual's own workers would start a thread for each keystroke, and wait for them all on exit.
    """

    def __init__(
        self,
        owner: MessagePump,
        deliver: Callable[[T], object],
        fail: Callable[[str], object],
    ) -> None:
        self._owner = owner
        self._deliver = deliver
        self._fail = fail
        self._lock = threading.Lock()
        self._waiting: Job[T] | None = None
        self._generation = 0
        self._busy = False

    def submit(self, job: Job[T], supersede: bool = True) -> None:
        """Run a job next. With `supersede`, a running one is told to stop and delivers no more."""
        with self._lock:
            if supersede:
                self._generation += 1
            self._waiting = job
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._work, name=_THREAD_NAME, daemon=True).start()

    def cancel(self) -> None:
        with self._lock:
            self._generation = self._generation + 1
            self._waiting = None

    def _work(self) -> None:
        while True:
            with self._lock:
                job = self._waiting
                generation = self._generation
                self._waiting = None
                if job is None or _ending.is_set():
                    self._busy = False
                    return
            self._run(job, partial(self._is_superseded, generation))

    def _is_superseded(self, generation: int) -> bool:
        return generation != self._generation or _ending.is_set()

    def _run(self, job: Job[T], cancelled: Cancelled) -> None:
        def hand_over(action: Callable[[], object]) -> None:
            self._owner.call_later(lambda: None if cancelled() else action())

        try:
            with until_cancelled(cancelled):
                for result in job(cancelled):
                    if cancelled():
                        return
                    hand_over(partial(self._deliver, result))
        except Exception as error:
            hand_over(partial(self._fail, log.report(error)))
