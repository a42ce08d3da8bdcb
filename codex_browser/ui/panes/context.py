"""How full the context is, how it got there, and what used the most."""

import heapq
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from rich.text import Text

from codex_browser.base import display
from codex_browser.model import Spot, ToolCall, Transcript
from codex_browser.notes import usage
from codex_browser.sources.outlines import last_reading
from codex_browser.ui import keys
from codex_browser.ui.draw.chart import Chart
from codex_browser.ui.draw.text import Block, blank, joined, meter, paragraphs, row, titled
from codex_browser.ui.layout import Place
from codex_browser.ui.panes.pane import Pane
from codex_browser.ui.state import AppState
from codex_browser.ui.view import View

_TOP = 5
_CHART = "chart"


class Use(NamedTuple):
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
    ACTION, SHORT_TITLE = keys.CONTEXT, "Ctx"
    HINTS = ((keys.OPEN, "go to the turn"), (keys.HANDOFF, "hand off"))

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.view = ChartView()
        self.views, self._turn = [self.view], 0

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
        if any(each.reading for each in transcript.turns):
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
        turn, reading = turns[current - 1], turns[current - 1].reading
        left = reading and transcript.agent.context_left(reading.tokens, reading.window)
        facts = f"{reading.tokens:,} tokens" if reading else "no count"
        facts += "" if left is None else f" · {left}% left"
        compacted = " ◆ compacted" if turn.compactions else ""
        caption = joined((f"▲ Turn {current} ", "accent"), turn.caption, (compacted, "violet"))
        blocks = [chart, row(caption, facts, _CHART), blank()]
        if advice := usage.advice(transcript.session):
            blocks += [*paragraphs(advice, "warning"), blank()]
        return [*blocks, *_figures(transcript), *_largest(transcript)]


def _figures(transcript: Transcript) -> Iterator[Block]:
    def figure(label: str, *parts: Text | str) -> Block:
        return row(joined((f"{label:13}", "muted"), *parts))

    turns, reading = transcript.turns, last_reading(transcript.turns)
    if reading and reading.window:
        guess = " (the window is an estimate)" if transcript.session.window_estimated else ""
        yield figure("In context", f"{reading.tokens:,} of {reading.window:,} tokens{guess}")
    if count := transcript.session.compactions:
        yield figure("Compactions", f"{count:,}, marked ◆")
    bills = {"Spent here": usage.own_usage(turns), "Inherited": usage.inherited_usage(turns)}
    for label, spent in bills.items():
        if spent.input or spent.output:
            yield figure(
                label, f"{spent.input:,} in ({spent.cached:,} cached) · {spent.output:,} out"
            )
    limits = usage.latest_limits(turns)
    for used, minutes, resets in limits.limits if limits else ():
        span = f"{minutes / 1440:g}-day" if minutes >= 1440 else f"{minutes / 60:g}-hour"
        when = f" · resets {display.local_time(resets, '%-d %b %H:%M')}" if resets else ""
        yield figure(f"{span} limit", meter(used / 100, 10, "accent"), f" {used:g}% used{when}")
    if note := transcript.agent.gauge_note:
        yield from (blank(), *paragraphs(note, "thought"))


def _largest(transcript: Transcript) -> Iterator[Block]:
    grown = usage.growth(transcript.turns)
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
    """The catalogue knows each passage's largest output, so only a few passages are read."""
    sizes = [passage.largest_output for _, passage in transcript.passages]
    largest: list[tuple[Spot, ToolCall]] = []
    for position in heapq.nlargest(_TOP, range(len(sizes)), sizes.__getitem__):
        to_beat = len(largest[-1][1].output) if len(largest) == _TOP else 0
        if sizes[position] <= to_beat:
            break
        for number, entry in enumerate(transcript.entries(position)):
            if isinstance(entry, ToolCall) and entry.output:
                largest.append((Spot(position, number), entry))
        largest = heapq.nlargest(_TOP, largest, lambda each: len(each[1].output))
    return largest
