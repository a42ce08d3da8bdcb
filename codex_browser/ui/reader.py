"""The open session: its header, its five panes, and the one current turn that they share."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from codex_browser import display
from codex_browser.errors import BrowserError
from codex_browser.index.hits import next_hit
from codex_browser.index.library import Library
from codex_browser.index.transcript import Spot, Transcript, load_transcript
from codex_browser.model import Session
from codex_browser.ui.bar import Bar
from codex_browser.ui.draw import heading
from codex_browser.ui.draw.text import plain
from codex_browser.ui.lanes import Cancelled, Lane
from codex_browser.ui.panes.changes import Changes
from codex_browser.ui.panes.context import Context
from codex_browser.ui.panes.conversation import Conversation, Tools
from codex_browser.ui.panes.journal import JournalPane
from codex_browser.ui.panes.pane import Pane
from codex_browser.ui.view import View

if TYPE_CHECKING:
    from codex_browser.index.matching import Matcher
    from codex_browser.index.search import Search

P = TypeVar("P", bound=Pane)


class Loaded(NamedTuple):
    transcript: Transcript
    anew: bool  # as opposed to a later state of what is shown
    hit: Spot | None


class Reader(Vertical):
    PANES: ClassVar = ("conversation", "tools", "changes", "context", "journal")

    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library, self._facts, self._tabs = library, Bar(), Bar(id="tabs")
        self._conversation, self._tools, self._changes = Conversation(), Tools(), Changes(library)
        self._context_pane, self._journal = Context(), JournalPane(library)
        panes = self._conversation, self._tools, self._changes, self._context_pane, self._journal
        self._panes = dict(zip(panes, self.PANES, strict=True))
        self.pane: Pane = self._conversation
        self.transcript: Transcript | None = None
        self.turn: int | None = None
        self.matcher: Matcher | None = None
        self._session: Session | None = None
        self._search: Search | None = None
        self.finding: Search | None = None  # within this session; it outranks the list's search
        self._shown: tuple[str, object] | None = None  # the session and the query
        self._loading = Lane(self, self._loaded, self._failed)
        self._seeking = Lane(self, self._go_to_hit, self._failed)

    def compose(self) -> ComposeResult:
        yield self._facts
        yield self._tabs
        for pane in self._panes:
            pane.display = pane is self.pane
            yield pane

    @property
    def repository(self) -> str | None:
        return self._changes.repositories.get(self._session.id) if self._session else None

    # Loading

    def show(self, session: Session | None, search: "Search | None") -> None:
        query = search and search.query
        before = self._session, self._search and self._search.query
        self._session, self._search = session, search
        if (session, query) == before:
            return
        self._seeking.cancel()
        if not (session and before[0] and session.id == before[0].id and query == before[1]):
            self.finding = self.turn = None
        self._show_header()
        if session is None:
            self._loading.cancel()
            self._clear("")
            return
        anew = self._shown != (session.id, query)
        known = self.transcript if session == before[0] else None

        def load(_: Cancelled) -> Iterator[Loaded]:
            transcript = known or load_transcript(self._library.home, session)
            spot = None
            for hit in search.hits(session, 1) if search and anew else ():
                spot = transcript.spot(hit.turn, hit.offset, hit.entry) if hit.turn else None
            yield Loaded(transcript, anew, spot)

        if before[0] is None or session.id != before[0].id:
            self.transcript, self._shown = None, None
            if session.turn_count is None and session.bytes > 2**24:
                self._clear("Reading…")
        self._loading.submit(load)

    def _loaded(self, loaded: Loaded) -> None:
        old, transcript = self.transcript, loaded.transcript
        following = not old or self.turn == len(old.turns)
        self.transcript = transcript
        self._shown = transcript.session.id, self._search and self._search.query
        self._set_matcher()
        if loaded.anew or self.turn is None:
            self.turn = len(transcript.turns)
            if loaded.hit:
                self.turn = transcript.passages[loaded.hit.passage][0].number
            self.pane.open(transcript, self.turn)
            if loaded.hit and isinstance(self.pane, Conversation):
                self._go_to_hit(loaded.hit)
        else:
            self.pane.update(transcript, following)
            self.turn = min(self.pane.turn or self.turn, len(transcript.turns))
        self._show_header()

    def _failed(self, error: BrowserError) -> None:
        self._clear("This session cannot be read", str(error))

    def _clear(self, *message: str) -> None:
        self.transcript = self._shown = self.turn = self.matcher = None
        self.pane.clear(*message)

    def _set_matcher(self) -> None:
        search = self.finding or self._search
        self.matcher = search.matcher if search and search.query.terms else None
        for view in self.query(View):
            view.matcher = self.matcher

    # The header

    def _show_header(self) -> None:
        is_loaded = self.turn is not None
        session = self.transcript.session if self.transcript and is_loaded else self._session
        self.border_title = Content(display.one_line(session.title) if session else "")
        self.border_subtitle = Content(display.short_id(session.id) if session else "")
        if session is None:
            self._facts.set(plain(""))
            self._tabs.set(plain(""))
        else:
            self._facts.set(heading.facts(session), heading.gauge(session.context_left))
            self._show_tabs()

    def _show_tabs(self) -> None:
        count = len(self.transcript.turns) if self.transcript else 0
        position = plain(f"turn {self.turn}/{count}" if count and self.turn else "", "muted")
        self._tabs.set(heading.tabs(self.PANES, self._panes[self.pane], self.size.width), position)

    def on_resize(self) -> None:
        self._show_header()

    def on_view_moved(self, event: View.Moved) -> None:
        event.stop()
        self._follow_pane()

    def _follow_pane(self) -> None:
        if self.transcript and self.turn is not None:
            self.turn = self.pane.turn or self.turn
            self._show_tabs()

    # Panes and turns

    def _switch(self, pane: P) -> P:
        if pane is not self.pane:
            self._follow_pane()
            self.pane.display, pane.display, self.pane = False, True, pane
            if self.transcript and self.turn is not None:
                pane.open(self.transcript, self.turn)
            else:
                pane.clear("")
            self._show_tabs()
        return pane

    def do_conversation(self) -> None:
        self._switch(self._conversation)

    def do_tools(self) -> None:
        self._switch(self._tools)

    def do_changes(self) -> None:
        self._switch(self._changes)

    def do_context(self) -> None:
        self._switch(self._context_pane)

    def do_journal(self) -> None:
        self._switch(self._journal)

    def _step_turn(self, step: int) -> None:
        if self.transcript and self.turn:
            self.turn = min(max(1, self.turn + step), len(self.transcript.turns))
            self.pane.go_to_turn(self.turn)
            self._show_tabs()

    def do_next_turn(self) -> None:
        self._step_turn(1)

    def do_previous_turn(self) -> None:
        self._step_turn(-1)

    def open(self) -> str | None:
        """Act on the item under the cursor. Returns a session to go to instead, if it names one."""
        outcome = self.pane.activate()
        if outcome is True:
            self.do_cause()
        return outcome if isinstance(outcome, str) else None

    def do_cause(self) -> None:
        spot = self.pane.spot
        self._switch(self._conversation)
        if spot and self.transcript:
            self._conversation.reveal(spot)
            self._follow_pane()

    def do_open_all(self) -> None:
        self._reading_pane().toggle("open_all")

    def do_reasoning(self) -> None:
        self._switch(self._conversation).toggle("reasoning")

    def do_injected(self) -> None:
        self._switch(self._conversation).toggle("context")

    def do_failures(self) -> None:
        self._switch(self._tools).toggle("failures")

    def do_diff_view(self) -> None:
        self._switch(self._changes).next_view()

    def do_side_by_side(self) -> None:
        self._switch(self._changes).toggle_sides()

    def locate_repository(self, session_id: str, directory: str) -> None:
        self._switch(self._changes).locate(session_id, directory)

    def _reading_pane(self) -> Conversation:
        return self._tools if self.pane is self._tools else self._switch(self._conversation)

    # Hits

    def find(self, search: "Search | None") -> None:
        self.finding = search
        self._set_matcher()
        self.pane.views[0].repaint()
        if self.matcher:
            self._seek(1)

    def do_next_hit(self) -> None:
        self._seek(1)

    def do_previous_hit(self) -> None:
        self._seek(-1)

    def _seek(self, step: int) -> None:
        search, transcript = self.finding or self._search, self.transcript
        if not (search and self.matcher and transcript):
            raise BrowserError("Nothing is being searched for.")
        if isinstance(self.pane, Conversation) and self.pane.next_hit_within(step):
            return
        start = self.pane.spot or transcript.spot(self.turn or 1)
        self._seeking.submit(lambda stop: [next_hit(transcript, search, start, step, stop)])

    def _go_to_hit(self, spot: Spot | None) -> None:
        if spot is None:
            self.notify("No hit in this session.", severity="warning")
        elif self.transcript:
            stays = self.pane is self._tools and self._tools.has(spot)
            pane = self._tools if stays else self._conversation
            had_focus = self.pane.has_focus_within
            self._switch(pane).reveal(spot)
            if had_focus:
                self.screen.set_focus(pane.focused_view)
            self._follow_pane()
