"""The main screen, which keeps the search box, the list and the open session in step."""

import gc
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.timer import Timer
from textual.widget import AwaitMount
from textual.widgets import Input, Static

from codex_browser.base.errors import BrowserError
from codex_browser.model import Session
from codex_browser.service import attention
from codex_browser.service.health import Monitor
from codex_browser.service.listing import SCOPES, SORTS, Listing, ListRequest
from codex_browser.sources.protocol import Ability
from codex_browser.ui import keys, session_list
from codex_browser.ui.alerts import Alerts
from codex_browser.ui.app_state import AppState
from codex_browser.ui.base_screen import BaseScreen, Handlers
from codex_browser.ui.draw.blocks import joined, plain
from codex_browser.ui.keys import HelpContext, Hint
from codex_browser.ui.line_view import View
from codex_browser.ui.list_feed import TYPING_PAUSE, Feed, Results, is_typed
from codex_browser.ui.list_rows import Folding, Row, root_of
from codex_browser.ui.session_list import SessionList
from codex_browser.ui.widgets import Bar, SearchBox


def _named(*actions: keys.Action) -> list[Hint]:
    return [(action, action.name) for action in actions]


SEARCHING_HINTS = [
    (keys.OPEN, "to the list"),
    (keys.BACK, "clear"),
    (keys.SWITCH, "complete a filter"),
]
MARKED_HINTS = [
    *_named(keys.MARK),
    (keys.MARK_ALL, "all"),
    *_named(keys.ARCHIVE, keys.DELETE, keys.PIN),
    (keys.BACK, "unmark"),
]
EMPTY_HINTS = [*_named(keys.NEW, keys.SEARCH), (keys.BACK, "clear"), *_named(keys.TRASH, keys.QUIT)]
_NEXT_HIT = [(keys.NEXT_HIT, "next hit")]
# The key bar has room for the first few. Help begins with all of them.
_ON_SESSION = (keys.RESUME, keys.NEW, keys.CHANGES, keys.HANDOFF, keys.FORK, keys.DELETE, keys.QUIT)


def _reading_hints(of_pane: Sequence[Hint], has_hits: bool) -> list[Hint]:
    return [
        *_named(keys.BACK),
        *(_NEXT_HIT if has_hits else ()),
        *of_pane,
        (keys.NEXT_TURN, "next turn"),
        (keys.PREVIOUS_TURN, "prev"),
        *_named(keys.RESUME, keys.ZOOM),
    ]


def _job_hints(row: Row | None) -> list[Hint]:
    hints = [(keys.OPEN, "open the job"), *_named(keys.SEARCH, keys.QUIT)]
    if row and row.job and row.job.can_be_dismissed:
        hints[1:1] = _named(keys.DISMISS)
    return hints


def _session_hints(
    session: Session, available: Collection[keys.Action], has_hits: bool, wants_hook: bool
) -> list[Hint]:
    offered = _named(*(action for action in _ON_SESSION if action in available))
    if session.live:
        offered[0] = keys.RESUME, "go to it"
    if session.attention in ("finished", "failure"):
        offered[1:1] = _named(keys.REPLY, keys.REVIEW, keys.DISMISS)
    if wants_hook:
        offered.insert(1, (keys.STATE_HOOK, "install hook"))
    return [*_named(keys.SEARCH), (keys.OPEN, "read"), *(_NEXT_HIT if has_hits else ()), *offered]


if TYPE_CHECKING:
    from codex_browser.ui.session_reader import Reader

# Below this many columns the list and the session take turns.
WIDE_COLUMNS = 100
_STATUS_COLUMNS = 20  # at the least, and before the screen is laid out
# Seconds of rest before the selected session is opened: usually, and in a run of moves.
PREVIEW_DELAY = 0.05
RUN_DELAY = 0.2


