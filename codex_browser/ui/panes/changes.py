"""The timeline of a session's changes, and under it the diff."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

from rich.text import Text
from textual.content import Content

from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.steps import Step, total_counts
from codex_browser.changes.timeline import Timeline, open_timeline
from codex_browser.display import one_line, plural
from codex_browser.index.library import Library
from codex_browser.index.transcript import Spot, Transcript
from codex_browser.ui.draw.diff import diff_blocks
from codex_browser.ui.draw.text import Block, blank, counts, joined, paragraphs, plain, row
from codex_browser.ui.keyed import KeyedScreen
from codex_browser.ui.lanes import Cancelled, Lane
from codex_browser.ui.layout import Place
from codex_browser.ui.panes.pane import Pane
from codex_browser.ui.view import Rows, View

VIEWS = ("turn", "file", "net")
_STATUS_STYLES = {"A": "good", "D": "bad", "M": "warning", "R": "violet"}


class Item(NamedTuple):
    """A row of the timeline."""

    step: int
    file: int | None = None  # among the step's files, and after those its failed patches


class Section(NamedTuple):
    """A file in the diff."""

    file: FileDiff
    turn: int | None = None
    remark: str = ""


class Changes(Pane):
    HINTS = (
        ("open", "diff"),
        ("diff_view", "view"),
        ("side_by_side", "split"),
        ("cause", "why"),
        ("rewind", "rewind"),
    )

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.view, self._diff = Rows(id="timeline"), View(id="diff")
        self.views = [self.view, self._diff]
        self.repositories: dict[str, str] = {}  # where the person said that sessions' are now
        self._library, self._mode, self._wanted = library, VIEWS[0], 1
        self._timeline: Timeline | None = None
        self._sections: Sequence[Section] = ()
        self._lane = Lane(
            self, self._take, lambda error: self.clear("No changes to show", str(error))
        )

    @property
    def _item(self) -> tuple[Step, FileDiff | None] | None:
        if not (self._timeline and isinstance(item := self.view.value, Item)):
            return None
        step = self._timeline.steps[item.step]
        return step, None if item.file is None else [*step.files, *step.failed][item.file]

    @property
    def turn(self) -> int | None:
        return item[0].turn.number if (item := self._item) and item[0].turn else None

    @property
    def spot(self) -> Spot | None:
        item, section = self._item, self._diff.value
        file, turn = item and (item[1] or next(iter(item[0].files), None)), self.turn
        if self.focused_view is self._diff and isinstance(section, int) and self._timeline:
            file, turn = self._sections[section].file, self._sections[section].turn
            if turn is None:  # in the net change, the last turn to touch the file
                touches = [
                    (f, s.turn.number)
                    for s in self._timeline.steps
                    for f in s.files
                    if s.turn and f.path == file.path
                ]
                file, turn = touches[-1] if touches else (file, None)
        if self.transcript and file and file.origin:
            return self.transcript.spot(*file.origin[:3])
        return self.transcript.spot(turn) if self.transcript and turn else None

    def open(self, transcript: Transcript, turn: int) -> None:
        if transcript is self.transcript:
            self.go_to_turn(turn)
            return
        self.clear("Reading the changes…")
        self._wanted = turn
        self._load(transcript)

    def update(self, transcript: Transcript, following: bool) -> None:
        self._load(transcript, supersede=False)

    def locate(self, session_id: str, directory: str) -> None:
        self.repositories[session_id] = directory
        if self.transcript:
            self._load(self.transcript)

    def _load(self, transcript: Transcript, supersede: bool = True) -> None:
        def load(_: Cancelled) -> Iterator[Timeline]:
            directory = self.repositories.get(transcript.session.id)
            with open_timeline(self._library, transcript, directory) as timeline:
                yield timeline

        self.transcript = transcript
        self._lane.submit(load, supersede)

    def clear(self, *message: str) -> None:
        super().clear(*message)
        self._lane.cancel()
        self._timeline, self._sections = None, ()
        self._diff.say("")
        self._diff.border_title = None

    def _take(self, timeline: Timeline) -> None:
        known, self._timeline = self._timeline, timeline
        source = len(timeline.steps), partial(_step_blocks, timeline)
        if not timeline.steps:
            self.view.say("No turns yet")
        elif known and known.steps:
            self.view.refill(*source)
            self._show_diff()
        else:
            self.view.fill(*source)
            self.go_to_turn(self._wanted)

    def go_to_turn(self, turn: int) -> None:
        self._wanted = turn
        steps = enumerate(self._timeline.steps if self._timeline else ())
        if found := [number for number, step in steps if step.turn and step.turn.number == turn]:
            self.view.go(lambda: self.view.port.show(Place(found[0]), self.view.port.height // 2))
            self._show_diff()

    def on_view_moved(self) -> None:
        if self.focused_view is self.view:
            self._show_diff()

    def activate(self) -> bool:
        if self.focused_view is self._diff:
            return True
        self.screen.set_focus(self._diff)
        return False

    def next_view(self) -> None:
        self._mode = VIEWS[(VIEWS.index(self._mode) + 1) % len(VIEWS)]
        self._show_diff()

    def toggle_sides(self) -> None:
        app = cast(KeyedScreen, self.screen).browser
        app.remember(side_by_side=not app.habits.side_by_side)
        self._diff.relayout()

    def _show_diff(self) -> None:
        if not (self._timeline and (item := self._item)):
            return
        (step, file), notes = (
            item,
            [f"Only recorded patches: {self._timeline.limitation}"]
            * bool(self._timeline.limitation),
        )
        title, sections = _sections(self._timeline, self._mode, step, file)
        notes += step.notes if self._mode == "turn" else ()
        self._diff.border_title = Content(one_line(title))
        chosen = next((n for n, each in enumerate(sections) if each.file is file), 0)
        if sections != self._sections or not sections:
            self._sections = sections
            self._diff.fill(len(sections) or 1, partial(self._section_blocks, sections, notes))
        self._diff.go(lambda: self._diff.port.show(Place(chosen, bool(chosen))))

    def _section_blocks(
        self, sections: Sequence[Section], notes: Sequence[str], group: int
    ) -> list[Block]:
        blocks = [blank()] if group else [b for note in notes for b in paragraphs(note, "thought")]
        if not sections:
            return [*blocks, *paragraphs("No file changed.", "muted")]
        file, _, remark = sections[group]
        blocks.append(
            row(
                joined(_file_label(file, "bold"), (f"  {remark}", "warning")),
                _file_counts(file),
                group,
            )
        )
        side_by_side = cast(KeyedScreen, self.screen).browser.habits.side_by_side
        return blocks + diff_blocks(file.hunks, file.path, group, side_by_side)


def _sections(
    timeline: Timeline, mode: str, step: Step, file: FileDiff | None
) -> tuple[str, list[Section]]:
    def number(step: Step) -> int | None:
        return step.turn.number if step.turn else None

    file = file or next(iter(step.files), None)
    if mode == "net":
        title = "Net change · {} · +{:,} −{:,}".format(
            plural(len(timeline.net), "file"), *total_counts(timeline.net)
        )
        return title, [Section(each) for each in timeline.net]
    if mode == "file" and file:
        names = set(file.paths)
        for each in (
            f for s in (*timeline.steps, *timeline.steps[::-1]) for f in s.files if f.old_path
        ):
            names.update(each.paths if names.intersection(each.paths) else ())
        found = ((s, each) for s in timeline.steps for each in s.files if each.path in names)
        return f"{file.path} through the session", [
            Section(f, number(s), _step_name(s)) for s, f in found
        ]
    failed = [Section(each, number(step), "failed, so not applied") for each in step.failed]
    return f"{_step_name(step)} · {step.certainty}", [
        Section(f, number(step)) for f in step.files
    ] + failed


def _step_name(step: Step) -> str:
    return f"Turn {step.turn.number}" if step.turn else "Between turns"


def _file_label(file: FileDiff, style: str = "") -> Text:
    agent = f"  by {one_line(file.origin.agent, 40)}" if file.origin and file.origin.agent else ""
    name = one_line(" → ".join(file.paths))
    return joined(
        (f"{file.status} ", _STATUS_STYLES[file.status]), (name, style), (agent, "violet")
    )


def _file_counts(file: FileDiff) -> Text:
    return plain("binary", "muted") if file.binary else counts(*file.counts)


def _step_blocks(timeline: Timeline, number: int) -> list[Block]:
    step = timeline.steps[number]
    head = plain("    between turns, not by the session", "thought")
    if turn := step.turn:
        label = (
            "undone, still on disk · "
            if turn.undone and step.files
            else "undone · " * turn.undone or "inherited · " * turn.inherited
        )
        style = "bold" if step.files or step.commits else "muted"
        head = joined((f"{turn.number:>3} ", "accent"), (label, "warning"), (turn.headline, style))
    exact = ("exact  " * step.exact, "good")
    blocks = [row(head, joined(exact, counts(*step.counts) if step.files else ""), Item(number))]
    for position, file in enumerate(step.files):
        blocks.append(
            row(joined("    ", _file_label(file)), _file_counts(file), Item(number, position))
        )
    for position, file in enumerate(step.failed, len(step.files)):
        label_text = joined(("    ✗ ", "bad"), (one_line(file.path), "muted"))
        blocks.append(row(label_text, plain("failed", "bad"), Item(number, position)))
    for commit in step.commits:
        blocks.append(row(joined((f"    ● {commit.sha[:7]} ", "violet"), one_line(commit.subject))))
    return blocks
