"""The Context pane: how full the context is, how it got there, and what used the most."""

import heapq
import time
from collections.abc import Iterator
from functools import partial

from msgspec import Struct
from rich.text import Text

from codex_browser.base import display
from codex_browser.base.display import tokens
from codex_browser.model import Spot, ToolCall, Transcript
from codex_browser.sources.outlines import last_reading
from codex_browser.stats import context_usage
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw.blocks import (
    Block,
    blank,
    gauge_style,
    joined,
    meter,
    paragraphs,
    plain,
    row,
    titled,
)
from codex_browser.ui.line_view import View
from codex_browser.ui.panes.base_pane import Pane
from codex_browser.ui.viewport import Place

HEIGHT = 6
AXIS = 7
_WIDEST_COLUMN = 4
_EIGHTHS = " ▁▂▃▄▅▆▇█"


class Chart:
    """The context that a session had used, as a column for each turn or run of turns."""

    def __init__(self, transcript: Transcript, width: int) -> None:
        turns = transcript.turns
        self._agent = transcript.agent
        room = max(1, width - AXIS)
        count = min(len(turns), room)
        self._width = min(_WIDEST_COLUMN, room // count)
        self._columns = [
            turns[n * len(turns) // count : (n + 1) * len(turns) // count] for n in range(count)
        ]
        readings = [turn.gauge_reading for turn in turns if turn.gauge_reading]
        sizes = [reading.window or reading.tokens or 1 for reading in readings]
        self._window = max(sizes, default=1)

    def turn_at(self, x: int) -> int:
        column = min(max(0, x - AXIS) // self._width, len(self._columns) - 1)
        return self._columns[column][-1].number

    def lines(self, current: int) -> list[Text]:
        labels = {0: tokens(self._window), HEIGHT - 1: "0"}
        rows = [joined((f"{labels.get(n, ''):>5} ", "muted"), ("│", "line")) for n in range(HEIGHT)]
        marks = plain(" " * AXIS)
        filled = max(1, self._width - 1)
        for turns in self._columns:
            readings = filter(None, (turn.gauge_reading for turn in turns))
            used = max((reading.tokens or 0 for reading in readings), default=0)
            eighths = max(1, round(min(1, used / self._window) * HEIGHT * 8)) if used else 0
            is_current = turns[0].number <= current <= turns[-1].number
            left = self._agent.context_left(used, self._window) or 0
            style = "accent" if is_current else gauge_style(left)
            if turns[-1].undone:
                style = "line"
            for number, line in enumerate(rows):
                below = 8 * (HEIGHT - 1 - number)
                glyph = _EIGHTHS[min(8, max(0, eighths - below))]
                line.append((glyph * filled).ljust(self._width), style)
            if is_current:
                marks.append("▲".center(filled).ljust(self._width), "accent")
            else:
                mark = "◆" if any(turn.compactions for turn in turns) else ""
                marks.append(mark.center(filled).ljust(self._width), "violet")
        return [*rows, marks]


_TOP = 5
_CHART = "chart"


class Use(Struct, frozen=True):
    turn: int
    spot: Spot | None = None  # for a tool's output


class ChartView(View):
    def clicked(self, place: Place, column: int) -> None:
        pane = self.parent
        on_chart = self.port.layout.value(place) == _CHART
        if on_chart and isinstance(pane, Context) and pane.transcript:
            pane.go_to_turn(Chart(pane.transcript, self.port.layout.width).turn_at(column))
            self.moved()
        else:
            super().clicked(place, column)


class Context(Pane):
    ACTION = keys.CONTEXT
    SHORT_TITLE = "Ctx"
    HINTS = ((keys.OPEN, "go to the turn"), (keys.HANDOFF, "handoff"))

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.view = ChartView()
        self.views = [self.view]
        self._turn = 0

    @property
    def turn(self) -> int | None:
        return value.turn if isinstance(value := self.view.value, Use) else self._turn

    @property
    def spot(self) -> Spot | None:
        value = self.view.value
        if isinstance(value, Use) and value.spot:
            return value.spot
        return super().spot

    def open(self, transcript: Transcript, turn: int) -> None:
        self.transcript = transcript
        if last_reading(transcript.turns):
            self._turn = turn
            self.view.fill(1, partial(self._blocks, transcript, turn))
        else:
            self._turn = 0
            why = f"{transcript.agent.title} recorded no token counts for this session."
            self.view.say("The context is unknown", why)

    def update(self, transcript: Transcript, following: bool) -> None:
        if not self._turn:
            self.open(transcript, len(transcript.turns))
            return
        self.transcript = transcript
        self._turn = len(transcript.turns) if following else min(self._turn, len(transcript.turns))
        self.view.refill(1, partial(self._blocks, transcript, self._turn))

    def go_to_turn(self, turn: int) -> None:
        if self.transcript:
            self.open(self.transcript, turn)

    def on_view_moved(self) -> None:
        if self.transcript and self.turn and self.turn != self._turn:
            self._turn = self.turn
            self.view.refill(1, partial(self._blocks, self.transcript, self._turn))

    def _blocks(self, transcript: Transcript, current: int, _: int) -> list[Block]:
        turns = transcript.turns
        if not turns:
            return []
        chart = Block(lambda _, width: Chart(transcript, width).lines(current), _CHART)
        turn = turns[current - 1]
        reading = turns[current - 1].gauge_reading
        left = reading and transcript.agent.context_left(reading.tokens, reading.window)
        facts = f"{reading.tokens:,} tokens" if reading else "no count"
        if left is not None:
            facts += f" · {left}% left"
        compacted = " ◆ compacted" if turn.compactions else ""
        caption = joined((f"▲ Turn {current} ", "accent"), turn.caption, (compacted, "violet"))
        blocks = [chart, row(caption, facts, _CHART), blank()]
        if advice := context_usage.advice(transcript.session):
            blocks += [*paragraphs(advice, "warning"), blank()]
        return [*blocks, *_figures(transcript), *_largest(transcript)]


def _figures(transcript: Transcript) -> Iterator[Block]:
    def figure(label: str, *parts: Text | str) -> Block:
        return row(joined((f"{label:13}", "muted"), *parts))

    turns = transcript.turns
    reading = last_reading(transcript.turns)
    if reading and reading.window:
        guess = " (the window is an estimate)" if transcript.session.window_estimated else ""
        yield figure("In context", f"{reading.tokens:,} of {reading.window:,} tokens{guess}")
    if count := transcript.session.compactions:
        yield figure("Compactions", f"{count:,}, marked ◆")
    bills = {
        "Spent here": context_usage.own_usage(turns),
        "Inherited": context_usage.inherited_usage(turns),
    }
    for label, spent in bills.items():
        if spent.input or spent.output:
            yield figure(
                label, f"{spent.input:,} in ({spent.cached:,} cached) · {spent.output:,} out"
            )
    limits = context_usage.latest_limits(turns)
    for used, minutes, resets in limits.limits if limits else ():
        if resets <= time.time():
            continue
        span = f"{minutes / 1440:g}-day" if minutes >= 1440 else f"{minutes / 60:g}-hour"
        when = f" · resets {display.local_time(resets, '%-d %b %H:%M')}"
        yield figure(f"{span} limit", meter(used / 100, 10, "accent"), f" {used:g}% used{when}")
    if note := transcript.agent.gauge_note:
        yield from (blank(), *paragraphs(note, "thought"))


def _largest(transcript: Transcript) -> Iterator[Block]:
    grown = context_usage.growth(transcript.turns)
    yield from titled("Turns that used the most", is_first=False)
    for number in heapq.nlargest(_TOP, filter(grown.get, grown), grown.__getitem__):
        label = joined((f"{number:>4} ", "accent"), transcript.turn(number).caption)
        yield row(label, f"+{display.tokens(grown[number])} tokens", Use(number))
    outputs = _largest_outputs(transcript)
    if outputs:
        yield from titled("Largest tool outputs", is_first=False)
    for spot, call in outputs:
        turn, _ = transcript.passages[spot.passage]
        label = joined((f"{turn.number:>4} ", "accent"), display.one_line(call.title, 80))
        yield row(label, display.size(len(call.output)), Use(turn.number, spot))


def _largest_outputs(transcript: Transcript) -> list[tuple[Spot, ToolCall]]:
    """Find the largest tool outputs. The catalogue knows their sizes, so little is read."""
    sizes = [passage.largest_output for _, passage in transcript.passages]
    largest: list[tuple[Spot, ToolCall]] = []
    for position in heapq.nlargest(_TOP, range(len(sizes)), sizes.__getitem__):
        to_beat = len(largest[-1][1].output) if len(largest) == _TOP else 0
        if sizes[position] <= to_beat:
            break
        for number, entry in enumerate(transcript.entries(position)):
            if isinstance(entry, ToolCall) and entry.output:
                largest.append((Spot(position, number), entry))
        largest = heapq.nlargest(_TOP, largest, lambda pair: len(pair[1].output))
    return largest
