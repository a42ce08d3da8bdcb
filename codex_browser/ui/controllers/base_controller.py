"""What every controller can do: act on the selected session, and open other programs."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec import Struct
from textual.app import SuspendNotSupported

from codex_browser.base import tmux
from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, same_file
from codex_browser.model import Session, Transcript
from codex_browser.service import moving
from codex_browser.service.tmux_window import open_window
from codex_browser.sources.agent_command import Launch, MissingDirectoryError
from codex_browser.sources.protocol import Ability
from codex_browser.ui.base_screen import Handler, Handlers
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.main_screen import MainScreen

T = TypeVar("T")
MakeLaunch = Callable[[str | None], Launch]  # takes another directory, if the recorded one is gone

NO_SESSION = "No session is selected."


class Target(Struct, frozen=True):
    """What an action is for. It is fixed when the key is pressed, whatever the list does after."""

    session: Session
    marked: list[Session]
    turn: int | None  # the current one, once the session is read
    reading: bool  # the focus was in a pane
    repository: str | None  # where the person said that it is now

    @property
    def sessions(self) -> list[Session]:
        return self.marked or [self.session]


class Controller:
    def __init__(self, screen: MainScreen) -> None:
        self.screen = screen
        self.state = screen.state
        self.browser = screen.state.browser

    def handlers(self) -> Handlers:
        """Return the handler of each of its actions. The screen asks once."""
        raise NotImplementedError

    # The selected session

    def on_session(
        self,
        run: Callable[[Target], object],
        needs: Ability | None = None,
        takes_marked: bool = False,
    ) -> Handler:
        """Make the handler of an action on the selected session, or on the marked ones."""
        return Handler(lambda: run(self.target()), partial(self._obstacle, needs, takes_marked))

    def _obstacle(self, needs: Ability | None, takes_marked: bool) -> str | None:
        session = self.screen.session
        if session is None:
            return NO_SESSION
        if takes_marked and self.screen.sessions.marked:
            return None  # the outcome names any marked session that was refused
        if self.screen.sessions.is_on_job:
            return "This is a job. Open it, or choose one of its sessions."
        if needs is None:
            return None
        return self.browser.source_of(session).why_unable(needs)

    def target(self) -> Target:
        screen = self.screen
        assert screen.session
        screen.preview()
        known = screen.sessions.listing.known
        marked = [known[key] for key in sorted(screen.sessions.marked) if key in known]
        repository = self.state.repositories.get(screen.session.id)
        return Target(screen.session, marked, screen.reader.turn, screen.reading, repository)

    def is_still_selected(self, target: Target) -> bool:
        session = self.screen.session
        return session is not None and session.id == target.session.id

    async def transcript_of(self, session: Session) -> Transcript:
        return await asyncio.to_thread(self.browser.transcript, session)

    async def remember_move(self, transcript: Transcript, directory: str) -> Session:
        """Remember where a session's repository is now. Return the session, which has followed."""
        browser = self.browser
        move = await working(
            self.screen,
            "Remembering",
            lambda _: moving.remember_for(browser, transcript, directory),
        )
        count = plural(moving.sessions_moved(browser, move), "session")
        self.screen.tell(f"{move.old} is now {move.new}, for {count}.")
        self.screen.feed.poll()
        return browser.resolve(transcript.session.id)

    # Other programs

    def in_terminal(self, run: Callable[[], T]) -> T | None:
        """Hand the terminal over, and take it back whatever happens. Return None after Ctrl+C."""
        result = None
        failure = None
        try:
            with self.screen.app.suspend(), suppress(KeyboardInterrupt):
                try:  # an exception that left the `with` block would leave the screen unrestored
                    result = run()
                except (BrowserError, OSError) as error:
                    failure = error
        except SuspendNotSupported:
            raise BrowserError("This terminal cannot be handed to another program.") from None
        self.screen.app.refresh(layout=True)
        if failure:
            raise failure
        return result

    async def open_agent(self, make: MakeLaunch) -> Launch | None:
        """Open an agent in a new tmux window, or else in this terminal. Return what was opened."""
        launch = await self._checked_launch(make)
        if launch is None:
            return None
        if launch.warnings:
            title = f"Open {launch.home.agent.title}?"
            if not await ask(self.screen, title, launch.warnings, ["Open"], danger=True):
                return None
        if tmux.is_inside():
            await asyncio.to_thread(open_window, launch)
        else:
            self.in_terminal(partial(_run_here, launch))
        return launch

    async def _checked_launch(self, make: MakeLaunch) -> Launch | None:
        """Make the launch, and ask for another directory for as long as its own is missing."""
        launch = await asyncio.to_thread(make, None)
        while True:
            try:
                launch.check()
                return launch
            except MissingDirectoryError as error:
                title = f"Open {launch.home.agent.title} somewhere else?"
                fields = {"Directory": current_directory()}
                answer = await ask(self.screen, title, [str(error)], ["Open"], fields)
                if answer is None:
                    return None
                launch = make(answer.values["Directory"])

    async def open_new_session(self, make: MakeLaunch) -> None:
        """Open an agent on a new session, and select that once it is listed."""
        known = self.browser.sessions
        began = time.time()
        launch = await self.open_agent(make)
        if launch is None:
            return

        def is_the_new_one(session: Session) -> bool:
            if session.id in known or session.subagent or session.updated_at < began - 1:
                return False
            if session.home != launch.home.path:
                return False
            return same_file(session.cwd or os.sep, launch.directory)

        self.screen.sessions.awaited = is_the_new_one
        self.screen.find_awaited()


def _run_here(launch: Launch) -> None:
    status = launch.run()
    if status:  # its reason is on the terminal, which the screen would cover
        agent = launch.home.agent.title
        with suppress(EOFError):
            input(f"\n{agent} ended with status {status}. Press Enter to go back. ")
