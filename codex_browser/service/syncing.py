"""Updates the catalogue with the text index and git, and clears removed words from the index.

A list needs none of this, so load it late. Run as a program, it is the scrubber: a detached process
that clears a large index so that no command waits.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from codex_browser.base import log, system
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue import scrubbing
from codex_browser.catalogue.sync import Sync
from codex_browser.changes.changed_files import files_in_git
from codex_browser.model import Home
from codex_browser.search.shard_writer import TantivyIndex
from codex_browser.sources.protocol import Listing, Source
from codex_browser.sources.registry import as_arguments, from_arguments, open_source

# Someone who deletes one session after another should not keep a core busy.
_SCRUB_PAUSE_SECONDS = 300


class ScrubbingSync(Sync):
    """A sync that also clears the words of sessions that have left the home."""

    _next_scrub = 0.0

    def update(self, listing: Listing | None = None) -> None:
        super().update(listing)
        # The index is current either way, and a later update tries again.
        with suppress(BrowserError, OSError):
            self._start_scrub()

    def erase(self) -> None:
        super().erase()
        with self._locked():
            scrubbing.remove_drafts(self._home)

    def finish_scrub(self) -> None:
        """Clear removed words now, however long that takes."""
        with suppress(BrowserError, OSError):
            if scrubbing.bytes_to_scrub(self._home) is not None:
                scrubbing.scrub(self._source, TantivyIndex())

    def _start_scrub(self) -> None:
        size = scrubbing.bytes_to_scrub(self._home)
        if size is None or scrubbing.is_scrubbing(self._home):
            return
        if size <= scrubbing.QUICK_BYTES:
            scrubbing.scrub(self._source, TantivyIndex())
        elif time.monotonic() >= self._next_scrub and os.access(self._home.cache, os.W_OK):
            self._next_scrub = time.monotonic() + _SCRUB_PAUSE_SECONDS
            start_scrubber(self._home)


def start_scrubber(home: Home) -> None:
    process = subprocess.Popen(
        system.python_command("codex_browser.service.syncing", *as_arguments([home])),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=os.sep,
        start_new_session=True,
        creationflags=system.NEW_SESSION,
    )
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie


def sync_of(
    source: Source,
    changed: Callable[[], object] = lambda: None,
    waiting: Callable[[], object] = lambda: None,
) -> ScrubbingSync:
    """Return the writer of a home's index.

    `changed` is called after each step, and `waiting` when another instance is writing.
    """
    return ScrubbingSync(source, TantivyIndex(), changed, waiting, files_in_git)


def _run_scrubber(home: Home) -> None:
    system.lower_priority()
    try:
        scrubbing.scrub(open_source(home), TantivyIndex())
    except Exception as error:  # a later update starts it again
        log.record(error)


if __name__ == "__main__":
    _run_scrubber(*from_arguments(sys.argv[1:]))
