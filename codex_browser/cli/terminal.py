"""Data to stdout; progress and questions to stderr. Nothing printed can act on a terminal."""

import json
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError, UsageError


def write(pieces: Iterable[str]) -> None:
    for piece in pieces:
        sys.stdout.buffer.write(piece.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def say(*lines: str) -> None:
    write(f"{visible(line)}\n" for line in lines)


def write_json(pieces: Iterable[str]) -> None:
    # JSON escapes the first block of control characters, but not the second.
    write(re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", piece) for piece in pieces)


def report(args: Namespace, data: object, lines: Iterable[str]) -> None:
    if args.json:
        write_json([json.dumps(data, ensure_ascii=False), "\n"])
    else:
        say(*lines)


def note(*lines: str) -> None:
    for line in lines:
        print(visible(line), file=sys.stderr)


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(
    args: Namespace, question: str, details: Iterable[str] = (), risky: bool = True
) -> None:
    """Ask the user to confirm. Without a terminal, only what is `risky` needs --yes."""
    if args.yes or not (risky or is_interactive()):
        return
    note(*details)
    if not is_interactive():
        raise UsageError(f"{question} There is no terminal to ask, so add --yes.")
    if not agrees(question):
        raise BrowserError("Cancelled.")


def agrees(question: str) -> bool:
    return ask(f"{question} [y/N]").lower() in ("y", "yes")


def ask(question: str) -> str:
    """Empty if there is no one to ask."""
    if not is_interactive():
        return ""
    print(visible(question), end=" ", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def status(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


@contextmanager
def waiting(text: str) -> Iterator[None]:
    status(text)
    try:
        yield
    finally:
        status("")


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    try:
        yield lambda done, total: status(f"{label} {done:,} of {total:,}…")
    finally:
        status("")
