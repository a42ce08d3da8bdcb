"""The search box, the list and the session beside it. It alone knows which session is selected."""

import gc
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.timer import Timer
from textual.widgets import Input

from codex_browser.errors import BrowserError
from codex_browser.index.library import Library
from codex_browser.model import Home, Session
from codex_browser.settings import Habits
from codex_browser.ui import messages
from codex_browser.ui.bar import Bar
from codex_browser.ui.draw.text import joined, plain
from codex_browser.ui.feed import Listing, Request, listings, warm_up
from codex_browser.ui.keyed import KeyedScreen
from codex_browser.ui.keys import Action
from codex_browser.ui.lanes import Lane
from codex_browser.ui.listing import SCOPES, SORTS, root_of
from codex_browser.ui.search_box import SearchBox
from codex_browser.ui.session_list import SessionList
from codex_browser.ui.target import Target
from codex_browser.ui.view import View

if TYPE_CHECKING:
    from codex_browser.manage.actions import Outcome
    from codex_browser.ui.reader import Reader

# Below this many columns the list and the session take turns.
WIDE_COLUMNS = 100
# Seconds of rest before the selected session is opened: usually, in a run of moves, and in typing.
PREVIEW_DELAY, RUN_DELAY, TYPING_DELAY = 0.05, 0.2, 0.3


def _after(choices: Iterable[str], current: str) -> str:
    ring = list(choices)
    return ring[(ring.index(current) + 1) % len(ring)]


