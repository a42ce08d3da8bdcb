"""The timeline of a session's changes, and under it the diff."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace
from textual.content import Content

from codex_browser.base.cancelling import Cancelled
from codex_browser.base.display import one_line
from codex_browser.changes.attribution import DiffLine
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.explanation import Explanation
from codex_browser.changes.steps import Step, shell_caveat
from codex_browser.changes.timeline import (
    DiffSection,
    Timeline,
    file_view,
    open_timeline,
    session_view,
    step_view,
)
from codex_browser.model import Session, Spot, Transcript
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw.blocks import Block, blank, joined, paragraphs, row
from codex_browser.ui.draw.diff_blocks import (
    TimelineItem,
    diff_blocks,
    file_counts,
    file_label,
    find_marked,
    step_blocks,
)
from codex_browser.ui.line_view import Rows, View
from codex_browser.ui.panes.base_pane import Pane
from codex_browser.ui.viewport import Place
from codex_browser.ui.widgets import cycled
from codex_browser.ui.worker import Worker

VIEWS = ("turn", "file", "net")
_TALLEST_TIMELINE = 16


class Landing(Struct, frozen=True):
    """The change that a session is opened on."""

    repository: str
    turn: int
    line: DiffLine | None


def landing_in(explanation: Explanation | None, session: Session | None) -> Landing | None:
    if explanation and session and (cause := explanation.by_session.get(session.id)):
        return Landing(explanation.repository, cause.turn.number, cause.shown_at)
    return None


def _timeline_blocks(timeline: Timeline, number: int) -> list[Block]:
    caveat = shell_caveat(timeline.steps) if number == len(timeline.steps) - 1 else None
    return [*step_blocks(timeline, number), *paragraphs(caveat or "", "thought", 4)]


class Changes(Pane):
    ACTION = keys.CHANGES
    SHORT_TITLE = "Chgs"
    HINTS = (
        (keys.OPEN, "diff"),
        (keys.DIFF_VIEW, "view"),
        (keys.REVIEW, "review"),
        (keys.CAUSE, "why"),
        (keys.SIDE_BY_SIDE, "split"),
        (keys.REWIND, "rewind"),
    )

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self.view = Rows(id="timeline")
        self._diff = View(id="diff")
        self.views = [self.view, self._diff]
        self._mode = VIEWS[0]
        self._wanted = 1
        self._timeline: Timeline | None = None
        self._landing: Landing | None = None
        self._sections: Sequence[DiffSection] = ()
        self._worker = Worker(self, self._take, partial(self.clear, "No changes"))

    @property
    def _item(self) -> tuple[Step, FileDiff | None] | None:
        if not (self._timeline and isinstance(item := self.view.value, TimelineItem)):
            return None
        step = self._timeline.steps[item.step]
        return step, None if item.file is None else [*step.files, *step.failed][item.file]

    @property
    def turn(self) -> int | None:
        return item[0].number if (item := self._item) else None

    @property
    def spot(self) -> Spot | None:
        item = self._item
        section = self._diff.value
        file = item and (item[1] or next(iter(item[0].files), None))
        turn = self.turn
        if self.focused_view is self._diff and isinstance(section, int):
            file = self._sections[section].file
            turn = self._sections[section].turn
        if self.transcript and file and file.origin:
            return self.transcript.spot(file.origin.turn, file.origin.passage, file.origin.entry)
        return self.transcript.spot(turn) if self.transcript and turn else None

    def open(self, transcript: Transcript, turn: int) -> None:
        if transcript is self.transcript:
            self._open_at(turn)
            return
        self.clear("Reading the changes…")
        self._wanted = turn
        self._load(transcript)

    def land(self, transcript: Transcript, landing: Landing, with_focus: bool) -> None:
        self.state.repositories[transcript.session.id] = landing.repository
        self.clear("Reading the changes…")
        self._mode = VIEWS[0]
        self._wanted = landing.turn
        self._landing = landing
        self._load(transcript)
        if with_focus:
            self.screen.set_focus(self._diff)

    def update(self, transcript: Transcript, following: bool) -> None:
        self._load(transcript, supersede=False)

    def reload(self) -> None:
        if self.transcript:
            self._load(self.transcript)

    def _load(self, transcript: Transcript, supersede: bool = True) -> None:
        def load(_: Cancelled) -> Iterator[Timeline]:
            directory = self.state.repositories.get(transcript.session.id)
            with open_timeline(self.state.browser.library, transcript, directory) as timeline:
                yield timeline

        self.transcript = transcript
        self._worker.submit(load, supersede)

    def clear(self, *message: str) -> None:
        super().clear(*message)
        self._worker.cancel()
        self._timeline = None
        self._sections = ()
        self._landing = None
        self._diff.say("")
        self._diff.border_title = None
        self.view.styles.max_height = _TALLEST_TIMELINE

    def _take(self, timeline: Timeline) -> None:
        known = self._timeline
        self._timeline = timeline
        source = len(timeline.steps), partial(_timeline_blocks, timeline)
        if not timeline.steps:
            self.view.say("No turns yet")
        elif known and known.steps:
            if timeline.limitation != known.limitation:  # which is said above the diff
                self._sections = ()
            self.view.refill(*source)
            self._show_diff()
        else:
            self.view.fill(*source)
            self._open_at(self._wanted)
        self._fit_timeline()

    def _open_at(self, turn: int) -> None:
        """Go to a turn. For the last, where sessions open, take the last that changed a file."""
        steps = self._timeline.steps if self._timeline else ()
        changing = [step.number for step in steps if step.number and step.files]
        is_last = self.transcript and turn == len(self.transcript.turns)
        if changing and is_last and not self._landing and changing[-1] != turn:
            self.go_to_turn(changing[-1])
            self.post_message(View.Moved())  # so that the other panes follow
        else:
            self.go_to_turn(turn)

    def _fit_timeline(self) -> None:
        """Leave to the diff the height that a short timeline does not need."""
        lines = islice(self.view.port.layout.walk(Place(0), 1), _TALLEST_TIMELINE)
        self.view.styles.max_height = len(list(lines))

    def go_to_turn(self, turn: int) -> None:
        self._wanted = turn
        steps = enumerate(self._timeline.steps if self._timeline else ())
        if positions := [number for number, step in steps if step.number == turn]:
            place = Place(positions[0], self._landing_row(positions[0]))
            self.view.go(lambda: self.view.port.show(place, self.view.port.height // 2))
            self._show_diff()

    def _landing_row(self, number: int) -> int:
        """Return the row within a step of the file to land on, or else of its heading."""
        step = self._timeline.steps[number] if self._timeline else None
        files = enumerate(step.files if step else (), 1)
        return next((n for n, f in files if step and self._marked(f, step.number) is not None), 0)

    def _marked(self, file: FileDiff, turn: int | None) -> int | None:
        """Return the position in a turn's diff of the line to land on."""
        line = self._landing.line if self._landing and self._landing.turn == turn else None
        return line.position if line and line.path == file.path and self._mode != "net" else None

    def on_view_moved(self) -> None:
        if self.focused_view is self.view:
            self._show_diff()

    def activate(self) -> bool:
        if self.focused_view is self._diff:
            return True
        self.screen.set_focus(self._diff)
        return False

    def next_view(self) -> bool:
        """Show the next view. Return False where that is the first again."""
        self._mode = cycled(VIEWS, self._mode)
        self._show_diff()
        return self._mode != VIEWS[0]

    def toggle_sides(self) -> None:
        chosen = self.state.preferences
        self.state.remember(replace(chosen, side_by_side=not chosen.side_by_side))
        self._diff.relayout()

    def _show_diff(self) -> None:
        if not ((timeline := self._timeline) and (item := self._item)):
            return
        (step, file) = item
        notes = []
        if timeline.limitation:
            key = self.state.keymap.hint(keys.REPOSITORY)
            remedy = f"If the repository has moved, press {key}."
            notes.append(f"Only recorded patches: {timeline.limitation} {remedy}")
        if self._mode == "net":
            view = session_view(timeline)
        elif self._mode == "file" and (followed := file or next(iter(step.files), None)):
            view = file_view(timeline, followed)
        else:
            view = step_view(step)
            notes += step.own_notes
        self._diff.border_title = Content(f" {one_line(view.title)} ")
        sections = view.sections
        chosen = next((n for n, section in enumerate(sections) if section.file is file), 0)
        if sections != self._sections or not sections:
            self._sections = sections
            self._diff.fill(len(sections) or 1, partial(self._section_blocks, sections, notes))
        self._diff.go(partial(self._show_section, chosen))

    def _show_section(self, number: int) -> None:
        port = self._diff.port
        section = next(iter(self._sections[number:]), None)
        if (
            not (section and section.file.hunks)
            or (marked := self._marked(section.file, section.turn)) is None
        ):
            port.show(Place(number, 1 if number else 0))
            return
        layout = port.layout
        _, *own = layout.blocks_of(number, number)  # after the file's name
        blocks = layout.blocks(number)[own[0] :]
        block, line = find_marked(blocks, marked, layout.console, layout.width)
        port.show(Place(number, own[block], line), port.height // 2)

    def _section_blocks(
        self, sections: Sequence[DiffSection], notes: Sequence[str], group: int
    ) -> list[Block]:
        blocks = [blank()] if group else [b for note in notes for b in paragraphs(note, "thought")]
        if not sections:
            return [*blocks, *paragraphs("No file changed.", "muted")]
        section = sections[group]
        file = section.file
        label = joined(file_label(file, "bold"), (f"  {section.remark}", "warning"))
        side_by_side = self.state.preferences.side_by_side
        marked = self._marked(file, section.turn)
        diff = diff_blocks(file.hunks, file.path, group, side_by_side, marked)
        return [*blocks, row(label, file_counts(file), group), *diff]
