"""Searching, arranging and marking the list, and opening the pages from it."""

import asyncio

from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.jobs.listing import mark_job_seen
from codex_browser.manage.selection import Choice, exact_among
from codex_browser.service import attention
from codex_browser.service.listing import SCOPES, SORTS
from codex_browser.sources.protocol import Ability
from codex_browser.ui import keys
from codex_browser.ui.base_screen import Handler, Handlers
from codex_browser.ui.controllers.base_controller import Controller
from codex_browser.ui.list_rows import Row, folded_with
from codex_browser.ui.pages.memories_page import MemoriesPage
from codex_browser.ui.pages.stats_page import StatsPage
from codex_browser.ui.pages.storage_pages import DiskPage, TrashPage
from codex_browser.ui.widgets import cycled

_UNFINISHED = "The search is not finished yet."


class ListController(Controller):
    def handlers(self) -> Handlers:
        return {
            keys.OPEN: Handler(self.open_row),
            keys.BACK: Handler(self.back),
            keys.SEARCH: Handler(self.search),
            keys.UNFOLD: Handler(self.unfold),
            keys.FOLD: Handler(self.fold),
            keys.ORIGIN: Handler(self.go_to_origin),
            keys.MARK: Handler(self.mark),
            keys.MARK_ALL: Handler(self.mark_all),
            keys.DISMISS: Handler(self.dismiss),
            keys.SORT: Handler(self.next_sort),
            keys.SCOPE: Handler(self.next_scope),
            keys.AGENT: Handler(self.next_agent),
            keys.GROUP: Handler(self.toggle_groups),
            keys.SHOW_ARCHIVED: Handler(self.toggle_archived),
            keys.TRASH: Handler(self.open_trash),
            keys.STATS: Handler(self.open_stats),
            keys.DISK: Handler(self.open_disk_use),
            keys.MEMORIES: Handler(self.open_memories, self._why_no_memories),
        }

    # Moving about

    def open_row(self) -> None:
        """Open a job's page from its row, and anything else as usual."""
        screen = self.screen
        row = screen.sessions.row
        if not (row and row.job and screen.focused is screen.sessions):
            screen.open()
            return
        from codex_browser.ui.pages.job_page import JobPage  # it loads all of jobs

        screen.app.push_screen(JobPage(self.state, row.job.id))
        if row.job.state != "running" and not row.job.has_work_to_merge:
            mark_job_seen(row.job)

    def back(self) -> None:
        """Go back. An order that came with a query, as from the disk page, is cleared with it."""
        screen = self.screen
        had_query = bool(screen.search_box.value)
        screen.back()
        usual_sort = self.state.preferences.sort
        if had_query and not screen.search_box.value and usual_sort in SORTS:
            screen.ask(replace(screen.feed.request, query="", sort=usual_sort))

    def search(self) -> None:
        self.screen.go_to(self.screen.search_box)
        self.screen.search_box.select_all()
        self.screen.feed.warm_up()

    def unfold(self) -> None:
        if self.screen.reading:
            self.screen.reader.step_turn(1)
        elif row := self.screen.sessions.row:
            self.screen.unfold(row.root)

    def fold(self) -> None:
        if self.screen.reading:
            self.screen.reader.step_turn(-1)
        elif row := self.screen.sessions.row:
            folding = self.screen.feed.folding
            roots = folded_with(row.root, self.screen.sessions.results.jobs)
            self.screen.feed.fold(replace(folding, unfolded=folding.unfolded - roots))

    def go_to_origin(self) -> None:
        session = self.screen.session
        origin = session and (session.parent or session.forked_from)
        if not origin:
            raise BrowserError("It is no fork or subagent.")
        if origin not in self.screen.sessions.listing.known:
            raise BrowserError("Its source is gone.")
        self.screen.select(origin)

    def dismiss(self) -> None:
        """Take the marked sessions, or the row, out of "Finished" or "Needs you"."""
        sessions = self.screen.sessions
        row = sessions.row
        if sessions.marked:
            marked = [session for session in sessions.live if session.id in sessions.marked]
            attention.mark_seen(self.browser, marked)
            sessions.mark(set())
        elif row:
            self._dismiss_row(row)
            if not self.screen.reading:
                sessions.steer(lambda port: port.move(1))  # or the cursor would go down with it
        self.screen.feed.poll()

    def _dismiss_row(self, row: Row) -> None:
        job = row.job
        session = row.session
        if (job and job.state == "waiting") or (session and session.state == "approval"):
            raise BrowserError("It stays here until you answer it.")
        if job and job.can_be_dismissed:
            mark_job_seen(job)
        elif session and session.attention:
            attention.mark_seen(self.browser, [session])
        else:
            raise BrowserError("Only what has just finished or failed can be dismissed.")

    # Marking

    def mark(self) -> None:
        sessions = self.screen.sessions
        row = sessions.row
        if row and row.session:
            sessions.mark(sessions.marked ^ {row.key})
        if not self.screen.reading:
            sessions.steer(lambda port: port.move(1))
        self.screen.show_keys()

    async def mark_all(self) -> None:
        """Mark the rows that match the query exactly, or unmark them if they are marked."""
        screen = self.screen
        listing = screen.sessions.listing
        if not listing.complete or listing.request != screen.feed.request:
            raise BrowserError(_UNFINISHED)
        choice = Choice(listing.matching)
        if listing.search:
            query = listing.request.query
            choice = await asyncio.to_thread(
                exact_among, self.browser, query, listing.matching, "Nothing was marked."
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

    # Arranging

    def next_sort(self) -> None:
        feed = self.screen.feed
        sort = cycled(list(SORTS), feed.request.sort)
        self.state.remember(replace(self.state.preferences, sort=sort))
        feed.ask(replace(feed.request, sort=sort))

    def next_scope(self) -> None:
        feed = self.screen.feed
        scope = cycled(SCOPES, feed.request.scope)
        self.state.remember(replace(self.state.preferences, scope=scope))
        feed.ask(replace(feed.request, scope=scope))

    def next_agent(self) -> None:
        feed = self.screen.feed
        names = [None, *(agent.name for agent in self.state.homes.agents)]
        feed.ask(replace(feed.request, agent=cycled(names, feed.request.agent)))

    def toggle_groups(self) -> None:
        feed = self.screen.feed
        grouped = not feed.folding.grouped
        self.state.remember(replace(self.state.preferences, grouped=grouped))
        feed.fold(replace(feed.folding, grouped=grouped))

    def toggle_archived(self) -> None:
        feed = self.screen.feed
        feed.ask(replace(feed.request, archived=not feed.request.archived))

    # Pages

    def open_trash(self) -> None:
        self.screen.app.push_screen(TrashPage(self.state, on_restored=self.screen.expect))

    def open_disk_use(self) -> None:
        self.screen.app.push_screen(DiskPage(self.state), self._list_largest)

    def _list_largest(self, query: str | None) -> None:
        if query and query in self.screen.sessions.listing.known:  # a session's id
            self.screen.select(query)
            self.screen.go_to(self.screen.sessions)
        elif query:
            request = self.screen.feed.request
            self.screen.ask(replace(request, query=query, sort="size", scope="all", agent=None))
            self.screen.go_to(self.screen.sessions)

    def open_stats(self) -> None:
        request = self.screen.feed.request
        listing = self.screen.sessions.listing
        has_only_closest = listing.request == request and not listing.matching
        page = StatsPage(self.state, request.query, listing.closest if has_only_closest else ())
        self.screen.app.push_screen(page, self._go_to_session)

    def open_memories(self) -> None:
        session = self.screen.session
        page = MemoriesPage(self.state, self._home_in_view(), session.id if session else None)
        page.set_class(self.screen.has_class("narrow"), "narrow")
        self.screen.app.push_screen(page, self._go_to_session)

    def _go_to_session(self, session_id: str | None) -> None:
        if session_id:
            self.screen.select(session_id)
            self.screen.go_to(self.screen.sessions)

    def _why_no_memories(self) -> str | None:
        return self._home_in_view().source.why_unable(Ability.MEMORIES)

    def _home_in_view(self) -> IndexedHome:
        """Return the home of the selected session, or else the first."""
        session = self.screen.session
        return self.browser.home_of(session) if session else self.browser.home
