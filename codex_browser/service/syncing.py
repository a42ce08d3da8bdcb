"""The catalogue, joined to the text index and to git. A list needs neither, so load this late."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue import scrubbing
from codex_browser.catalogue.sync import Sync
from codex_browser.changes.changed_files import files_in_git
from codex_browser.model import Home
from codex_browser.search.shard_writer import TantivyIndex
from codex_browser.sources.protocol import Listing, Source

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
    described = [home.agent.name, home.path, home.program, home.cache, home.data]
    process = subprocess.Popen(
        system.python_command("codex_browser.service.scrubber", *described),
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
    """`changed` is called after each step, and `waiting` when another instance is writing."""
    return ScrubbingSync(source, TantivyIndex(), changed, waiting, files_in_git)
