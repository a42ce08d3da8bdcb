"""Writing a handoff, and starting a session from one."""

from functools import partial
from pathlib import Path

from codex_browser.notes.editor import edit
from codex_browser.notes.vault import read_note
from codex_browser.service import handoffs
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.flows.starting import open_new
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.steps import in_terminal, transcript_of
from codex_browser.ui.target import Target

_START, _VERIFY, _EDIT, _BRIEF, _DECISION = "Start fresh", "Verify", "Edit", "Brief", "Decision"


async def write(screen: MainScreen, target: Target) -> None:
    transcript = await transcript_of(screen, target.session)

    def save(_: object) -> Path:
        return handoffs.current_handoff(screen.state.browser, transcript, target.repository)

    await _review(screen, target, await working(screen, "Writing the handoff", save))


async def fresh(screen: MainScreen, target: Target) -> None:
    await _start_from_latest(screen, target, verifying=False)


async def verify(screen: MainScreen, target: Target) -> None:
    await _start_from_latest(screen, target, verifying=True)


async def _start_from_latest(screen: MainScreen, target: Target, verifying: bool) -> None:
    """With the latest handoff as it stands. Without one, the person sees the new one first."""
    if saved := handoffs.vault_of(screen.state.browser, target.session).handoffs(target.session.id):
        await _start(screen, target, saved[-1], verifying)
    else:
        await write(screen, target)


async def _start(screen: MainScreen, target: Target, path: Path, verifying: bool) -> None:
    browser = screen.state.browser
    await open_new(
        screen, partial(handoffs.fresh_session, browser, target.session, path, verifying)
    )


async def _review(screen: MainScreen, target: Target, path: Path) -> None:
    vault = handoffs.vault_of(screen.state.browser, target.session)
    buttons = [_START, _VERIFY, _EDIT, _BRIEF, _DECISION]
    while answer := await ask(screen, "Handoff saved. Start from it?", _lines(path), buttons):
        if answer.button in (_START, _VERIFY):
            await _start(screen, target, path, verifying=answer.button == _VERIFY)
            return
        if answer.button == _EDIT:
            in_terminal(screen, partial(edit, path))
        elif answer.button == _BRIEF:
            in_terminal(screen, partial(edit, vault.brief(target.session)))
        elif note := await ask(screen, "Note a decision", (), ["Add"], {"Decision": ""}):
            path = vault.link_decision(target.session, path, note.values["Decision"])


def _lines(path: Path) -> list[str]:
    record, problems = handoffs.inspect(path)
    lines = [f"To fill in, {problem}" if record else problem for problem in problems]
    if lines:
        lines.append("")
    return [*lines, read_note(path).strip(), "", f"Saved as {path}"]
