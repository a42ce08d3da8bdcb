"""The Conversation and Tools panes. Each passage is read when it comes into view."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from codex_browser.base.display import local_time, one_line
from codex_browser.model import (
    Agent,
    Entry,
    Message,
    Notice,
    Spot,
    ToolCall,
    Transcript,
    Turn,
    count_lines,
    wording,
)
from codex_browser.model.checks import status_of
from codex_browser.model.wording import plain_output
from codex_browser.search.matching import Matcher
from codex_browser.search.tokenizer import fold
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw.blocks import Block, blank, counts, joined, paragraphs, plain, row, rule
from codex_browser.ui.draw.code_blocks import code_blocks, output_blocks
from codex_browser.ui.draw.diff_blocks import diff_blocks
from codex_browser.ui.panes.base_pane import Pane
from codex_browser.ui.viewport import Layout, Place

Option = Literal["open_all", "reasoning", "context", "failures"]

_HIDDEN_WITHOUT = {"reasoning": "reasoning", "context": "context", "unknown": "context"}


class Conversation(Pane):
    ACTION = keys.CONVERSATION
    SHORT_TITLE = "Conv"
    QUIET_CALLS = True
    HINTS = (
        (keys.OPEN, "open"),
        (keys.FIND, "find"),
        (keys.FORK, "fork here"),
        (keys.REWIND, "rewind here"),
    )

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self._options: set[Option] = set()
        self._toggled: set[Spot] = set()  # opened or shown against the options
        self._groups: Sequence[int] = ()  # the passages that are listed
        # A turn that was asked for, and where that left the cursor.
        self._chosen: tuple[object, int] = None, 0
        self.view.text_of = self._copy

    @property
    def spot(self) -> Spot | None:
        cursor = self.view.port.cursor
        value = self.view.value
        if self.transcript is None or not (cursor and self._groups):
            return None
        return value if isinstance(value, Spot) else Spot(self._groups[cursor.group], -1)

    @property
    def turn(self) -> int | None:
        spot = self.spot
        if spot == self._chosen[0]:
            return self._chosen[1]
        if spot and self.transcript:
            return self.transcript.passages[spot.passage][0].number
        return None

    def _entry(self, spot: Spot | None) -> Entry | None:
        entries = self.transcript.entries(spot.passage) if spot and self.transcript else []
        return entries[spot.entry] if spot and 0 <= spot.entry < len(entries) else None

    def _copy(self) -> str:
        entry = self._entry(self.spot)
        if isinstance(entry, ToolCall):
            hunks = (change.hunks for change in entry.changes)
            parts = [entry.title, entry.input, *hunks, plain_output(entry.output)]
            return "\n".join(filter(None, parts))
        return entry.text if entry else ""

    def code_at_cursor(self) -> list[str]:
        """Return the command that the cursor is on, or the pieces of code in its message."""
        from codex_browser.ui.draw.markdown_blocks import code_in  # it loads the Markdown parser

        entry = self._entry(self.spot)
        if isinstance(entry, ToolCall):
            code = entry.title if entry.kind == "command" else entry.input
            return [code] if code else []
        return code_in(entry.text) if entry else []

    # Showing

    def open(self, transcript: Transcript, turn: int) -> None:
        if not (self.transcript and self.transcript.session.id == transcript.session.id):
            self._toggled.clear()
        self.transcript = transcript
        self._groups = self._listed(transcript)
        if not self._groups:
            self.view.say(*self._nothing(transcript))
            return
        self.view.fill(len(self._groups), partial(self._blocks, transcript, self._groups))
        if turn == len(transcript.turns):
            self._stop_at_turn(turn, lambda: self.view.port.jump(1))
        else:
            self.go_to_turn(turn)

    def update(self, transcript: Transcript, following: bool) -> None:
        if not self._groups or not self.transcript or (following and self.view.port.at_end):
            self.open(transcript, len(transcript.turns))
        else:
            self.transcript = transcript
            self._redraw()

    def _redraw(self) -> None:
        if transcript := self.transcript:
            spot = self.spot
            self._groups = self._listed(transcript)
            if spot and self._groups:
                blocks = partial(self._blocks, transcript, self._groups)
                self.view.refill(len(self._groups), blocks, bisect_left(self._groups, spot.passage))
            else:
                self.open(transcript, len(transcript.turns))

    def go_to_turn(self, turn: int) -> None:
        if self.transcript and self._groups:
            group = bisect_left(self._groups, self.transcript.spot(turn).passage)
            # Past the blank line that sets a turn off from the one before.
            self._stop_at_turn(turn, lambda: self.view.port.show(Place(group, 1 if group else 0)))

    def _stop_at_turn(self, turn: int, place: Callable[[], None]) -> None:
        def go() -> None:
            place()
            self._chosen = self.spot, turn

        self.view.go(go)

    def has(self, spot: Spot) -> bool:
        entry = self._entry(spot)
        return entry is not None and self._shows(entry, spot)

    def reveal(self, spot: Spot) -> None:
        """Open an entry and go to it, and in it to the line that best matches the search."""
        if not self.transcript or not (entry := self._entry(spot)):
            if self.transcript and spot.passage < len(self.transcript.passages):
                self.go_to_turn(self.transcript.passages[spot.passage][0].number)
            return
        if not (self._shows(entry, spot) and self._is_open(entry, spot)):
            self._toggled ^= {spot}
            self._redraw()

        def go() -> None:
            port = self.view.port
            group = bisect_left(self._groups, spot.passage)
            first = Place(group, next(iter(port.layout.blocks_of(group, spot)), 0))
            self.view.hit = best_line(port.layout, group, spot, self.view.matcher)
            port.show(self.view.hit or first, port.height // 3)

        self._chosen = None, 0
        self.view.go(go)

    def next_hit_within(self, step: int) -> bool:
        """Go to the next hit that is in this entry but not on screen."""
        port = self.view.port
        matcher = self.view.matcher
        hit = self.view.hit
        if not (matcher and hit and hit in port.rows and port.is_current(hit)):
            return False
        edge = port.rows[-1 if step > 0 else 0]
        line = next_line(port.layout, edge, port.value, step, matcher)
        if line is None:
            return False
        self.view.hit = line
        self.view.go(lambda: self.view.port.show(line, port.height // 3))
        return True

    def activate(self) -> bool | str:
        entry = self._entry(self.spot)
        spot = self.spot
        if isinstance(entry, ToolCall) and entry.agent and spot in self._toggled:
            return entry.agent
        if spot and isinstance(entry, ToolCall | Notice):
            self._toggled ^= {spot}
            self._redraw()
            self.view.port.scroll_into_view()
        return False

    def toggle(self, option: Option) -> None:
        self._options ^= {option}
        self._toggled.clear()
        self._redraw()

    # What is listed

    def _listed(self, transcript: Transcript) -> Sequence[int]:
        return range(len(transcript.passages))

    def _nothing(self, transcript: Transcript) -> list[str]:
        return ["No turns yet", *filter(None, [transcript.session.problem])]

    def _shows(self, entry: Entry, spot: Spot) -> bool:
        kind = entry.role if isinstance(entry, Message) else entry.kind
        option = _HIDDEN_WITHOUT.get(kind)
        return option is None or option in self._options or spot in self._toggled

    def _is_open(self, entry: Entry, spot: Spot) -> bool:
        toggled = spot in self._toggled
        return isinstance(entry, Message) or ("open_all" in self._options) != toggled

    def _blocks(self, transcript: Transcript, groups: Sequence[int], group: int) -> list[Block]:
        number = groups[group]
        turn, passage = transcript.passages[number]
        blocks = paragraphs(transcript.session.problem or "", "bad") if not group else []
        if not group or transcript.passages[groups[group - 1]][0] is not turn:
            blocks += [blank(), turn_rule(turn)] if group else [turn_rule(turn)]
        previous: Entry | None = None
        for position, entry in enumerate(transcript.entries(number)):
            spot = Spot(number, position)
            if not self._shows(entry, spot):
                continue
            if previous and not (isinstance(previous, ToolCall) and isinstance(entry, ToolCall)):
                blocks.append(blank())
            if isinstance(entry, Message):
                blocks += message_blocks(entry, transcript.agent, spot)
            elif isinstance(entry, Notice):
                blocks += notice_blocks(entry, spot, self._is_open(entry, spot))
            else:
                opened = self._is_open(entry, spot)
                blocks += call_blocks(entry, passage.cwd, spot, opened, self.QUIET_CALLS)
            previous = entry
        return list(map(dimmed, blocks)) if turn.undone else blocks


class Tools(Conversation):
    ACTION = keys.TOOLS
    SHORT_TITLE = "Tools"
    QUIET_CALLS = False
    HINTS = (
        (keys.OPEN, "output"),
        (keys.FAILURES, "failures"),
        (keys.OPEN_ALL, "open all"),
        (keys.COPY_CODE, "copy command"),
    )

    def _listed(self, transcript: Transcript) -> Sequence[int]:
        failures = "failures" in self._options
        counts = (p.failures if failures else p.calls for _, p in transcript.passages)
        return [number for number, count in enumerate(counts) if count]

    def _nothing(self, transcript: Transcript) -> list[str]:
        return ["No tool call failed" if "failures" in self._options else "No tool calls"]

    def _shows(self, entry: Entry, spot: Spot) -> bool:
        only_failures = "failures" in self._options
        return isinstance(entry, ToolCall) and (status_of(entry) == "failed" or not only_failures)


_SPEAKER_STYLES = {
    "prompt": "heading",
    "steer": "heading",
    "answer": "bold",
    "proposal": "bold",
    "mail": "violet",
    "scheduled": "violet",
}
_NOTICE_STYLES = {"compaction": "violet", "error": "bad", "goal": "accent", "review": "accent"}
_MARK_STYLES = {"failed": "bad", "interrupted": "warning", "unfinished": "warning"}


def turn_rule(turn: Turn) -> Block:
    when = [local_time(turn.started_at, "%-d %b %H:%M")] if turn.started_at else []
    labels = "".join(f" · {label}" for label in wording.turn_labels(turn))
    facts = " · ".join([f"Turn {turn.number}", *when])
    return rule(joined((facts, "muted"), (labels, "bad" if turn.status == "failed" else "warning")))


def dimmed(block: Block) -> Block:
    def draw(console: Console, width: int) -> list[Text]:
        return [Text.assemble(line, style="dim") for line in block.draw(console, width)]

    return replace(block, draw=draw)


def message_blocks(message: Message, agent: Agent, value: object) -> list[Block]:
    from codex_browser.ui.draw.markdown_blocks import (
        markdown_blocks,  # the first paint has no Markdown
    )

    role = message.role
    if role == "reasoning":
        return markdown_blocks(message.text, value, style="thought")
    speaker = plain(wording.speaker(role, agent), _SPEAKER_STYLES.get(role, "muted"))
    blocks = [row(speaker, value=value)]
    if role in ("answer", "proposal"):
        return blocks + markdown_blocks(message.text, value)
    blocks += paragraphs(message.text, "muted" if role == "context" else "", 2, value)
    return blocks + [row(plain(f"  [{image}]", "muted"), value=value) for image in message.images]


def notice_blocks(notice: Notice, value: object, opened: bool) -> list[Block]:
    style = _NOTICE_STYLES.get(notice.kind, "warning")
    opened = opened or notice.kind in ("error", "goal", "review")
    preview = "" if opened else f"  {one_line(notice.text)}"
    head = row(
        joined((f"◆ {wording.notice_title(notice)}", style), (preview, "muted")), value=value
    )
    return [head, *paragraphs(notice.text if opened else "", "", 2, value)]


def call_blocks(
    call: ToolCall, cwd: str | None, value: object, opened: bool, quiet: bool
) -> list[Block]:
    title = wording.call_title(call, cwd)
    style = _MARK_STYLES.get(status_of(call), "muted")
    outcome: Text = plain(wording.call_outcome(call), style)
    if call.kind == "patch" and call.status == "ok":
        outcome = counts(*count_lines("\n".join(change.hunks for change in call.changes)))
    mark = f"{'    ' if call.nested else '  '}{wording.call_mark(call)} "
    blocks = [
        row(joined((mark, style), (title, "muted" if quiet and not opened else "")), outcome, value)
    ]
    for step in call.steps:
        done = step.status == "completed"
        sign = wording.STEP_MARKS.get(step.status, "○")
        blocks += paragraphs(f"{sign} {step.text}", "muted" if done else "", 4, value)
    return blocks + _details(call, cwd, value) if opened else blocks


def _details(call: ToolCall, cwd: str | None, value: object) -> list[Block]:
    is_long = call.kind != "patch" and (len(call.title) > 40 or "\n" in call.title)
    prompt = "$ " if call.kind == "command" else ""
    blocks = code_blocks(prompt + call.title, "sh", value) if is_long else []
    blocks += code_blocks(call.input, "js" if call.kind == "script" else "", value)
    for change in call.changes:
        if len(call.changes) > 1 or call.kind != "patch":
            name = one_line(wording.change_title(change, cwd))
            blocks.append(row(plain(f"  {name}", "bold"), value=value))
        blocks += diff_blocks(change.hunks, change.path, value)
    if not (call.kind in ("patch", "plan") and call.status == "ok"):
        nothing = row(joined(("  │ ", "line"), ("no output", "thought")), value=value)
        blocks += output_blocks(call.output, value) or [nothing]
    return blocks


def best_line(layout: Layout, group: int, value: object, matcher: Matcher | None) -> Place | None:
    """Find the line of an item that best matches, drawing only the block that has it."""
    numbers = layout.blocks_of(group, value)
    if not (matcher and numbers):
        return None
    by_block = {n: matcher.rate(fold(layout.blocks(group)[n].text)) for n in numbers}
    block = max(by_block, key=lambda number: by_block[number])
    lines = layout.lines(group, block)
    if not (by_block[block] and lines):
        return None
    # A phrase that wraps is on no one line, but it is on that and the next together.
    texts = [fold(line.plain.strip(" │")) for line in lines]
    pairs = (f"{text} {following}" for text, following in zip(texts, [*texts[1:], ""], strict=True))
    ratings = [
        (matcher.rate(pair), matcher.rate(text)) for pair, text in zip(pairs, texts, strict=True)
    ]
    return Place(group, block, ratings.index(max(ratings)))


def next_line(
    layout: Layout, after: Place, value: object, step: int, matcher: Matcher
) -> Place | None:
    """Find an item's next matching line after a place, forwards (1) or backwards (-1)."""
    for block in layout.blocks_of(after.group, value)[::step]:
        is_ahead = (block - after.block) * step >= 0
        if is_ahead and matcher.rate(fold(layout.blocks(after.group)[block].text)):
            for number, line in list(enumerate(layout.lines(after.group, block)))[::step]:
                place = Place(after.group, block, number)
                is_beyond = place > after if step > 0 else place < after
                if is_beyond and matcher.rate(fold(line.plain)):
                    return place
    return None
