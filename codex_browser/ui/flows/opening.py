"""Opening the other screens, and going where they point."""

from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.pages.disk import DiskPage
from codex_browser.ui.pages.memories import MemoriesPage
from codex_browser.ui.pages.trash import TrashPage


def trash(screen: MainScreen) -> None:
    screen.app.push_screen(TrashPage(screen.browser.actions))


def disk(screen: MainScreen) -> None:
    def show(query: str | None) -> None:
        if query:
            screen.show_largest(query)

    screen.app.push_screen(DiskPage(screen.browser.actions), show)


def memories(screen: MainScreen) -> None:
    def show(session_id: str | None) -> None:
        if session_id:
            screen.select(session_id)

    selected = screen.session and screen.session.id
    screen.app.push_screen(MemoriesPage(screen.browser.actions, selected), show)
