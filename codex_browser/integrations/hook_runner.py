"""What an agent runs: `hook NAME HOME [LIMIT…]`, with the event as JSON on stdin.

It never fails or holds up a turn. What went wrong is kept for `hooks status`.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.changes.checkpoints import name_by_time, take_checkpoint
from codex_browser.changes.git import NoRepositoryError, open_repository, without_gitpython
from codex_browser.sources.hooks import READ_ONLY_VARIABLE, Event

# Under the time-out that the hooks are installed with, after which the agent reports a failure.
GIVE_UP_SECONDS = 10


def run_hook(words: Sequence[str]) -> int:
    if os.environ.get(READ_ONLY_VARIABLE):
        return 0
    try:
        with system.time_limit(GIVE_UP_SECONDS):
            name, home, *limits = words
            event = Event.parse(sys.stdin.buffer.read())
            if context := run(name, home, [int(limit) for limit in limits], event):
                print(event.reply(context))
    except Exception as error:
        with suppress(Exception):
            from codex_browser.integrations.hooks import record_error

            record_error(words[0], words[1], error)
    return 0


def run(name: str, home: str, limits: Sequence[int], event: Event) -> str:
    """Run one hook, and return the text to show the model, if any."""
    if name == "state":
        _note_state(home, event)
        return ""
    if event.subagent:
        return ""
    if name == "checkpoint":
        _checkpoint(event)
        return ""
    from codex_browser.handoffs import reminders
    from codex_browser.sources.registry import home_at, open_source

    source = open_source(home_at(home))
    if name == "journal":
        return reminders.journal(source, event)
    if name == "lease":
        return reminders.lease(source, event, *limits)
    raise BrowserError("There is no such hook.")


def _note_state(home: str, event: Event) -> None:
    from codex_browser.sources import presence
    from codex_browser.sources.registry import home_at

    presence.record(home_at(home), event)


def _checkpoint(event: Event) -> None:
    if event.is_in_mid_turn:
        return
    if not event.cwd:
        raise BrowserError("The agent named no directory.")
    turn = event.turn or name_by_time()
    edge = "start" if event.starts_turn else "end"
    with without_gitpython(), suppress(NoRepositoryError):
        take_checkpoint(open_repository(event.cwd), event.session, turn, edge)
