"""Driving the app through Textual's Pilot, with its real indexer process."""

import asyncio
import time
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from codex_browser.base.log import log_path
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.service.browser import Browser
from codex_browser.service.indexer import background_indexer
from codex_browser.service.scope import ScopeRequest, find_scope
from codex_browser.ui.app import BrowserApp


class Screen:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.main = app, pilot, app.main
        self.browser = app.state.browser

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def titles(self):
        return [row.session.title for row in self.main.sessions.rows if row.session]

    @property
    def selected(self):
        return self.main.session and self.main.session.title

    @property
    def turn(self):
        return self.main.reader.turn

    @property
    def opened(self):
        """The id of the session in the reader."""
        return self.main.reader.transcript and self.main.reader.transcript.session.id

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        await self.pilot.press(*text)

    async def search(self, query):
        await self.press("/")
        self.main.search_box.value = query
        listing = lambda: self.main.sessions.listing  # noqa: E731
        await self.until(lambda: listing().request.query == query and listing().complete)
        await self.press("enter")

    async def until(self, holds, what="it", timeout=30):
        deadline = time.monotonic() + timeout
        while not holds():
            assert self.app.is_running, "the app stopped"
            assert time.monotonic() < deadline, f"{what} never happened:\n{self.text}"
            await asyncio.sleep(0.05)  # each look draws the whole screen

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts), f"seeing {texts}")

    async def loses(self, text):
        await self.until(lambda: text not in self.text, f"losing {text!r}")

    async def loaded(self):
        """Until the selected session is in the reader."""
        await self.until(lambda: self.opened and self.opened == self.main.session.id, "loading")
        await self.pilot.pause()


@asynccontextmanager
async def open_screen(
    path=None, size=(120, 36), query="", codex=None, indexed=True, added=(), sources=(), scope=None
):
    """`added` are the folders of more homes, and `sources` homes that are only in this process."""
    request = ScopeRequest(path and str(path), list(map(str, added)), program=codex and str(codex))
    scope = scope or find_scope(request)
    if indexed:
        Browser(scope).update()
    browser = Browser(scope)
    for source in sources:
        browser.sync(source).update()
        browser.library.homes.append(IndexedHome(source))
    browser.scope = replace(scope, homes=[*scope.homes, *(source.home for source in sources)])
    with background_indexer(scope.homes) as indexer:
        app = BrowserApp(browser, indexer, query)
        async with app.run_test(size=size, notifications=True) as pilot:
            yield Screen(app, pilot)
    # The screen outlives a bug, so a test would not notice one.
    logged = Path(log_path()).read_text()
    assert " CRITICAL " not in logged, logged
