"""Arranging the list, and marking in it."""

import asyncio

from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.service.choosing import Choice, exact_among
from codex_browser.service.listing import SCOPES, SORTS
from codex_browser.ui.choices import cycled
from codex_browser.ui.main_screen import MainScreen

_UNFINISHED = "The search is not finished yet."


def search(screen: MainScreen) -> None:
    screen.go_to(screen.search_box)
    screen.search_box.select_all()
    screen.feed.warm_up()


def back(screen: MainScreen) -> None:
    """An order that came with a query, as from the disk page, goes with it."""
    had_query, chosen = bool(screen.search_box.value), screen.state.preferences.sort
    screen.back()
    if had_query and not screen.search_box.value and chosen in SORTS:
        screen.ask(replace(screen.feed.request, query="", sort=chosen))


def unfold(screen: MainScreen) -> None:
    if screen.reading:
        screen.reader.step_turn(1)
    elif row := screen.sessions.row:
        screen.unfold(row.root)


def fold(screen: MainScreen) -> None:
    if screen.reading:
        screen.reader.step_turn(-1)
    elif row := screen.sessions.row:
        folding = screen.feed.folding
        screen.feed.fold(replace(folding, unfolded=folding.unfolded - {row.root}))


def mark(screen: MainScreen) -> None:
    sessions = screen.sessions
    if (row := sessions.row) and row.session:
        sessions.mark(sessions.marked ^ {row.key})
    if not screen.reading:
        sessions.steer(lambda port: port.move(1))
    screen.show_keys()


async def mark_all(screen: MainScreen) -> None:
    """Mark the rows that match the query exactly, or unmark them if they are marked."""
    listing = screen.sessions.listing
    if not listing.complete or listing.request != screen.feed.request:
        raise BrowserError(_UNFINISHED)
    choice = Choice(listing.matching)
    if listing.search:
        query = listing.request.query
        choice = await asyncio.to_thread(
            exact_among, screen.state.browser, query, listing.matching, "Nothing was marked."
        )
        if listing.request != screen.feed.request:
            raise BrowserError(_UNFINISHED)
    if listing.closest and not listing.matching:
        raise BrowserError("These are only close to the query. Mark them one by one.")
    chosen = {session.id for session in choice.sessions}
    if chosen == screen.sessions.marked:
        screen.sessions.mark(set())
    else:
        screen.sessions.mark(chosen)
        for note in choice.notes:
            screen.tell(note)
    screen.show_keys()


def next_sort(screen: MainScreen) -> None:
    sort = cycled(list(SORTS), screen.feed.request.sort)
    screen.state.remember(replace(screen.state.preferences, sort=sort))
    screen.feed.ask(replace(screen.feed.request, sort=sort))


def next_scope(screen: MainScreen) -> None:
    scope = cycled(SCOPES, screen.feed.request.scope)
    screen.state.remember(replace(screen.state.preferences, scope=scope))
    screen.feed.ask(replace(screen.feed.request, scope=scope))


def next_agent(screen: MainScreen) -> None:
    names = [None, *(agent.name for agent in screen.state.homes.agents)]
    screen.feed.ask(replace(screen.feed.request, agent=cycled(names, screen.feed.request.agent)))


def toggle_groups(screen: MainScreen) -> None:
    grouped = not screen.feed.folding.grouped
    screen.state.remember(replace(screen.state.preferences, grouped=grouped))
    screen.feed.fold(replace(screen.feed.folding, grouped=grouped))


def toggle_archived(screen: MainScreen) -> None:
    screen.feed.ask(replace(screen.feed.request, archived=not screen.feed.request.archived))


def go_to_origin(screen: MainScreen) -> None:
    origin = screen.session and (screen.session.parent or screen.session.forked_from)
    if not origin:
        raise BrowserError("It is no fork or subagent.")
    if origin not in screen.sessions.listing.known:
        raise BrowserError("Its source is gone.")
    screen.select(origin)
