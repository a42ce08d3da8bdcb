"""The session at a glance, which is also what the list previews."""

import time
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from codex_browser.base.cancelling import Cancelled
from codex_browser.changes.review import review_for
from codex_browser.changes.timeline import open_timeline
from codex_browser.model import Transcript
from codex_browser.service.overview import Overview, Refinement, refinement_from
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw.overview_blocks import UNCOMMITTED, Link, OverviewBlocks
from codex_browser.ui.panes.base_pane import Pane
from codex_browser.ui.panes.review_pane import ReviewPane
from codex_browser.ui.viewport import Place
from codex_browser.ui.worker import Worker

# The timeline reads the whole session and runs git. So it waits for the selection to rest, and
# with a large session until the pane has the focus.
_REST_SECONDS = 0.4
_PREVIEWED_BYTES = 2**23


class OverviewPane(Pane):
    ACTION = keys.OVERVIEW
    SHORT_TITLE = "Over"
    HINTS = ((keys.OPEN, "read it"), (keys.GO_TO_TURN, "go to turn"))

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self._refinement = Refinement()
        self._refined_for: object = None  # how far the session had got
        self._placed_at: int | None = None  # a turn, until the person moves
        # The Changes pane says what went wrong. Here the outlines are enough.
        self._worker = Worker(self, self._take, lambda _: None)

    @property
    def turn(self) -> int | None:
        return link.turn if isinstance(link := self.view.value, Link) else None

    def open(self, transcript: Transcript, turn: int) -> None:
        if not self.transcript or self.transcript.session.id != transcript.session.id:
            self.clear("")
        self.transcript = transcript
        self._placed_at = turn
        self._draw()
        self._refine()

    def update(self, transcript: Transcript, following: bool) -> None:
        self.transcript = transcript
        if following and (self._placed_at is not None or self.view.port.at_end):
            self._placed_at = len(transcript.turns)
        self._draw()
        self._refine()

    def clear(self, *message: str) -> None:
        super().clear(*message)
        self._worker.cancel()
        self._refinement = Refinement()
        self._refined_for = None

    def activate(self) -> bool | type[Pane]:
        link = self.view.value
        return ReviewPane if isinstance(link, Link) and link.label == UNCOMMITTED else True

    def on_mount(self) -> None:
        self.watch(self.app, "app_focus", self._refine_on_return, init=False)

    def _refine_on_return(self, has_focus: bool) -> None:
        """Ask git again when the window regains focus: the person may have committed meanwhile."""
        if has_focus and self.display and self._refinement.uncommitted:
            self._refined_for = None
            self._refine()

    def on_resize(self) -> None:
        self._draw()

    def on_view_moved(self) -> None:
        self._placed_at = None

    def on_descendant_focus(self) -> None:
        self._refine()

    def _draw(self) -> None:
        if not (transcript := self.transcript):
            return
        review_key = self.state.keymap.hint(keys.REVIEW)
        overview = Overview(transcript, self._refinement)
        blocks = OverviewBlocks(overview, review_key, self.size.height)
        if not transcript.turns:
            self.view.say("No turns yet", *filter(None, [transcript.session.problem]))
        elif self._placed_at is None:
            self.view.refill(len(transcript.turns) + 1, blocks)
        else:
            self.view.fill(len(transcript.turns) + 1, blocks, partial(self._show, self._placed_at))

    def go_to_turn(self, turn: int) -> None:
        self._placed_at = turn
        self.view.go(partial(self._show, turn))

    def _show(self, turn: int) -> None:
        """Scroll to a place, with the summary in view too if there is room."""
        port = self.view.port
        place = Place(max(0, turn - 1))
        port.jump(1)
        if place in port.rows:
            port.cursor = place
        else:
            port.show(place, port.height // 3)

    def _refine(self) -> None:
        transcript = self.transcript
        if not transcript or not any(passage.calls for _, passage in transcript.passages):
            return
        directory = self.state.repositories.get(transcript.session.id)
        progress = len(transcript.turns), transcript.turns[-1].status, directory
        is_cheap = transcript.session.bytes <= _PREVIEWED_BYTES
        if progress == self._refined_for or not (is_cheap or self.has_focus_within):
            return
        known = self._refinement.uncommitted  # stays in view until it is counted again

        def load(cancelled: Cancelled) -> Iterator[Refinement]:
            time.sleep(_REST_SECONDS)
            if cancelled():
                return
            browser = self.state.browser
            with open_timeline(browser.library, transcript, directory) as timeline:
                refinement = refinement_from(timeline)
            yield replace(refinement, uncommitted=known)
            session = transcript.session
            files = review_for(browser.library, session, directory).files_by(session.id)
            yield replace(refinement, uncommitted=files)

        self._refined_for = progress
        self._worker.submit(load)

    def _take(self, refinement: Refinement) -> None:
        self._refinement = refinement
        self._draw()
