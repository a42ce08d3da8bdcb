"""The Journal pane: the state of the work, with each line linked to its turn."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from codex_browser.base.cancelling import Cancelled
from codex_browser.model import Transcript
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw.blocks import Block, chunks, joined, plain, rule, spread, titled, wrapped
from codex_browser.ui.panes.base_pane import Pane
from codex_browser.ui.viewport import Place
from codex_browser.ui.worker import Worker

if TYPE_CHECKING:
    from codex_browser.handoffs.journal import Line

Item = tuple[str, "Line"]  # the heading is empty but for the first line under it

_MARGIN = 5


class JournalPane(Pane):
    ACTION = keys.JOURNAL
    SHORT_TITLE = "Jrnl"
    HINTS = (
        (keys.OPEN, "go to it"),
        (keys.HANDOFF, "handoff"),
        (keys.FRESH, "new session"),
        (keys.VERIFY, "verify"),
    )

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self._items: Sequence[Item] = ()
        self._moved = False
        self._worker = Worker(self, self._take, partial(self.clear, "No journal"))

    @property
    def _line(self) -> "Line | None":
        return self._items[value][1] if isinstance(value := self.view.value, int) else None

    @property
    def turn(self) -> int | None:
        """Merely opening the journal leaves the current turn as it is."""
        return self._line.turn if self._line and self._moved else None

    def on_view_moved(self) -> None:
        self._moved = True

    def open(self, transcript: Transcript, turn: int) -> None:
        self._moved = False
        if transcript is not self.transcript:
            self.clear("Reading the session…")
            self.update(transcript, False)

    def update(self, transcript: Transcript, following: bool) -> None:
        def load(_: Cancelled) -> Iterator[list[Item]]:
            # These load YAML, which the start can spare.
            from codex_browser.handoffs import workflow
            from codex_browser.handoffs.journal import outline

            repository = self.state.repositories.get(transcript.session.id)
            sections = outline(workflow.journal(self.state.browser, transcript, repository))
            items = []
            for heading, lines in sections.items():
                for number, line in enumerate(lines):
                    items.append((heading if number == 0 else "", line))
            yield items

        self.transcript = transcript
        self._worker.submit(load, supersede=False)

    def clear(self, *message: str) -> None:
        super().clear(*message)
        self._worker.cancel()
        self._items = ()

    def _take(self, items: list[Item]) -> None:
        known = self._items
        self._items = items
        if not items:
            self.view.say("Nothing to note yet")
        elif known:
            self.view.refill(len(items), partial(_blocks, items))
        else:
            self.view.fill(len(items), partial(_blocks, items))

    def go_to_turn(self, turn: int) -> None:
        turns = [line.turn for _, line in self._items]
        self._moved = turn in turns
        if self._moved:
            self.view.go(lambda: self.view.port.show(Place(turns.index(turn)), 3))

    def activate(self) -> bool | str:
        self._moved = True
        return (self._line and self._line.session) or True


def _blocks(items: Sequence[Item], number: int) -> list[Block]:
    heading, line = items[number]
    blocks = titled(heading, is_first=not number) if heading else []
    if line.is_divider:
        return [*blocks, rule(plain(line.text, line.tone))]
    parts = list(chunks(line.text)) or [""]
    for position, part in enumerate(parts):
        blocks.append(Block(partial(_draw, line, part, position == 0), number, part))
    return blocks


def _draw(line: "Line", text: str, first: bool, console: Console, width: int) -> list[Text]:
    remark = plain(line.remark if first else "", line.tone or "muted")
    beside = remark.cell_len < width // 2
    lines = wrapped(plain(text), console, width - remark.cell_len - 1 if beside else width, _MARGIN)
    if first:
        lines[0] = joined((f"{line.turn or '':>{_MARGIN - 1}} ", "accent"), lines[0][_MARGIN:])
    if beside:
        return [spread(lines[0], remark, width), *lines[1:]]
    return lines + wrapped(remark, console, width, _MARGIN)
