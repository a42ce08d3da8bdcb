"""What Codex runs: `hook NAME HOME [LIMIT…]`, with the event as JSON on stdin.

It never fails or holds up a turn. What went wrong is kept for `hooks status`.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from codex_browser.ids import require_id
from codex_browser.sources.codex.hooks import ERROR_FILE, in_subagent

if TYPE_CHECKING:
    from codex_browser.index.library import Library
    from codex_browser.model import Transcript

Event = dict[str, Any]

# Under the time-out in hooks.json, after which Codex would report a failure.
GIVE_UP_SECONDS = 10


def run_hook(words: Sequence[str]) -> int:
    def give_up(*_: object) -> None:
        raise RuntimeError(f"it took over {GIVE_UP_SECONDS} seconds")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(GIVE_UP_SECONDS)
    try:
        name, home, *limits = words
        event = _read_event()
        context = None if in_subagent(event) else _HOOKS[name](event, home, *map(int, limits))
        if context:
            output = {"hookEventName": event["hook_event_name"], "additionalContext": context}
            print(json.dumps({"hookSpecificOutput": output}))
    except Exception as error:
        with suppress(Exception):
            _log(words, error)
    signal.alarm(0)
    return 0


def _read_event() -> Event:
    event: Event = json.loads(sys.stdin.buffer.read())
    for field in ("session_id", "turn_id"):
        if event.get(field) is not None:
            require_id(event[field])
    return event


def _log(words: Sequence[str], error: Exception) -> None:
    from codex_browser.sources.codex.home import locate_home
    from codex_browser.storage import private_folder, replace_file

    path = os.path.join(private_folder(locate_home(words[1]).data), ERROR_FILE)
    replace_file(path, f"{time.strftime('%F %R')} {words[0]}: {error}".encode(errors="replace"))


def _checkpoint(event: Event, home: str) -> None:
    from codex_browser.changes.checkpoints import take_checkpoint
    from codex_browser.changes.git import NoRepositoryError, open_repository

    edge = "start" if event["hook_event_name"] == "UserPromptSubmit" else "end"
    with suppress(NoRepositoryError):
        take_checkpoint(open_repository(event["cwd"]), event["session_id"], event["turn_id"], edge)


def _open(event: Event, home: str) -> "tuple[Library, Transcript]":
    """Takes the index as it is: bringing it up to date could keep the turn waiting."""
    from codex_browser.errors import BrowserError
    from codex_browser.index.library import Library
    from codex_browser.index.transcript import load_transcript
    from codex_browser.model import Session
    from codex_browser.sources.codex.home import locate_home

    library = Library(locate_home(home))
    with suppress(BrowserError):
        library.refresh()
    session = Session(event["session_id"], "", 0, 0, [event["transcript_path"]])
    return library, load_transcript(library.home, session)


def _journal(event: Event, home: str) -> str:
    from codex_browser.notes.journal import Journal
    from codex_browser.notes.reminders import journal_reminder

    return journal_reminder(Journal(*_open(event, home), timeline=None))


def _lease(event: Event, home: str, most_turns: int, most_compactions: int) -> str:
    from codex_browser.notes.reminders import lease_reminder

    if not os.path.exists(event["transcript_path"] or ""):  # the first turn has no file yet
        return ""
    transcript, starting = _open(event, home)[1], event.get("turn_id")
    others = [t for t in transcript.turns if not t.undone and (not starting or t.id != starting)]
    turns = sum(turn.passages[0].prompted for turn in others) + bool(starting)
    return lease_reminder(turns, transcript.session.compactions, most_turns, most_compactions)


_HOOKS: dict[str, Callable[..., str | None]] = {
    "checkpoint": _checkpoint,
    "journal": _journal,
    "lease": _lease,
}
