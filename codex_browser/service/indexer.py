"""Starts the watcher process for the screen, and reads its reports."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import orjson
from msgspec import Struct

from codex_browser.base import system
from codex_browser.base.log import open_log
from codex_browser.model import Home
from codex_browser.sources.registry import as_arguments


class Report(Struct, frozen=True):
    """A home's index has changed, or cannot be kept current for now."""

    home: str
    problem: str  # empty when all is well


class Indexer:
    """Our end of the pipes to the watcher."""

    def __init__(self, requests: IO[bytes], lines: Iterable[bytes]) -> None:
        self._requests = requests
        self._lines = lines

    def reports(self) -> Iterator[Report]:
        """Yield the watcher's reports until it ends."""
        with suppress(ValueError):  # the pipe was closed on the way out
            for line in self._lines:
                yield Report(*orjson.loads(line))

    def rebuild(self, home: str) -> None:
        """Have a home's index rebuilt, after damage that only reading it shows."""
        with suppress(OSError, ValueError):  # the end of the reports tells of that
            os.write(self._requests.fileno(), orjson.dumps(home) + b"\n")


@contextmanager
def background_indexer(homes: Sequence[Home]) -> Iterator[Indexer]:
    """Keep these homes' indexes current while the block runs."""
    with ExitStack() as stack:
        errors = subprocess.DEVNULL
        with suppress(OSError):  # it can work without a log
            errors = stack.enter_context(open_log()).fileno()
        process = subprocess.Popen(
            system.python_command("codex_browser.service.watcher", *as_arguments(homes)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=os.sep,  # the person's may be removed, and workers cannot start without one
            start_new_session=True,  # out of reach of a Ctrl+C that is meant for an agent
            creationflags=system.NEW_SESSION,
        )
    assert process.stdin and process.stdout
    try:
        yield Indexer(process.stdin, process.stdout)
    finally:
        process.stdin.close()
        process.wait()
