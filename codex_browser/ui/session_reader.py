"""The open session: its header, its panes, and the one current turn that they share."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

from msgspec import Struct
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from codex_browser.base import display
from codex_browser.base.cancelling import Cancelled
from codex_browser.base.display import one_line, plural
from codex_browser.base.errors import BrowserError
from codex_browser.changes.authors import Author
from codex_browser.changes.explanation import Explanation
from codex_browser.changes.review import reasoning_spot
from codex_browser.model import Agent, Session, Spot, Transcript
from codex_browser.model.tags import tag_words
from codex_browser.model.wording import price
from codex_browser.search.matching import Matcher
from codex_browser.search.query import Query
from codex_browser.search.searcher import Search, next_hit
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw import list_items
from codex_browser.ui.draw.blocks import gauge_style, joined, meter, plain
from codex_browser.ui.line_view import View
from codex_browser.ui.panes.base_pane import Pane
from codex_browser.ui.panes.changes_pane import Changes, Landing, landing_in
from codex_browser.ui.panes.context_pane import Context
from codex_browser.ui.panes.conversation_pane import Conversation, Tools
from codex_browser.ui.panes.journal_pane import JournalPane
from codex_browser.ui.panes.overview_pane import OverviewPane
from codex_browser.ui.panes.review_pane import ReviewPane
from codex_browser.ui.widgets import Bar, BarItem
from codex_browser.ui.worker import Worker

P = TypeVar("P", bound=Pane)

# In the order of their tabs. The first is what the list previews.
PANES: tuple[type[Pane], ...] = (
    OverviewPane,
    Conversation,
    Tools,
    Changes,
    ReviewPane,
    Context,
    JournalPane,
)
# The order in which tabs go by their short titles, until they all fit.
_SHORTENED_FIRST = (Conversation, JournalPane, Context, Changes, OverviewPane)
_TAB_PADDING = 3
# A session that is not indexed yet takes a noticeable time to open from this size up.
_SLOW_BYTES = 2**24


class Subject(Struct, frozen=True):
    """While this stays the same, a newer transcript does not move the reader."""

    session_id: str
    query: Query | None
    landing: Landing | None = None


class Loaded(Struct, frozen=True):
    subject: Subject
    transcript: Transcript
    matcher: Matcher | None
    hit: Spot | None  # the best


class Reader(Vertical):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.panes = [kind(state) for kind in PANES]
        self.pane = self.panes[0]
        self.transcript: Transcript | None = None
        self.turn: int | None = None
        self.finding: Search | None = None  # within this session; it outranks the list's search
        self._state = state
        self._facts = Bar(id="facts")
        self._tabs = Bar(id="tabs")
        self._chosen: type[Pane] | None = None  # by its key, after which every session opens in it
        self._session: Session | None = None
        self._search: Search | None = None
        self._asked: Subject | None = None
        self._shown: Subject | None = None
        self._awaited: Author | None = None  # whose reasoning to show, once its session is loaded
        self._notice: tuple[str, ...] = ("",)  # what any pane says while it has no transcript
        self._loading = Worker(self, self._take, self._fail)
        self._seeking = Worker(self, self._go_to_hit, self._warn)

    def compose(self) -> ComposeResult:
        yield self._facts
        yield self._tabs
        for pane in self.panes:
            pane.display = pane is self.pane
            yield pane

    # Loading

    def show(
        self, session: Session | None, search: Search | None, why: Explanation | None = None
    ) -> None:
        query = search.query if search else None
        landing = landing_in(why, session)
        subject = Subject(session.id, query, landing) if session else None
        earlier = self._session
        self._session = session
        self._search = search
        if session and session == earlier and subject == self._asked:
            return
        self._seeking.cancel()
        if subject != self._asked:
            self._asked = subject
            self.finding = None
            self.turn = None
        self._show_header()
        if session is None or subject is None:
            self._loading.cancel()
            self._clear("")
            return
        if earlier is None or earlier.id != session.id:
            self.transcript = self._shown = None
            self._notice = ("",)
            if session.turn_count is None and session.bytes > _SLOW_BYTES:
                self._clear("Reading…")
        known = self.transcript if session == earlier else None
        self._loading.submit(partial(self._load, subject, session, search, known))

    def stop_loading(self) -> None:
        """Give up a session or a hit that is not on screen yet. Showing it again starts anew."""
        if self._asked != self._shown:
            self._loading.cancel()
            self._asked = None

    def show_text(self, paragraphs: Sequence[str]) -> None:
        """Preview something that is no session. The first paragraph is its heading."""
        self.show(None, None)
        self._clear(*paragraphs)

    @property
    def has_landing(self) -> bool:
        """Whether the session opens on the change that a query asked about."""
        return bool(self._asked and self._asked.landing)

    def _load(
        self,
        subject: Subject,
        session: Session,
        search: Search | None,
        known: Transcript | None,
        _: Cancelled,
    ) -> Iterator[Loaded]:
        """Read a session. This runs in the worker's thread."""
        transcript = known or self._state.browser.transcript(session)
        matcher = search.matcher_for(session) if search and search.query.terms else None
        hits = search.hits(session, 1) if search and subject != self._shown else []
        spots = [transcript.spot(hit.turn, hit.passage, hit.entry) for hit in hits if hit.turn]
        yield Loaded(subject, transcript, matcher, spots[0] if spots else None)

    def _take(self, loaded: Loaded) -> None:
        earlier = self.transcript
        transcript = loaded.transcript
        is_same_subject = loaded.subject == self._shown
        self.transcript = transcript
        self._shown = loaded.subject
        if not self.finding:
            self._highlight(loaded.matcher)
        if is_same_subject and earlier and self.turn is not None:
            self.pane.update(transcript, following=self.turn == len(earlier.turns))
            self.turn = min(self.pane.turn or self.turn, len(transcript.turns))
        elif landing := loaded.subject.landing:
            self._land(transcript, landing)
        else:
            self._open_at(transcript, loaded.hit)
        if self._awaited and not is_same_subject:
            if self._awaited.session.id == transcript.session.id:
                self._go_to_author(self._awaited)
            self._awaited = None
        self._show_header()

    def _land(self, transcript: Transcript, landing: Landing) -> None:
        had_focus = self.pane.has_focus_within
        self.turn = None
        self.switch(Changes).land(transcript, landing, with_focus=had_focus)
        self.turn = landing.turn

    def _open_at(self, transcript: Transcript, hit: Spot | None) -> None:
        """Open the session at a hit, or without one at its end."""
        self.turn = None  # so that the pane is opened only once
        preferred = self._chosen or OverviewPane
        if hit and preferred in (OverviewPane, ReviewPane):  # neither can show a hit
            self._switch_with_focus(Conversation)
        elif not self.pane.has_focus_within:
            self.switch(preferred)
        self.turn = len(transcript.turns)
        if hit and transcript.passages:
            turn, _ = transcript.passages[hit.passage]
            self.turn = turn.number
        self.pane.open(transcript, self.turn)
        if hit and isinstance(self.pane, Conversation):
            self._go_to_hit(hit)

    def _fail(self, reason: str) -> None:
        self._asked = None  # so that it is tried again, as a locked database soon opens
        self._clear("This session cannot be read", reason)

    def _clear(self, *message: str) -> None:
        self.transcript = self._shown = self.turn = None
        self._notice = message
        self.pane.clear(*message)

    # The header

    def _show_header(self) -> None:
        is_loaded = self.turn is not None
        session = self.transcript.session if self.transcript and is_loaded else self._session
        if session is None:
            self.border_title = self.border_subtitle = None
            self._facts.set(plain(""))
            self._tabs.set(plain(""))
            return
        homes = self._state.homes
        footer = filter(None, (homes.copies(session), display.short_id(session.id)))
        self.border_title = Content(display.one_line(session.title))
        self.border_subtitle = Content(display.one_line(" · ".join(footer)))
        facts = _facts_text(session, self._state.browser.agent_of(session), homes.origin(session))
        self._facts.set(facts, joined(_cost_text(session), _gauge_text(session)))
        self._show_tabs()

    def _show_tabs(self) -> None:
        count = len(self.transcript.turns) if self.transcript else 0
        position = plain(f"turn {self.turn}/{count}" if count and self.turn else "", "muted")
        room = self.size.width - _TAB_PADDING - position.cell_len
        panes = [pane for pane in self.panes if pane.TAB is None]
        for shortened in range(len(_SHORTENED_FIRST) + 1):
            tabs = [self._tab(p, type(p) not in _SHORTENED_FIRST[:shortened]) for p in panes]
            if sum(text.cell_len for text, _ in tabs) < room:
                break
        self._tabs.set(tabs, position)

    def _tab(self, pane: Pane, has_room: bool) -> BarItem:
        title = pane.ACTION.summary if has_room else pane.SHORT_TITLE
        key = self._state.keymap.label(pane.ACTION).partition(" ")[0]
        is_open = pane is self.pane or pane.ACTION is self.pane.TAB
        return _tab_text(key, title, is_open), pane.ACTION

    def on_resize(self) -> None:
        self._show_header()

    # Panes and turns

    def on_view_moved(self, event: View.Moved) -> None:
        event.stop()
        self._follow_pane()

    def _follow_pane(self) -> None:
        if self.transcript and self.turn is not None:
            self.turn = self.pane.turn or self.turn
            self._show_tabs()

    def pane_of(self, kind: type[P]) -> P:
        return next(pane for pane in self.panes if type(pane) is kind)

    def switch(self, kind: type[P]) -> P:
        pane = self.pane_of(kind)
        if pane is not self.pane:
            self._follow_pane()
            self.pane.display = False
            pane.display = True
            self.pane = pane
            if self.transcript and self.turn is not None:
                pane.open(self.transcript, self.turn)
            else:
                pane.clear(*self._notice)
            self._show_tabs()
        return pane

    def _switch_with_focus(self, kind: type[P]) -> P:
        had_focus = self.pane.has_focus_within
        pane = self.switch(kind)
        if had_focus:
            self.screen.set_focus(pane.focused_view)
        return pane

    def choose(self, kind: type[P]) -> P:
        self._chosen = kind
        if self._asked is None:
            self.show(self._session, self._search)
        return self.switch(kind)

    def leave_preview(self) -> None:
        """Go from the preview to the conversation, unless the overview was asked for."""
        if isinstance(self.pane, OverviewPane) and self._chosen is not OverviewPane:
            self.switch(Conversation)

    def switch_to_calls(self) -> Conversation:
        """Return Tools if that is open, and otherwise switch to the conversation."""
        return self.pane if isinstance(self.pane, Tools) else self.choose(Conversation)

    def step_turn(self, step: int) -> None:
        if self.turn:
            self.go_to_turn(self.turn + step)

    def go_to_turn(self, number: int) -> None:
        if self.transcript and self.turn:
            self.turn = min(max(1, number), len(self.transcript.turns))
            self.pane.go_to_turn(self.turn)
            self._show_tabs()

    def activate(self) -> str | None:
        """Act on the item under the cursor. Returns a session to go to instead, if it names one."""
        outcome = self.pane.activate()
        if outcome is True:
            return self.go_to_cause()
        if isinstance(outcome, type):
            self.switch(outcome)
        return outcome if isinstance(outcome, str) else None

    def go_to_cause(self) -> str | None:
        """Show the cursor's item in the conversation. Return its session, if that is another."""
        if isinstance(self.pane, ReviewPane):
            return self._go_to_author(self.pane.author)
        self._reveal(self.pane.spot)
        return None

    def _go_to_author(self, author: Author | None) -> str | None:
        if author is None:
            raise BrowserError("No session is known to have written this.")
        if self.transcript and self.transcript.session.id == author.session.id:
            self._reveal(reasoning_spot(self.transcript, author))
            return None
        self._awaited = author
        return author.session.id

    def _reveal(self, spot: Spot | None) -> None:
        conversation = self._switch_with_focus(Conversation)
        if spot and self.transcript:
            conversation.reveal(spot)
            self._follow_pane()

    # Hits

    def find(self, search: Search | None) -> None:
        self.finding = search
        self._highlight(search.matcher if search else None)
        if search:
            self.seek(1)

    def seek(self, step: int) -> None:
        """Go to the next hit (1) or the previous one (-1)."""
        search = self.finding or self._search
        transcript = self.transcript
        if not (search and search.query.terms and transcript):
            raise BrowserError("Nothing is being searched for.")
        if isinstance(self.pane, Conversation) and self.pane.next_hit_within(step):
            return
        start = self.pane.spot or transcript.spot(self.turn or 1)
        self._seeking.submit(lambda stop: [next_hit(transcript, search, start, step, stop)])

    def _highlight(self, matcher: Matcher | None) -> None:
        for pane in self.panes:
            for view in pane.views:
                view.matcher = matcher
        self.pane.view.repaint()

    def _go_to_hit(self, spot: Spot | None) -> None:
        if spot is None:
            self._warn("No hit in this session.")
        elif self.transcript:
            stays = isinstance(self.pane, Tools) and self.pane.has(spot)
            self._switch_with_focus(Tools if stays else Conversation).reveal(spot)
            self._follow_pane()

    def _warn(self, message: str) -> None:
        self.notify(display.visible(message), severity="warning", markup=False)


