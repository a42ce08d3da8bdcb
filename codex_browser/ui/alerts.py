"""Calling the person: the bell, the terminal's notification and the window's title."""

import os
import time
from collections.abc import Sequence

from textual.app import App

from codex_browser.base import tmux
from codex_browser.jobs.listing import JobSummary, NewlyPaused, job_announcement
from codex_browser.model import Session
from codex_browser.service.attention import NewlyWaiting, announcement
from codex_browser.service.browser import Browser

_BELL = "\a"
_SAVE_TITLE = "\x1b[22;0t"
_RESTORE_TITLE = "\x1b[23;0t"


class Alerts:
    def __init__(self, app: App[None], browser: Browser, enabled: bool) -> None:
        self._app = app
        self._browser = browser
        self._enabled = enabled
        self._arrivals = NewlyWaiting(time.time())
        self._jobs = NewlyPaused(time.time())
        self._count: int | None = None  # in the title, once that is ours

    def update(self, live: Sequence[Session], jobs: Sequence[JobSummary]) -> None:
        if not self._enabled:
            return
        said = [announcement(self._browser, session) for session in self._arrivals.among(live)]
        said += map(job_announcement, self._jobs.among(jobs))
        if said:
            self._write(_BELL + "".join(map(notification, said)))
        count = sum(session.attention is not None for session in live) + self._jobs.waiting
        if count != (self._count or 0):
            title = f"({count}) {self._app.title}" if count else self._app.title
            self._write(f"{_SAVE_TITLE if self._count is None else ''}\x1b]2;{title}\x1b\\")
            self._count = count

    def restore_title(self) -> None:
        if self._count is not None:  # emptied first, for a terminal that saves none
            self._write(f"\x1b]2;\x1b\\{_RESTORE_TITLE}")
            self._count = None

    def _write(self, sequence: str) -> None:
        # Textual has no public way to send one, and a second writer could cut into a frame.
        if driver := self._app._driver:
            driver.write(sequence)


def notification(text: str) -> str:
    """Return the one sequence by which this terminal shows a text, which must have no controls."""
    if "VTE_VERSION" in os.environ or os.environ.get("TERM", "").startswith(("foot", "rxvt")):
        sequence = f"\x1b]777;notify;codex-browser;{text.replace(';', ',')}\x1b\\"
    else:
        sequence = f"\x1b]9;{text}\x1b\\"
    return tmux.passed_through(sequence) if os.environ.get("TMUX") else sequence
