"""The hooks that speak to the model. They take the index as it is, to keep no turn waiting."""

import os
from contextlib import suppress

from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.model import Session, Transcript
from codex_browser.notes.journal import Journal
from codex_browser.notes.reminders import journal_reminder, lease_reminder
from codex_browser.sources.base import Source
from codex_browser.sources.hooks import Event


def journal(source: Source, event: Event) -> str:
    home = IndexedHome(source)
    if (transcript := _transcript(home, event)) is None:
        raise BrowserError(f"The session {event.session} is not in {source.home.path}.")
    with suppress(BrowserError):  # only its subagents come from the index
        home.refresh()
    return journal_reminder(Journal(home, transcript))


def lease(source: Source, event: Event, most_turns: int, most_compactions: int) -> str:
    if (transcript := _transcript(IndexedHome(source), event)) is None:
        return ""  # its first turn is not stored yet
    if transcript.session.subagent:
        return ""  # its parent would take the handoff for the result of its task
    # The turn that is under way counts once, whether or not it is stored yet.
    kept = [turn for turn in transcript.turns if not turn.undone and turn.passages[0].prompted]
    is_stored = event.turn is not None and any(turn.id == event.turn for turn in kept)
    turns = len(kept)
    if (event.turn or event.starts_turn) and not is_stored:
        turns += 1
    return lease_reminder(turns, transcript.session.compactions, most_turns, most_compactions)


def _transcript(home: IndexedHome, event: Event) -> Transcript | None:
    name = os.path.basename(event.transcript or "")  # the agent may reach its home by a link
    units = home.source.units().units
    files = [u.path for u in units if u.key == event.session or os.path.basename(u.path) == name]
    return home.transcript(Session(event.session, "", 0, 0, files=files)) if files else None
