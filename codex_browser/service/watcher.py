"""The process that keeps the indexes current while the screen is open, a thread for each home.

Its arguments describe the homes. It prints a line of JSON for each report, and reads one for
each home to rebuild. It ends when its input closes.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from codex_browser.base import log, system
from codex_browser.catalogue.keep_and_restore import Keeper
from codex_browser.catalogue.sync import Sync
from codex_browser.catalogue.watch import keep_current
from codex_browser.model import Home
from codex_browser.service.syncing import sync_of
from codex_browser.sources.protocol import Source
from codex_browser.sources.registry import from_arguments, open_source


def _report(home: Home, problem: str) -> None:
    line = json.dumps([home.path, problem.encode(errors="replace").decode()])
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"{line}\n".encode())


def _sync_of(source: Source, changed: Callable[[], object]) -> Sync:
    sync = sync_of(source, changed)
    sync.prose_first = True
    return sync


def _follow(home: Home) -> None:
    source = open_source(home)
    keeper = Keeper(source)

    def report(problem: str = "") -> None:
        _report(home, problem or keeper.problem)

    def keep_copies() -> None:
        if keeper.poll():
            report()

    keep_current(source, _sync_of(source, report), report, keep_copies)


def _rebuild(home: Home) -> None:
    try:
        _sync_of(open_source(home), partial(_report, home, "")).rebuild()
    except Exception as error:
        _report(home, log.report(error))


def main(words: list[str]) -> None:
    system.collect_garbage_less_often()
    system.share_one_heap()
    # On Windows, a library or a worker that starts while standard input is being read hangs.
    descriptor = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    homes = {}
    for home in from_arguments(words):
        homes[home.path] = home
        threading.Thread(target=_follow, args=(home,), daemon=True).start()
    # Unbuffered, since a worker that is forked must not inherit a lock that is held.
    with open(descriptor, "rb", buffering=0) as requests:
        for line in requests:
            threading.Thread(target=_rebuild, args=(homes[json.loads(line)],), daemon=True).start()
    os._exit(0)  # without waiting for workers, which follow it


if __name__ == "__main__":
    main(sys.argv[1:])
