"""Writing a handoff, and starting Codex from one."""

from functools import partial
from pathlib import Path

from codex_browser.changes.timeline import open_timeline
from codex_browser.errors import BrowserError
from codex_browser.notes.editor import edit
from codex_browser.notes.journal import Journal
from codex_browser.notes.record import problems_of
from codex_browser.notes.vault import fresh_session, open_vault, read_handoff, read_note
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.flows.shared import in_terminal, open_codex, transcript_of
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.target import Target

_START, _VERIFY, _EDIT, _BRIEF, _DECISION = "Start fresh", "Verify", "Edit", "Brief", "Decision"


async def write(screen: MainScreen, target: Target) -> None:
    await _review(screen, target, await _handoff(screen, target))


async def fresh(screen: MainScreen, target: Target) -> None:
    await _start(screen, target, verifying=False)


async def verify(screen: MainScreen, target: Target) -> None:
    await _start(screen, target, verifying=True)


async def _start(screen: MainScreen, target: Target, verifying: bool) -> None:
    """With the latest handoff as it stands. Without one, the person sees the new one first."""
    home = screen.library.home
    if saved := open_vault(home).handoffs(target.session.id):
        await open_codex(screen, partial(fresh_session, home, saved[-1], verifying))
    else:
        await write(screen, target)


async def _handoff(screen: MainScreen, target: Target) -> Path:
    """The latest, with whatever was filled in, unless the session has gone on since."""
    vault, session = open_vault(screen.library.home), target.session
    saved = vault.handoffs(session.id)
    if saved and saved[-1].stat().st_mtime > session.updated_at:
        return saved[-1]
    transcript = await transcript_of(screen, session)

    def save(_: object) -> Path:
        with open_timeline(screen.library, transcript, target.repository) as timeline:
            return vault.save(session, vault.draft(Journal(screen.library, transcript, timeline)))

    return await working(screen, "Writing the handoff", save)


async def _review(screen: MainScreen, target: Target, path: Path) -> None:
    home = screen.library.home
    vault = open_vault(home)
    while True:
        try:
            problems = [f"To fill in, {each}" for each in problems_of(read_handoff(path))]
        except BrowserError as error:
            problems = [str(error)]
        lines = [*problems, *[""] * bool(problems), read_note(path).strip(), "", f"Saved as {path}"]
        buttons = [_START, _VERIFY, _EDIT, _BRIEF, _DECISION]
        if not (answer := await ask(screen, "Handoff saved. Start from it?", lines, buttons)):
            return
        if answer.button in (_START, _VERIFY):
            await open_codex(screen, partial(fresh_session, home, path, answer.button == _VERIFY))
            return
        if answer.button != _DECISION:
            in_terminal(
                screen,
                partial(edit, path if answer.button == _EDIT else vault.brief(target.session)),
            )
        elif note := await ask(screen, "Note a decision", (), ["Add"], {"Decision": ""}):
            path = vault.link_decision(target.session, path, note.values["Decision"])
