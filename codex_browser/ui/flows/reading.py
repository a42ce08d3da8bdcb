"""Questions that the panes need answered."""

import asyncio

from codex_browser.index.library import Library
from codex_browser.index.search import Search
from codex_browser.ui.dialogs import ask
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.target import Target


async def find(screen: MainScreen, target: Target) -> None:
    def search(text: str) -> Search:
        library = Library(screen.library.home)  # the list's belongs to the list's thread
        library.refresh()
        return library.search(text)

    if answer := await ask(screen, "Find in this session", (), ["Find"], {"Text": ""}):
        found = await asyncio.to_thread(search, answer.values["Text"])
        if screen.reader and screen.session and screen.session.id == target.session.id:
            screen.reader.find(found if found.query.terms else None)
            screen.read()
            screen.show_keys()


async def locate(screen: MainScreen, target: Target) -> None:
    fields = {"Directory": target.repository or target.session.cwd or ""}
    answer = await ask(screen, "Where is the repository now?", (), ["Use it"], fields)
    if answer and screen.reader:
        screen.reader.locate_repository(target.session.id, answer.values["Directory"])
        screen.read()
