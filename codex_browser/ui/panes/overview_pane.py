"""The session at a glance, which is also what the list previews."""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace
from rich.text import Text

from codex_browser.base.display import one_line, plural
from codex_browser.changes.review import review_for
from codex_browser.changes.steps import total_counts
from codex_browser.model import Transcript, Turn
from codex_browser.service import changes
from codex_browser.service.overview import Overview, Refinement, refinement_from
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw.blocks import Block, blank, counts, joined, plain, row, rule
from codex_browser.ui.draw.diff_blocks import file_counts, file_label
from codex_browser.ui.panes.base_pane import Pane
from codex_browser.ui.panes.review_pane import ReviewPane
from codex_browser.ui.viewport import Place
from codex_browser.ui.worker import Cancelled, Worker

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
        return ReviewPane if isinstance(link, Link) and link.label == _UNCOMMITTED else True

    def on_mount(self) -> None:
        self.watch(self.app, "app_focus", self._refine_on_return, init=False)

    def _refine_on_return(self, has_focus: bool) -> None:
        """The person may have committed in another window."""
        if has_focus and self.display and self._refinement.uncommitted:
            self._refined_for = None
            self._refine()

    def on_view_moved(self) -> None:
        self._placed_at = None

    def on_descendant_focus(self) -> None:
        self._refine()

    def _draw(self) -> None:
        if not (transcript := self.transcript):
            return
        review_key = self.state.keymap.hint(keys.REVIEW)
        blocks = partial(overview_blocks, Overview(transcript, self._refinement), review_key)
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
        """With the summary in view too, if there is room."""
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
            with changes.timeline(browser, transcript, directory) as timeline:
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


T = TypeVar("T")

_MOST_FILES = 4
_MOST_LOOSE_ENDS = 6
_UNCOMMITTED = "Uncommitted"
_INDENT = "    "
_CHECKS = {"passed": ("✓", "good"), "failed": ("✗ check", "bad")}
_MARKS = {"failure": ("✗ ", "bad"), "doubt": ("? ", "warning"), "task": ("○ ", "muted")}


class Link(NamedTuple):
    """What the cursor is on."""

    turn: int
    label: str = ""  # tells apart the lines of the summary


def overview_blocks(overview: Overview, review_key: str, group: int) -> list[Block]:
    """There is a group for each turn, and one more for the summary."""
    turns = overview.transcript.turns
    if group == len(turns):
        return [*_net_change(overview), *_uncommitted(overview, review_key), *_still_open(overview)]
    turn = turns[group]
    blocks = list(_turn(overview, turn))
    if turn.compactions:
        times = f" {turn.compactions} times" if turn.compactions > 1 else ""
        is_bare = not (turn.headline or turn.outcome or overview.edits(turn).touched)
        divider = rule(plain(f"compacted{times}", "muted"), Link(turn.number) if is_bare else None)
        blocks = [divider] if is_bare else [*blocks, divider]
    if turn.inherited and group + 1 < len(turns) and not turns[group + 1].inherited:
        blocks.append(rule(plain("forked here", "muted")))
    return blocks


def _turn(overview: Overview, turn: Turn) -> Iterator[Block]:
    link = Link(turn.number)
    style = "muted" if turn.inherited or turn.undone else ""
    undone = "undone · " if turn.undone else ""
    prompt = joined((f"{turn.number:>3} ", "accent"), (undone, "warning"), (turn.caption, style))
    yield row(prompt, plain("  ").join(_facts(overview, turn)), link)
    if (ending := _ending(overview, turn)) or turn.outcome:
        gap = " · " if ending and turn.outcome else ""
        yield row(
            joined((f"{_INDENT}→ ", "muted"), ending, (gap + turn.outcome, "muted")), "", link
        )


def _facts(overview: Overview, turn: Turn) -> Iterator[Text]:
    edits = overview.edits(turn)
    if turn.check in _CHECKS:
        yield plain(*_CHECKS[turn.check])
    if edits.touched:
        yield counts(*edits.counts)
    if len(edits.commits) == 1:
        yield plain(f"● {edits.commits[0][:7]}", "violet")
    elif edits.commits:
        yield plain(f"● {len(edits.commits)} commits", "violet")


def _ending(overview: Overview, turn: Turn) -> Text:
    if turn.status == "completed":
        return Text()
    is_last = turn.number == len(overview.transcript.turns)
    if turn.status == "unfinished" and is_last and overview.transcript.session.live:
        return plain("under way", "good")
    return plain(turn.status, "bad" if turn.status == "failed" else "warning")


def _net_change(overview: Overview) -> Iterator[Block]:
    net = overview.refinement.net
    editing = overview.editing_turns
    if not (net or editing):
        return
    if net is None:
        title = "Changed"
        files = len({path for turn in editing for path in turn.changed})
        added, removed = total_counts(editing)
    else:
        title = "Net change"
        files = len(net)
        (added, removed) = total_counts(net)
    commits = plural(len(overview.commits), "commit") if overview.commits else ""
    facts = filter(None, (plural(files, "file"), commits, overview.refinement.certainty))
    yield blank()
    heading = joined((f"{_INDENT}{title}", "bold"), (f"  {' · '.join(facts)}", "muted"))
    yield row(heading, counts(added, removed))
    largest = sorted(net or (), key=lambda file: -sum(file.counts))
    shown = _first(largest, _MOST_FILES)
    for file in shown:
        turn = file.origin.turn if file.origin else len(overview.transcript.turns)
        yield row(joined(_INDENT, file_label(file)), file_counts(file), Link(turn, file.path))
    yield from _more(len(largest) - len(shown))
    session = overview.transcript.session
    if (session.added, session.removed) not in ((0, 0), (added, removed)):
        label = plain(f"{_INDENT}The list counts its own patches only", "muted")
        yield row(label, f"+{session.added:,} −{session.removed:,}")


def _uncommitted(overview: Overview, review_key: str) -> Iterator[Block]:
    """Count the files of the working tree that have its work, by shell commands too."""
    if not (files := overview.refinement.uncommitted):
        return
    facts = f"  {plural(len(files), 'file')}"
    guessed = sum(not file.is_surely_by(overview.transcript.session.id) for file in files)
    if guessed:
        facts += f", {guessed} probably"
    heading = joined((f"{_INDENT}{_UNCOMMITTED}", "bold"), (facts, "muted"))
    link = Link(len(overview.transcript.turns), _UNCOMMITTED)
    yield blank()
    yield row(heading, joined((review_key, "accent"), (" review", "muted")), link)


def _still_open(overview: Overview) -> Iterator[Block]:
    if ends := overview.loose_ends:
        yield blank()
        yield row(plain(f"{_INDENT}Still open", "bold"))
    shown = _first(ends, _MOST_LOOSE_ENDS)
    for end in shown:
        line = joined(_INDENT, _MARKS[end.kind], one_line(end.text))
        yield row(line, f"turn {end.turn}", Link(end.turn, end.text))
    yield from _more(len(ends) - len(shown))


def _first(items: list[T], lines: int) -> list[T]:
    """Where they do not all fit, a line is left to say so."""
    return items if len(items) <= lines else items[: lines - 1]


def _more(count: int) -> Iterator[Block]:
    if count:
        yield row(plain(f"{_INDENT}  and {count:,} more", "muted"))