def _facts_text(session: Session, agent: Agent, origin: Sequence[str]) -> Text:
    known = [session.repo_label, *origin, session.branch, session.model]
    if session.provider not in (None, *agent.usual_providers):
        known.append(f"via {session.provider}")
    state = (
        f"{list_items.state_sign(session)} {list_items.state_phrase(session)}  "
        if session.live
        else ""
    )
    line = plain(state, list_items.state_style(session))
    if session.skipped_lines:
        line.append(f"{plural(session.skipped_lines, 'damaged line')} · ", "bad")
    if session.problem:
        line.append("history incomplete · ", "bad")
    if session.unknown_records:
        line.append("unknown records · ", "warning")
    line.append(one_line(" · ".join(filter(None, known))), "muted")
    return line.append("".join(f"  {word}" for word in tag_words(session)), "accent")


def _cost_text(session: Session) -> Text:
    spent = session.family_cost
    if spent.dollars is None:
        return plain("")
    note = "" if spent.dollars == session.cost.dollars else " with subagents"
    return plain(f"{price(spent)}{note}  ", "muted")


def _gauge_text(session: Session) -> Text:
    if (left := session.context_left) is None:
        return plain("context unknown", "muted")
    style = gauge_style(left)
    note = " (estimate)" if session.window_estimated else ""
    return joined(meter(left / 100, 10, style), (f" {left}% left", style), (note, "muted"))


def _tab_text(key: str, title: str, is_open: bool) -> Text:
    if is_open:
        return joined((f"{key} ", "accent"), (title, "bold underline"), "  ")
    return plain(f"{key} {title}  ", "muted")
