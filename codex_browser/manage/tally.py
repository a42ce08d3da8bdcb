"""Keeping count of an action on many sessions. One that fails is reported, and the rest go on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from codex_browser.base import log
from codex_browser.base.errors import BrowserError
from codex_browser.manage.plan import Refusal
from codex_browser.model import Session
from codex_browser.sources.managing import Family

Progress = Callable[[int, int], object]  # how many are done, and of how many


def quietly(done: int, total: int) -> None:
    pass


class Tally:
    def __init__(self, total: int, progress: Progress = quietly) -> None:
        self.done: list[Session] = []
        self.failed: list[Refusal] = []
        self.notes: list[str] = []
        self._total, self._progress, self._attempts = total, progress, 0

    @contextmanager
    def attempt(self, family: Family) -> Iterator[None]:
        self._progress(self._attempts, max(self._total, self._attempts + 1))
        self._attempts += 1
        try:
            yield
        except (BrowserError, OSError) as error:
            self.failed.append((family[0], log.describe(error)))
        else:
            self.done += family

    @contextmanager
    def in_one_home(self, sessions: Sequence[Session]) -> Iterator[None]:
        """A home that cannot be changed at all fails its own sessions, and no others."""
        before = self._attempts
        try:
            yield
        except (BrowserError, OSError) as error:
            if self._attempts == before:
                self.failed += [(session, log.describe(error)) for session in sessions]
            else:
                self.notes.append(log.describe(error))
