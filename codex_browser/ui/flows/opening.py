"""Opening the pages, and going where they point."""

from msgspec.structs import replace

from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.pages.disk import DiskPage
from codex_browser.ui.pages.memories import MemoriesPage
from codex_browser.ui.pages.stats import StatsPage
from codex_browser.ui.pages.trash import TrashPage


def trash(screen: MainScreen) -> None:
    screen.app.push_screen(TrashPage(screen.state, on_restored=screen.expect))


def disk(screen: MainScreen) -> None:
    def show_largest(query: str | None) -> None:
        if query:
            request = replace(screen.feed.request, scope="all", agent=None)
            screen.ask(replace(request, query=query, sort="size"))
            screen.go_to(screen.sessions)

    screen.app.push_screen(DiskPage(screen.state), show_largest)


def stats(screen: MainScreen) -> None:
    def show(session_id: str | None) -> None:
        if session_id:
            screen.select(session_id)
            screen.go_to(screen.sessions)

    screen.app.push_screen(StatsPage(screen.state, screen.feed.request.query), show)


def home_in_view(screen: MainScreen) -> IndexedHome:
    """That of the selected session, or else the first."""
    browser = screen.state.browser
    return browser.home_of(screen.session) if screen.session else browser.home


def memories(screen: MainScreen) -> None:
    def show(session_id: str | None) -> None:
        if session_id:
            screen.select(session_id)

    page = MemoriesPage(screen.state, home_in_view(screen), screen.session and screen.session.id)
    screen.app.push_screen(page.set_class(screen.has_class("narrow"), "narrow"), show)
