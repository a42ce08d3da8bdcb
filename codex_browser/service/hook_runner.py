"""Running a hook. A checkpoint is taken twice a turn, so what only the others need loads late."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from codex_browser.changes.checkpoints import take_checkpoint
from codex_browser.changes.git import NoRepositoryError, open_repository
from codex_browser.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources import registry
from codex_browser.sources.hooks import Event
from codex_browser.storage import private_folder, read_text, replace_file

_ERROR_FILE = "last-hook-error.txt"  # in our data folder


def run(name: str, home: str, limits: Sequence[int], event: Event) -> str:
    """Returns what to put before the model, if anything."""
    if event.in_subagent:
        return ""
    if name == "checkpoint":
        _checkpoint(event)
        return ""
    from codex_browser.service import reminders

    source = registry.open_source(_home_at(home))
    if name == "journal":
        return reminders.journal(source, event)
    if name == "lease":
        return reminders.lease(source, event, *limits)
    raise BrowserError("There is no such hook.")


def _checkpoint(event: Event) -> None:
    if not (event.cwd and event.turn):
        raise BrowserError("The agent named no directory, or no turn.")
    edge = "start" if event.starts_turn else "end"
    with suppress(NoRepositoryError):
        take_checkpoint(open_repository(event.cwd), event.session, event.turn, edge)


def _home_at(path: str) -> Home:
    return registry.make_home(registry.recognise(path) or registry.DRIVERS[0], path)


def record_error(name: str, home: str, error: Exception) -> None:
    path = os.path.join(private_folder(_home_at(home).data), _ERROR_FILE)
    replace_file(path, f"{time.strftime('%F %R')} {name}: {error}".encode(errors="replace"))


def last_error(home: Home) -> str | None:
    path = os.path.join(home.data, _ERROR_FILE)
    return read_text(path) if os.path.exists(path) else None
