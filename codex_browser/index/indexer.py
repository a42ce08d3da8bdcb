"""Starting and stopping the process of `watch.py`."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from codex_browser.codex.home import Home


@contextmanager
def background_indexer(home: Home) -> Iterator[IO[bytes]]:
    """Gives the lines that it prints."""
    process = subprocess.Popen(
        # -P: a package in the current directory must not stand in for one of ours.
        [sys.executable, "-P", "-m", "codex_browser.index.watch", *home],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of reach of a Ctrl+C that is meant for Codex
    )
    assert process.stdin and process.stdout
    try:
        yield process.stdout
    finally:
        process.stdin.close()
        process.wait()