class MainScreen(BaseScreen):
    GROUPS = keys.MAIN_GROUPS
    AUTO_FOCUS = "SessionList"

    def __init__(
        self,
        state: AppState,
        monitor: Monitor,
        alerts: Alerts,
        query: str,
        more_handlers: Callable[["MainScreen"], Handlers],
    ) -> None:
        super().__init__(state)
        chosen = state.preferences
        sort = chosen.sort if chosen.sort in SORTS else "activity"
        scope = chosen.scope if chosen.scope in SCOPES else "all"
        first = Results(
            Listing(ListRequest(query, sort, scope), complete=False), Folding(chosen.grouped)
        )
        self.feed = Feed(self, state.browser, monitor, first, self._show)
        self.search_box = SearchBox(state.browser)
        self.sessions = SessionList(state)
        self._more_handlers = more_handlers
        self._status = Bar(id="status")
        self._is_painted = False
        self._moved_at = 0.0
        self._alerts = alerts
        self._preview_timer: Timer | None = None
        self._read_at_once: str | None = query  # if this query turns out to name a line of code

    @cached_property
    def reader(self) -> "Reader":
        """The open session. It is made after the first paint, as that takes 100 ms."""
        from codex_browser.ui.session_reader import Reader

        return Reader(self.state)

    @cached_property
    def _reader_mounted(self) -> AwaitMount:
        stand_in = self.query_one("#stand-in")
        stand_in.display = False
        return self.mount(self.reader, after=stand_in)

    async def prepare_for_actions(self) -> None:
        if not self._is_painted:
            self.feed.finish_starting()
            await self._reader_mounted

    def handlers(self) -> Handlers:
        return super().handlers() | self._more_handlers(self)

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield Bar(id="prompt")
            yield self.search_box
            yield self._status
        yield Horizontal(self.sessions, Static(id="stand-in"), id="body")
        if self.state.is_first_run:
            yield Static(session_list.WELCOME, id="welcome")
        yield self.key_bar

    def on_mount(self) -> None:
        self.query_one("#prompt", Bar).set(plain("/", "heading"))
        self.set_class(self.app.size.width < WIDE_COLUMNS, "narrow")
        self.search_box.insert_text_at_cursor(self.feed.request.query)
        self.feed.start()
        self.call_after_refresh(self._finish_starting)

    async def _finish_starting(self) -> None:
        """Do what can wait until the list is painted."""
        self.feed.finish_starting()
        await self._reader_mounted
        self._is_painted = True
        if not gc.isenabled():  # it was paused for the start
            gc.freeze()
            gc.enable()
        self._preview_soon()
        self.feed.poll()
        self.set_timer(RUN_DELAY, lambda: self._handlers)  # so that the first key need not wait
        # Names, locks and another instance's indexing change without a report.
        self.set_interval(1, self.feed.poll)
        self.set_interval(1, self.sessions.tick)
        self.set_interval(60, self.sessions.relayout)
        self.set_interval(60, self._show_status)  # a rate limit may have expired

    def on_resize(self) -> None:
        self.set_class(self.app.size.width < WIDE_COLUMNS, "narrow")
        self.call_after_refresh(self._show_status)

    # From the search box to the list

    def on_input_changed(self, event: Input.Changed) -> None:
        request = self.feed.request
        if event.value != request.query and event.value == self.search_box.value:
            is_letter = is_typed(request.query, event.value)
            self._preview_soon(TYPING_PAUSE if is_letter else PREVIEW_DELAY)
            self.sessions.stop_reading()
            if self._is_painted:
                self.reader.stop_loading()
            self.feed.ask(replace(request, query=event.value))
        self.show_keys()

    def ask(self, request: ListRequest) -> None:
        self.feed.ask(request)
        self.search_box.value = request.query

    def _show(self, results: Results) -> None:
        before = self.sessions.results.health
        now = results.health
        known = [*before.left_out, *before.problems, *before.unknown_formats]
        problems = [*now.left_out, *now.problems, *now.unknown_formats]
        if news := [problem for problem in problems if problem not in known]:
            self.tell("\n".join(news), "error")
        self.sessions.show(results)
        self._alerts.update(self.sessions.live, results.jobs)
        self.find_awaited()
        self._show_status()
        self.show_keys()
        if self._is_painted and self._preview_timer is None:
            self.call_after_refresh(self._preview_unless_moving)

    def _show_status(self) -> None:
        room = max(_STATUS_COLUMNS, self._status.size.width - 2)
        sessions = self.sessions
        status = session_list.status_text(sessions.results, sessions.limits, self.state, room)
        self._status.set(plain(""), status)

    def expect(self, session_id: str) -> None:
        """Go to a session as soon as it is listed."""
        self.sessions.expect(session_id)
        self._preview_soon()

    def find_awaited(self) -> None:
        """Select the session that a launched agent was to make, if it is listed by now."""
        is_awaited = self.sessions.awaited
        if is_awaited is None:
            return
        for session in self.sessions.listing.known.values():
            if is_awaited(session):
                self.sessions.awaited = None
                self.select(session.id)
                return

    def select(self, session_id: str) -> None:
        """Go to a session, undoing whatever hides it."""
        self._preview_soon()
        if self.sessions.expect(session_id):
            return
        request = replace(self.feed.request, query="")
        known = self.sessions.listing.known
        if session := known.get(session_id):
            archived = request.archived or session.archived
            request = replace(request, scope="all", agent=None, archived=archived)
            is_in_job = any(session_id in job.sessions for job in self.sessions.results.jobs)
            if session.origin or is_in_job:
                self.unfold(root_of(session, known).id)
        self.ask(request)

    def unfold(self, root: str) -> None:
        self.feed.fold(replace(self.feed.folding, unfolded=self.feed.folding.unfolded | {root}))

    # From the list to the reader

    @property
    def session(self) -> Session | None:
        return self.sessions.session

    def on_view_moved(self) -> None:
        self.show_keys()
        is_run = time.monotonic() - self._moved_at < RUN_DELAY
        self._moved_at = time.monotonic()
        self._preview_soon(RUN_DELAY if is_run else PREVIEW_DELAY)

    def _preview_soon(self, delay: float = PREVIEW_DELAY) -> None:
        """Open the selected session after a pause, so that a held key opens none on its way."""
        if self._preview_timer:
            self._preview_timer.stop()
        self._preview_timer = self.set_timer(delay, self.preview)

    def _preview_unless_moving(self) -> None:
        if self._preview_timer is None:
            self.preview()

    def preview(self) -> None:
        if self._preview_timer:
            self._preview_timer.stop()
        self._preview_timer = None
        listing = self.sessions.listing
        row = self.sessions.row
        if row and row.job:
            self.reader.show_text(row.job.preview)
        else:
            self.reader.show(self.session, listing.search, listing.explanation)
        if self.reader.has_landing and listing.request.query == self._read_at_once:
            self._read_at_once = None
            self.read()
        if self.session is None and self.reading and not self.is_filling:
            self.go_to(self.sessions)

    @property
    def is_filling(self) -> bool:
        """Whether an empty list may be about to have sessions."""
        return not self.sessions.listing.complete or bool(self.sessions.results.health.waiting)

    # The focus

    @property
    def reading(self) -> bool:
        return self.has_class("reading")

    def go_to(self, widget: View | Input) -> None:
        self._set_reading(widget not in (self.sessions, self.search_box))
        self.set_class(self.reading and self.has_class("zoomed"), "zoomed")
        self.set_focus(widget)
        self.show_keys()

    def _set_reading(self, is_reading: bool) -> None:
        """Enter or leave a session, which marks it as seen. A preview may have no viewer."""
        if is_reading != self.reading and self.session:
            self.mark_seen(self.session)
        if is_reading and self.state.is_first_run:  # the welcome has been seen by now
            self.query_one("#welcome").display = False
        self.set_class(is_reading, "reading")

    def mark_seen(self, session: Session) -> None:
        """Take a session out of "Finished". If that cannot be stored, dismissing it says why."""
        if session.attention:
            with suppress(BrowserError):
                attention.mark_seen(self.state.browser, [session])
            self.feed.poll()

    def read(self) -> None:
        if self.session:
            self.reader.leave_preview()
            self.go_to(self.reader.pane.views[0])

    def toggle_zoom(self) -> None:
        self.toggle_class("zoomed")
        self.set_focus(self.reader.pane.views[-1])

    def on_descendant_focus(self) -> None:
        self._set_reading(self.focused not in (self.sessions, self.search_box, None))
        self.show_keys()

    def open(self) -> None:
        self.preview()
        row = self.sessions.row
        if self.focused is self.search_box:
            self.go_to(self.sessions)
            self._read_at_once = self.search_box.value
            self.preview()
        elif self.reading:
            if session_id := self.reader.activate():
                self.select(session_id)
            self.go_to(self.reader.pane.focused_view)
        elif row and row.kind == "fold":
            self.unfold(row.root)
        else:
            self.read()

    def back(self) -> None:
        if self.reading and self.has_class("zoomed"):
            self.remove_class("zoomed")
        elif self.reading:
            first = self.reader.pane.views[0]
            self.go_to(self.sessions if self.focused is first else first)
        elif self.sessions.marked and self.focused is not self.search_box:
            self.sessions.mark(set())
            self.show_keys()
        else:
            self.search_box.value = ""
            self.go_to(self.sessions)

    def switch(self) -> None:
        if self.focused is self.search_box and self.search_box.complete():
            return
        self.preview()
        views = [self.sessions, *(self.reader.pane.views if self.session else ())]
        position = views.index(self.focused) + 1 if self.focused in views else 0
        self.go_to(views[position % len(views)])

    def close(self) -> None:
        self.app.exit()

    # The key bar

    def show_keys(self) -> None:
        if self.focused is self.search_box and (words := self.search_box.completions()):
            others = f"  {'  '.join(words[1:])}"
            self.key_bar.set(joined(("tab ", "accent"), words[0], (others, "muted")))
        else:
            is_typing = self.focused is self.search_box and bool(self.search_box.value)
            self.show_hints(self._hints(), with_help=not is_typing)

    def help_context(self) -> HelpContext:
        is_searching = self.focused is self.search_box
        return HelpContext(
            self.menu_items(), self._hints(), has_search=True, is_searching=is_searching
        )

    def _hints(self) -> list[Hint]:
        finding = self.reader.finding if self._is_painted else None
        search = finding or self.sessions.listing.search
        has_hits = bool(search and search.query.terms)
        if self.focused is self.search_box:
            return SEARCHING_HINTS
        if self.reading:
            return _reading_hints(self.reader.pane.HINTS, has_hits)
        if len(self.sessions.marked) == 2:
            return [*_named(keys.COMPARE), *MARKED_HINTS[1:]]
        if self.sessions.marked:
            return MARKED_HINTS
        if self.sessions.is_on_job:
            return _job_hints(self.sessions.row)
        if self.session is None:
            return EMPTY_HINTS
        wants_hook = self.session.state_is_guess and self._takes_hooks(self.session)
        return _session_hints(self.session, self.actions, has_hits, wants_hook)

    def _takes_hooks(self, session: Session) -> bool:
        return not self.state.browser.source_of(session).why_unable(Ability.HOOKS)