class MainScreen(KeyedScreen):
    KIND = "main"
    AUTO_FOCUS = "SessionList"

    def __init__(self, actions: dict[str, Action], home: Home, habits: Habits, query: str) -> None:
        super().__init__(actions)
        self.library = Library(home)
        sort = habits.sort if habits.sort in SORTS else "activity"
        scope = habits.scope if habits.scope in SCOPES else "all"
        self.request = Request(query, sort, scope, habits.grouped)
        self.search_box, self.sessions = SearchBox(self.library), SessionList()
        self.reader: Reader | None = None  # it is slow to import, so it comes after the first paint
        self.last_outcome: Outcome | None = None
        self._status = Bar(id="status")
        self._lane = Lane(self, self._show, lambda error: self._note_problem(str(error)))
        self._problem: str | None = None  # with the index; None until the indexer has reported
        self._wanted: str | None = None
        self._moved_at = 0.0
        self._preview_timer: Timer | None = None

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield Bar(id="prompt")
            yield self.search_box
            yield self._status
        yield Horizontal(self.sessions, id="body")
        yield self.keys

    def on_mount(self) -> None:
        self.query_one("#prompt", Bar).set(plain("/", "heading"))
        self.set_class(self.app.size.width < WIDE_COLUMNS, "narrow")
        self.search_box.insert_text_at_cursor(self.request.query)
        first = Listing(self.request)
        if not self.request.query:  # without a thread, so that the first paint has the list
            with suppress(BrowserError):
                first = next(listings(self.library, self.request, self._listing), first)
        self._show(first)
        self.call_after_refresh(self._finish_starting)

    async def _finish_starting(self) -> None:
        from codex_browser.ui.reader import Reader

        if not self.is_attached:  # the person has quit already
            return
        reader = Reader(self.library)
        await self.query_one("#body").mount(reader)
        self.reader = reader  # only now: a pane that is focused before it is mounted swallows keys
        self._preview()
        self._list()
        # Names, locks and another instance's indexing change without a report.
        self.set_interval(1, partial(self._list, supersede=False))
        self.set_interval(60, self.sessions.relayout)

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width < WIDE_COLUMNS, "narrow")

    # The list

    def index_changed(self, problem: str | None = None) -> None:
        """`problem` is the indexer's report, which is empty when all is well."""
        self._note_problem(self._problem if problem is None else problem)
        self._list(supersede=False)

    def _note_problem(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            self.tell(problem, "error")
        self._problem = problem
        self._show_status()

    def _list(self, supersede: bool = True, **changes: Any) -> None:
        self.request = self.request._replace(**changes)
        self._lane.submit(partial(listings, self.library, self.request, self._listing), supersede)

    def _listing(self) -> Listing:
        return self.sessions.listing

    def _show(self, listing: Listing) -> None:
        arrived = any(row.key == self._wanted for row in listing.rows) if self._wanted else False
        self.sessions.show(listing, self._wanted if arrived else None)
        self._wanted = None if arrived else self._wanted
        self._show_status()
        if self._preview_timer is None:
            self._preview_soon()

    def _show_status(self) -> None:
        listing = self.sessions.listing
        self._status.set(plain(""), messages.status(listing, self._problem))
        if not listing.rows:
            self.sessions.say(*messages.nothing_listed(self, listing, self._problem))
        self.show_keys()

    def show_keys(self) -> None:
        if self.focused is self.search_box and (found := self.search_box.completions()):
            others = f"  {'  '.join(found[1:])}"
            self.keys.set(joined(("tab ", "accent"), found[0], (others, "muted")))
        else:
            self.show_hints(messages.hints(self))

    @property
    def session(self) -> Session | None:
        row = self.sessions.row
        return row and (row.session or self.library.sessions.get(row.root))

    @property
    def reading(self) -> bool:
        return self.has_class("reading")

    def _preview_soon(self, delay: float = PREVIEW_DELAY) -> None:
        """The list is painted first, and a key that is held down opens nothing on its way."""
        if self._preview_timer:
            self._preview_timer.stop()
        self._preview_timer = self.set_timer(delay, self._rest)

    def _rest(self) -> None:
        self._preview_timer = None
        self._preview()
        gc.collect(0)

    def _preview(self) -> None:
        if self.reader:
            self.reader.show(self.session, self.sessions.listing.search)
            if self.session is None and self.reading:
                self._focus(self.sessions)

    def expect(self, session_id: str) -> None:
        """Go to a session as soon as it is listed."""
        self._wanted = session_id
        self._show(self.sessions.listing)

    def show_largest(self, query: str) -> None:
        self.search_box.value = query
        self._list(query=query, sort="size", scope="all")
        self._focus(self.sessions)

    def select(self, session_id: str) -> None:
        """Go to a session, undoing whatever hides it."""
        self.expect(session_id)
        if self._wanted is None:
            return
        self.search_box.value = ""
        self._list(query="")
        if session := self.library.sessions.get(session_id):
            unfolded = self.request.unfolded
            if session.parent or session.forked_from:
                unfolded |= {root_of(session, self.library.sessions).id}
            archived = self.request.archived or session.archived
            self._list(archived=archived, scope="all", unfolded=unfolded)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value != self.request.query:
            is_letter = abs(len(event.value) - len(self.request.query)) == 1
            self._preview_soon(TYPING_DELAY if is_letter else PREVIEW_DELAY)
            self.sessions.stop_reading()
            self._list(query=event.value)
        self.show_keys()

    def on_view_moved(self) -> None:
        self._wanted = None
        is_run = time.monotonic() - self._moved_at < RUN_DELAY
        self._moved_at = time.monotonic()
        self._preview_soon(RUN_DELAY if is_run else PREVIEW_DELAY)

    def on_descendant_focus(self) -> None:
        self.set_class(self.focused not in (self.sessions, self.search_box, None), "reading")
        self.show_keys()

    def _focus(self, widget: View | Input) -> None:
        self.set_class(widget not in (self.sessions, self.search_box), "reading")
        self.set_focus(widget)

    def read(self) -> None:
        if self.reader and self.session:
            self._focus(self.reader.pane.views[0])

    # Keys

    def unavailable(self, action: Action) -> str | None:
        is_ready = self.reader or action.group != "Reading"
        if action.needs_session and not (self.session and is_ready):
            return "No session is selected."
        if action.name == "undo" and not (self.last_outcome and self.last_outcome.undo):
            return "There is nothing to undo."
        return None

    def perform(self, action: Action) -> object:
        if action.needs_session or action.name in ("open", "switch"):
            self._preview()
        if action.flow:
            module, _, function = action.flow.partition(".")
            flow = getattr(import_module(f"{__package__}.flows.{module}"), function)
            return flow(self, self._target()) if action.needs_session else flow(self)
        if action.group == "Reading" and self.reader:
            getattr(self.reader, f"do_{action.name}")()
            if self.reading or self.has_class("narrow") or action.name in self.reader.PANES:
                self._focus(self.reader.pane.focused_view)
            self.show_keys()
            return None
        return super().perform(action)

    def _target(self) -> Target:
        assert self.session
        known = self.library.sessions
        marked = [known[each] for each in sorted(self.sessions.marked) if each in known]
        if self.reader is None:
            return Target(self.session, marked, None, False, None)
        return Target(self.session, marked, self.reader.turn, self.reading, self.reader.repository)

    def do_open(self) -> None:
        row = self.sessions.row
        if self.focused is self.search_box:
            self._focus(self.sessions)
        elif self.reading and self.reader:
            if session_id := self.reader.open():
                self.select(session_id)
            self._focus(self.reader.pane.focused_view)
            self.show_keys()
        elif row and not row.session:
            self.do_unfold()
        else:
            self.read()

    def do_back(self) -> None:
        if self.reading and self.reader:
            first = self.reader.pane.views[0]
            self._focus(self.sessions if self.focused is first else first)
        elif self.sessions.marked and self.focused is not self.search_box:
            self.sessions.mark(set())
        else:
            self.search_box.value = ""
            self._focus(self.sessions)
        self.show_keys()

    def do_switch(self) -> None:
        if not (self.focused is self.search_box and self.search_box.complete()):
            in_pane = self.reader.pane.views if self.reader and self.session else ()
            views = [self.sessions, *in_pane]
            position = views.index(self.focused) + 1 if self.focused in views else 0
            self._focus(views[position % len(views)])

    def do_search(self) -> None:
        self._focus(self.search_box)
        self.search_box.select_all()
        self._lane.submit(partial(warm_up, self.library, self.request, self._listing), False)

    def do_quit(self) -> None:
        self.app.exit()

    def do_unfold(self) -> None:
        if self.reading and self.reader:
            self.reader.do_next_turn()
        elif row := self.sessions.row:
            self._list(unfolded=self.request.unfolded | {row.root})

    def do_fold(self) -> None:
        if self.reading and self.reader:
            self.reader.do_previous_turn()
        elif row := self.sessions.row:
            self._list(unfolded=self.request.unfolded - {row.root})

    def do_mark(self) -> None:
        if (row := self.sessions.row) and row.session:
            self.sessions.mark(self.sessions.marked ^ {row.key})
        if not self.reading:
            self.sessions.steer(lambda port: port.move(1))
        self.show_keys()

    def do_mark_all(self) -> None:
        listing = self.sessions.listing
        if not listing.complete or listing.request != self.request:
            raise BrowserError("The search is not finished yet.")
        if listing.search:
            from codex_browser.manage.exactness import require_exact  # it loads the search

            require_exact(self.library, listing.request.query, "Nothing was marked.")
        everything = {session.id for session in listing.matching}
        self.sessions.mark(set() if everything == self.sessions.marked else everything)
        self.show_keys()

    def _choose(self, **choice: Any) -> None:
        self.browser.remember(**choice)
        self._list(**choice)

    def do_sort(self) -> None:
        self._choose(sort=_after(SORTS, self.request.sort))

    def do_scope(self) -> None:
        self._choose(scope=_after(SCOPES, self.request.scope))

    def do_group(self) -> None:
        self._choose(grouped=not self.request.grouped)

    def do_show_archived(self) -> None:
        self._list(archived=not self.request.archived)

    def do_origin(self) -> None:
        origin = self.session and (self.session.parent or self.session.forked_from)
        if not origin or origin not in self.library.sessions:
            raise BrowserError("Its source is gone." if origin else "It is no fork or subagent.")
        self.select(origin)
