"""Steps that several flows take."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from textual.app import SuspendNotSupported

from codex_browser.display import one_line, plural, size
from codex_browser.errors import BrowserError
from codex_browser.index.transcript import Transcript, load_transcript
from codex_browser.manage.actions import Outcome, Progress
from codex_browser.model import Session
from codex_browser.sources.codex.launch import Launch, MissingDirectoryError
from codex_browser.storage import current_directory
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.keyed import KeyedScreen


async def transcript_of(screen: KeyedScreen, session: Session) -> Transcript:
    return await asyncio.to_thread(load_transcript, screen.browser.home, session)


def in_terminal(screen: KeyedScreen, run: Callable[[], object]) -> None:
    """Hand the terminal over, and take it back whatever happens."""
    failure = None
    try:
        with screen.app.suspend():
            try:  # an exception that left the `with` block would leave the screen unrestored
                run()
            except (BrowserError, OSError, KeyboardInterrupt) as error:
                failure = error
    except SuspendNotSupported:
        raise BrowserError("This terminal cannot be handed to another program.") from None
    screen.app.refresh(layout=True)
    if failure and not isinstance(failure, KeyboardInterrupt):
        raise failure


async def open_codex(screen: KeyedScreen, make: Callable[[str | None], Launch]) -> None:
    """`make` takes another directory, if the recorded one is gone."""
    launch = make(None)
    while True:
        try:
            launch.check()
            break
        except MissingDirectoryError as error:
            fields = {"Directory": current_directory()}
            answer = await ask(screen, "Open Codex somewhere else?", [str(error)], ["Open"], fields)
            if answer is None:
                return
            launch = make(answer.values["Directory"])

    def run() -> None:
        if status := launch.run():  # its reason is on the terminal, which the screen would cover
            with suppress(EOFError):
                input(f"\nCodex ended with status {status}. Press Enter to go back. ")

    in_terminal(screen, run)


async def carry_through(
    screen: KeyedScreen, label: str, job: Callable[[Progress], Outcome]
) -> Outcome:
    """Run an action, say how it went, and keep it to be undone."""
    outcome, main = await working(screen, label, job), screen.browser.main
    done = outcome.done
    what = f"“{one_line(done[0].title, 40)}”" if len(done) == 1 else plural(len(done), "session")
    freed = f" ({size(sum(s.bytes for s in done))})" * (outcome.verb in ("Trashed", "Deleted"))
    said = f"{outcome.verb} {what}{freed}."
    if done:
        main.last_outcome = outcome
        main.sessions.mark(main.sessions.marked - {session.id for session in done})
        main.index_changed()
    if outcome.failed:
        lines = [f"{one_line(session.title, 60)}\n  {why}" for session, why in outcome.failed]
        failed = f"{plural(len(lines), 'session')} could not be changed."
        await ask(
            screen, f"{said} {failed}" if done else failed, [*lines, *outcome.notes], danger=True
        )
    elif outcome.notes:
        await ask(screen, said, outcome.notes)
    else:
        can_undo = outcome.undo and screen is main
        screen.tell(f"{said} {screen.key_for('undo')} undoes it." if can_undo else said)
    return outcome
