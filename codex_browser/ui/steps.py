"""Steps that several flows and pages take."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from textual.app import SuspendNotSupported

from codex_browser.base import tmux
from codex_browser.base.display import one_line, plural, size
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory
from codex_browser.manage.tally import Progress
from codex_browser.model import Session, Transcript
from codex_browser.service.managing import Outcome
from codex_browser.service.window import open_window
from codex_browser.sources.launch import Launch, MissingDirectoryError
from codex_browser.ui import keys
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.keyed import KeyedScreen

T = TypeVar("T")


async def transcript_of(screen: KeyedScreen, session: Session) -> Transcript:
    return await asyncio.to_thread(screen.state.browser.transcript, session)


def in_terminal(screen: KeyedScreen, run: Callable[[], T]) -> T | None:
    """Hand the terminal over, and take it back whatever happens. None after Ctrl+C."""
    result, failure = None, None
    try:
        with screen.app.suspend(), suppress(KeyboardInterrupt):
            try:  # an exception that left the `with` block would leave the screen unrestored
                result = run()
            except (BrowserError, OSError) as error:
                failure = error
    except SuspendNotSupported:
        raise BrowserError("This terminal cannot be handed to another program.") from None
    screen.app.refresh(layout=True)
    if failure:
        raise failure
    return result


async def open_agent(screen: KeyedScreen, make: Callable[[str | None], Launch]) -> Launch | None:
    """`make` takes another directory, if the recorded one is gone. Returns what was opened."""
    launch = await asyncio.to_thread(make, None)
    agent = launch.home.agent.title
    while True:
        try:
            launch.check()
            break
        except MissingDirectoryError as error:
            fields = {"Directory": current_directory()}
            answer = await ask(
                screen, f"Open {agent} somewhere else?", [str(error)], ["Open"], fields
            )
            if answer is None:
                return None
            launch = make(answer.values["Directory"])
    if tmux.is_inside():
        await asyncio.to_thread(open_window, launch)
        return launch

    def run() -> None:
        if status := launch.run():  # its reason is on the terminal, which the screen would cover
            with suppress(EOFError):
                input(f"\n{agent} ended with status {status}. Press Enter to go back. ")

    in_terminal(screen, run)
    return launch


async def carry_through(
    screen: KeyedScreen, label: str, job: Callable[[Progress], Outcome]
) -> Outcome:
    """Run an action, say how it went, and keep it to be undone."""
    outcome = await working(screen, label, job)
    done = outcome.done
    what = f"“{one_line(done[0].title, 40)}”" if len(done) == 1 else plural(len(done), "session")
    freed = f" ({size(outcome.bytes)})" if outcome.verb in ("Trashed", "Deleted") else ""
    said = f"{outcome.verb} {what}{freed}."
    if done:
        screen.state.undo = outcome.undo
    if outcome.failed:
        lines = [f"{one_line(session.title, 60)}\n  {why}" for session, why in outcome.failed]
        failed = f"{plural(len(lines), 'session')} could not be changed."
        await ask(
            screen, f"{said} {failed}" if done else failed, [*lines, *outcome.notes], danger=True
        )
    elif outcome.notes:
        await ask(screen, said, outcome.notes)
    else:
        can_undo = outcome.undo and keys.UNDO in screen.actions
        key = screen.state.keymap.hint(keys.UNDO)
        screen.tell(f"{said} {key} undoes it." if can_undo else said)
    return outcome
