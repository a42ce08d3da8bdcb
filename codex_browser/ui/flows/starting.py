"""Opening an agent on a session that it has yet to make."""

import os
import time
from collections.abc import Callable

from codex_browser.base.files import same_file
from codex_browser.model import Session
from codex_browser.sources.launch import Launch
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.steps import open_agent


async def open_new(screen: MainScreen, make: Callable[[str | None], Launch]) -> None:
    """The cursor goes to it once it is listed, which may be only after its first prompt."""
    known, began = screen.state.browser.sessions, time.time()
    if not (launch := await open_agent(screen, make)):
        return

    def is_it(session: Session) -> bool:
        if session.id in known or session.subagent or session.updated_at < began - 1:
            return False
        return session.home == launch.home.path and same_file(
            session.cwd or os.sep, launch.directory
        )

    screen.sessions.awaited = is_it
    screen.find_awaited()
