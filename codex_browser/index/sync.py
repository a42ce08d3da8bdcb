"""Bringing the index up to date, or building it anew when it cannot be trusted."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from codex_browser.codex.home import Home
from codex_browser.errors import BrowserError
from codex_browser.index.catalogue import (
    FILE_NAME,
    Catalogue,
    UnusableIndexError,
    create_catalogue,
    open_catalogue,
)
from codex_browser.sources.codex.rollout.files import all_files, find_rollouts
from codex_browser.storage import exclusively, private_folder, replace_file

if TYPE_CHECKING:
    import threading

_SEAL = "seal"


def is_current(home: Home) -> bool:
    try:
        if not _is_sealed(home.cache):
            return False
        with open_catalogue(home.cache) as catalogue:
            _check_segments(home.cache, catalogue)
            known, unreadable = catalogue.finished_files()
            unlisted = catalogue.unreadable()
    except UnusableIndexError:
        return False
    if known is None or any(os.access(path, os.R_OK) for path in unreadable):
        return False
    unlisted_now: list[str] = []
    files = set(all_files(home.path, unlisted_now))
    if sorted(unlisted_now) != unlisted:
        return False
    # Copies are rare, and finding the keys that reveal them takes as long as listing the files.
    return known == files or (
        len(known) < len(files) and known == set(find_rollouts(home.path).values())
    )


def update(
    home: Home,
    changed: Callable[[], object] = lambda: None,
    *,
    on_wait: Callable[[], object] = lambda: None,
    stirred: "threading.Event | None" = None,
    rebuild: bool = False,
    erase: bool = False,
) -> None:
    """Every step is one transaction, so this can be killed at any moment and run again.

    `changed` is called after each step. With `erase`, nothing of a removed session remains.
    """
    if not (rebuild or erase) and is_current(home):
        return
    try:
        with exclusively(os.path.join(private_folder(home.cache), "lock"), on_wait):
            try:
                _update(home, changed, stirred, rebuild, erase)
            except UnusableIndexError:
                _update(home, changed, stirred, True, erase)
    except OSError as error:
        raise BrowserError(f"Cannot write the index in {home.cache}: {error.strerror}.") from error


def _update(
    home: Home,
    changed: Callable[[], object],
    stirred: "threading.Event | None",
    rebuild: bool,
    erase: bool,
) -> None:
    import threading

    from codex_browser.index.inventory import take_inventory
    from codex_browser.index.merging import tidy
    from codex_browser.index.scheduler import Scheduler

    if rebuild:
        _start_afresh(home.cache)
    with open_catalogue(home.cache) as catalogue:
        if _is_sealed(home.cache):
            os.unlink(os.path.join(home.cache, _SEAL))
        else:
            catalogue.check()
        _check_segments(home.cache, catalogue)
    take_inventory(home, changed)
    Scheduler(home, changed, stirred or threading.Event()).run()
    tidy(home.cache, erase)
    replace_file(os.path.join(home.cache, _SEAL), _stamp(home.cache))


def _start_afresh(folder: str) -> None:
    for name in (_SEAL, f"{FILE_NAME}-journal"):  # a journal would be played back into the new file
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, name))
    create_catalogue(folder)


def _check_segments(folder: str, catalogue: Catalogue) -> None:
    for file, _ in catalogue.segments():
        with suppress(FileNotFoundError):
            stat = os.stat(os.path.join(folder, file.name))
            if (stat.st_size, stat.st_mtime_ns) == (file.size, file.modified_ns):
                continue
        raise UnusableIndexError(f"The index is damaged: {file.name} was changed or removed.")


def _stamp(folder: str) -> bytes:
    stat = os.stat(os.path.join(folder, FILE_NAME))
    return f"{stat.st_size} {stat.st_mtime_ns}".encode()


def _is_sealed(folder: str) -> bool:
    """An update that finishes leaves a seal. One that does not fit means that others wrote here."""
    try:
        with open(os.path.join(folder, _SEAL), "rb") as seal:
            if seal.read() != _stamp(folder):
                raise UnusableIndexError("The index was changed from outside.")
    except FileNotFoundError:
        return False
    return True
