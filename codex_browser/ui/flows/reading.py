"""Questions that the panes need answered."""

import asyncio
import re

from codex_browser.base.errors import BrowserError
from codex_browser.search.searcher import Search
from codex_browser.ui.dialogs import ask
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.panes.changes import Changes
from codex_browser.ui.steps import transcript_of
from codex_browser.ui.target import Target


async def find(screen: MainScreen, target: Target) -> None:
    def search(text: str) -> Search | None:
        found = screen.state.browser.searcher.search(text)
        # Asking for the matcher here keeps the index's work out of the screen's thread.
        return found if found.query.terms and found.matcher else None

    if answer := await ask(screen, "Find in this session", (), ["Find"], {"Text": ""}):
        found = await asyncio.to_thread(search, answer.values["Text"])
        if screen.session and screen.session.id == target.session.id:
            screen.reader.find(found)
            screen.read()


async def go_to_turn(screen: MainScreen, target: Target) -> None:
    transcript = await transcript_of(screen, target.session)
    title = f"Go to a turn, from 1 to {len(transcript.turns):,}"
    if not transcript.turns:
        raise BrowserError("This session has no turns yet.")
    if answer := await ask(screen, title, (), ["Go"], {"Turn": ""}):
        typed = answer.values["Turn"].strip()
        if not re.fullmatch(r"[0-9]{1,9}", typed):
            raise BrowserError(f"A turn is a number, not “{typed}”.")
        if screen.session and screen.session.id == target.session.id:
            screen.reader.go_to_turn(transcript.turn(int(typed)).number)
            screen.go_to(screen.reader.pane.focused_view)


async def locate(screen: MainScreen, target: Target) -> None:
    fields = {"Directory": target.repository or target.session.cwd or ""}
    if answer := await ask(screen, "Where is the repository now?", (), ["Use it"], fields):
        screen.state.repositories[target.session.id] = answer.values["Directory"]
        screen.reader.switch(Changes).reload()
        screen.read()
