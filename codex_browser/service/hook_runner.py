"""Running a hook. A checkpoint is taken twice a turn, so what only the others need loads late."""

from collections.abc import Sequence
from contextlib import suppress

from codex_browser.base.errors import BrowserError
from codex_browser.changes.checkpoints import name_by_time, take_checkpoint
from codex_browser.changes.git import NoRepositoryError, open_repository
from codex_browser.sources.hooks import Event


def run(name: str, home: str, limits: Sequence[int], event: Event) -> str:
    """Returns what to put before the model, if anything."""
    if name == "state":
        _note_state(home, event)
        return ""
    if event.subagent:
        return ""
    if name == "checkpoint":
        _checkpoint(event)
        return ""
    from codex_browser.service import reminders
    from codex_browser.sources.registry import home_at, open_source

    source = open_source(home_at(home))
    if name == "journal":
        return reminders.journal(source, event)
    if name == "lease":
        return reminders.lease(source, event, *limits)
    raise BrowserError("There is no such hook.")


def _note_state(home: str, event: Event) -> None:
    from codex_browser.sources import state_notes
    from codex_browser.sources.registry import home_at

    state_notes.record(home_at(home), event)


def _checkpoint(event: Event) -> None:
    if event.is_in_mid_turn:
        return
    if not event.cwd:
        raise BrowserError("The agent named no directory.")
    turn = event.turn or name_by_time()
    edge = "start" if event.starts_turn else "end"
    with suppress(NoRepositoryError):
        take_checkpoint(open_repository(event.cwd), event.session, turn, edge)
