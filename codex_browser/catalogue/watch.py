"""Keeping a home's index current for as long as the process lives."""

import gc
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from watchfiles import watch

from codex_browser.base import log
from codex_browser.catalogue.sync import Sync
from codex_browser.sources.protocol import Source

# Events get lost: in new folders, past the system's limit on watches, and on macOS for a file
# that stays open. So the home is also listed regularly, using at most this share of a core.
POLL_SHARE = 0.003
SHORTEST_POLL_SECONDS = 0.25
LONGEST_POLL_SECONDS = 30
RETRY_SECONDS = 2

Events = queue.SimpleQueue[set[str]]


def keep_current(
    source: Source,
    sync: Sync,
    report: Callable[[str], object],
    polled: Callable[[], object] = lambda: None,
) -> NoReturn:
    """Update the index on every change to the home, and try again after any failure.

    `report` gets why it cannot go on for now, and an empty text when all is well. `polled` is
    called after each listing, when the index is current.
    """
    events = Events()
    threading.Thread(target=_watch, args=(source, events), daemon=True).start()
    problem: str | None = None  # until the first report
    # The least of these is what a listing costs: the others also read what had changed.
    costs = deque([0.0], maxlen=4)
    while True:
        try:
            if problem != "":  # at the start, and after a failure
                sync.check()
            began = time.thread_time()
            sync.update()
            costs.append(time.thread_time() - began)
            pause = min(costs) / POLL_SHARE
            if problem != "":
                problem = ""
                report(problem)
                sync.prepare_for_appends()
                gc.freeze()  # or the first append pays for a look through all that this loaded
            polled()
            pause = min(max(SHORTEST_POLL_SECONDS, pause), LONGEST_POLL_SECONDS)
            _follow(sync, events, pause)
        except Exception as error:
            if log.describe(error) != problem:
                log.record(error)
            problem = log.describe(error)
            report(problem)
            time.sleep(RETRY_SECONDS)


def _follow(sync: Sync, events: Events, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with suppress(queue.Empty):
        while (left := deadline - time.monotonic()) > 0:
            paths = events.get(timeout=left)
            while not events.empty():
                paths |= events.get()
            sync.update_paths(paths)


def _watch(source: Source, events: Events) -> None:
    while True:
        folders = _folders(source)
        # Where watching fails, polling is all there is.
        with suppress(OSError, RuntimeError):
            if folders:
                _forward(source, folders, events)
        if _folders(source) == folders:
            time.sleep(1)


def _forward(source: Source, folders: dict[str, int], events: Events) -> None:
    for changes in watch(
        *folders,
        watch_filter=None,
        debounce=80,
        step=25,
        rust_timeout=1000,
        yield_on_timeout=True,
        force_polling=False,  # which it would on WSL, at many times the cost of our own
    ):
        if changes:
            events.put({path for _, path in changes})
        if _folders(source) != folders:  # a watch goes silent on a folder that is replaced
            return


def _folders(source: Source) -> dict[str, int]:
    """Return the inode of each folder to watch that exists."""
    inodes = {}
    for path in source.watch_paths():
        with suppress(OSError):
            inodes[path] = os.stat(path).st_ino
    return inodes
