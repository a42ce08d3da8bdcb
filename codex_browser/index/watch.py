"""The process that keeps the index current while the screen is open.

It prints an empty line after each change, and a line of text when it cannot go on for now. It ends
when its input closes.
"""

import os
import sys
import threading
import time
from contextlib import suppress

from codex_browser import log
from codex_browser.codex.home import Home
from codex_browser.index.sync import update
from codex_browser.sources.codex.rollout.files import FOLDERS

# Events get lost: in new folders, past the system's limit on watches, and on macOS for a file
# that stays open. So the home is also looked over regularly, using at most this share of a core.
POLL_SECONDS = 0.25
POLL_SHARE = 0.02
RETRY_SECONDS = 5


def keep_current(home: Home) -> None:
    stirred = threading.Event()
    threading.Thread(target=_watch, args=(home, stirred), daemon=True).start()
    problem: str | None = "not reported yet"
    while True:
        stirred.clear()
        began = time.process_time()
        try:
            update(home, lambda: _tell(""), stirred=stirred)
        except Exception as error:
            message = " ".join(log.describe(error).split())
            if message != problem:
                log.record(error)
            _tell(problem := message)
            time.sleep(RETRY_SECONDS)
            continue
        if problem:
            _tell(problem := "")
        stirred.wait(min(max(POLL_SECONDS, (time.process_time() - began) / POLL_SHARE), 10))


def _tell(line: str) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), line.encode(errors="replace") + b"\n")


def _watch(home: Home, stirred: threading.Event) -> None:
    from watchfiles import watch

    while True:
        watched = _folders(home)
        # Where watching fails, polling is all there is.
        with suppress(OSError, RuntimeError):
            roots = [path for path, _ in watched]
            events = watch(
                *roots, watch_filter=None, debounce=80, step=20, rust_timeout=1000,
                yield_on_timeout=True,
            )  # fmt: skip
            for changes in events if roots else ():
                if changes:
                    stirred.set()
                if _folders(home) != watched:  # a watch goes silent on a folder that is replaced
                    break
        time.sleep(1 if _folders(home) == watched else 0)


def _folders(home: Home) -> list[tuple[str, int]]:
    found = []
    for name in FOLDERS:
        with suppress(OSError):
            found.append((os.path.realpath(home / name), os.stat(home / name).st_ino))
    return found


def _exit_with_input() -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_input, daemon=True).start()
    keep_current(Home(*sys.argv[1:]))
