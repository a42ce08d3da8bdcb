"""What the reader asks of each pane."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Vertical

from codex_browser.model import Spot, Transcript
from codex_browser.ui.app_state import AppState
from codex_browser.ui.keys import Action, Hint
from codex_browser.ui.line_view import View


class Pane(Vertical):
    ACTION: ClassVar[Action]  # it opens the pane, and its summary is the pane's title
    SHORT_TITLE: ClassVar[str]
    TAB: ClassVar[Action | None] = None  # the pane whose tab it is under, if it has none itself
    HINTS: ClassVar[Sequence[Hint]] = ()

    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.state = state
        self.view = View()
        self.views: Sequence[View] = [self.view]
        self.transcript: Transcript | None = None

    def compose(self) -> ComposeResult:
        yield from self.views

    @property
    def focused_view(self) -> View:
        return next((view for view in self.views if view is self.screen.focused), self.view)

    @property
    def turn(self) -> int | None:
        """The turn that the cursor is in, if it is in one."""
        raise NotImplementedError

    @property
    def spot(self) -> Spot | None:
        """Where in the conversation the cursor's item comes from."""
        return self.transcript.spot(self.turn) if self.transcript and self.turn else None

    def open(self, transcript: Transcript, turn: int) -> None:
        raise NotImplementedError

    def update(self, transcript: Transcript, following: bool) -> None:
        """Show a session that has grown. `following` means the current turn was its last."""
        raise NotImplementedError

    def go_to_turn(self, turn: int) -> None:
        raise NotImplementedError

    def activate(self) -> "bool | str | type[Pane]":
        """Enter was pressed. True goes to the conversation, an id or a pane to that."""
        return True

    def clear(self, *message: str) -> None:
        self.transcript = None
        self.view.say(*message)
