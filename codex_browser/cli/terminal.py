"""Data to stdout; progress and questions to stderr. Nothing printed can act on a terminal."""

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from codex_browser.codex.home import Home, locate_home
from codex_browser.display import plural, visible
from codex_browser.errors import BrowserError, UsageError
from codex_browser.index.library import Library, NoSuchSessionError
from codex_browser.index.sync import update
from codex_browser.manage.erase_record import record_path
from codex_browser.model import Session


def write(pieces: Iterable[str]) -> None:
    for piece in pieces:
        sys.stdout.buffer.write(piece.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def say(*lines: str) -> None:
    write(f"{visible(line)}\n" for line in lines)


def write_json(pieces: Iterable[str]) -> None:
    # JSON escapes the first block of control characters, but not the second.
    write(re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", each) for each in pieces)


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
    """Without a terminal, what is `risky` needs --yes and the rest goes ahead."""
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
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    try:
        yield lambda done, total: status(f"{label} {done:,} of {total:,}…")
    finally:
        status("")


def home_of(args: Namespace) -> Home:
    return locate_home(args.home, args.codex)


def existing_home(args: Namespace) -> Home:
    """For a command that writes into it, where a mistyped one must not be created."""
    home = home_of(args)
    if not os.path.isdir(home.path):
        raise BrowserError(f"{home.path} does not exist. Name the home with --home or CODEX_HOME.")
    return home


def resolve(library: Library, reference: str) -> Session:
    try:
        return library.resolve(reference)
    except NoSuchSessionError as error:
        from codex_browser.manage.doctor import in_trash

        raise BrowserError(in_trash(library.home, reference) or str(error)) from None


def open_library(args: Namespace, rebuild: bool = False) -> Library:
    home = home_of(args)
    if not getattr(args, "dry_run", False):
        finish_killed_erasure(home)
    library = brought_up_to_date(Library(home), rebuild)
    if gaps := library.unreadable:
        count = plural(len(gaps), "part")
        note(f"{count} of the home could not be read: see `doctor`.", f"  {gaps[0]}")
    return library


def finish_killed_erasure(home: Home) -> None:
    if os.path.exists(record_path(home)):
        from codex_browser.manage.erasing import finish_erasing  # it loads git and the vault

        note(*finish_erasing(home))


def brought_up_to_date(library: Library, rebuild: bool = False) -> Library:
    def changed() -> None:
        if sys.stderr.isatty() and library.refresh():
            show(len(library.sessions) - library.unread, len(library.sessions))

    def waiting() -> None:
        status("Waiting for another codex-browser to finish indexing…")

    with progress("Indexed") as show:
        update(library.home, changed, on_wait=waiting, rebuild=rebuild)
    library.refresh()
    return library
