"""Starting and stopping the process of `watch.py`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from codex_browser.codex.home import Home
from codex_browser.log import open_log


@contextmanager
def background_indexer(home: Home) -> Iterator[IO[bytes]]:
    """Gives the lines that it prints."""
    try:
        with open_log() as log:
            process = _start(home, log.fileno())
    except OSError:  # it can work without a log
        process = _start(home, subprocess.DEVNULL)
    assert process.stdin and process.stdout
    try:
        yield process.stdout
    finally:
        process.stdin.close()
        process.wait()


def _start(home: Home, errors: int) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        # -P: a package in the current directory must not stand in for one of ours.
        [sys.executable, "-P", "-m", "codex_browser.index.watch", *home],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        cwd=os.sep,  # the person's may be removed, and workers cannot start without one
        start_new_session=True,  # out of reach of a Ctrl+C that is meant for Codex
    )
