"""Questions that the panes need answered."""

import asyncio

from codex_browser.search.search import Search
from codex_browser.ui.dialogs import ask
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.panes.changes import Changes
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


async def locate(screen: MainScreen, target: Target) -> None:
    fields = {"Directory": target.repository or target.session.cwd or ""}
    if answer := await ask(screen, "Where is the repository now?", (), ["Use it"], fields):
        screen.state.repositories[target.session.id] = answer.values["Directory"]
        screen.reader.switch(Changes).reload()
        screen.read()
