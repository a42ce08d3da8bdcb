"""The lines of the Overview: each turn with its figures in columns, and then a summary."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from codex_browser.base.display import one_line, plural
from codex_browser.changes.steps import total_counts
from codex_browser.model import Turn
from codex_browser.service.overview import Overview
from codex_browser.ui.draw.blocks import Block, blank, joined, plain, row, rule, spread, wrapped
from codex_browser.ui.draw.diff_blocks import file_counts, file_label

T = TypeVar("T")

UNCOMMITTED = "Uncommitted"
# However little height is free.
_LEAST_FILES = 4
_LEAST_LOOSE_ENDS = 6
_MOST_ANSWER_LINES = 3
_MEASURED_TURNS = 200  # for the widths of the columns
_HEADING_LINES = 6  # three headings, each under a blank line
_INDENT = "    "
_ARROW = f"{_INDENT}→ "
_CHECKS = {"passed": ("✓", "good"), "failed": ("✗ check", "bad")}
_MARKS = {"failure": ("✗ ", "bad"), "doubt": ("? ", "warning"), "task": ("○ ", "muted")}


class Link(Struct, frozen=True):
    """What the cursor is on."""

    turn: int
    label: str = ""  # tells apart the lines of the summary


class _Figures(NamedTuple):
    """What a row has in each column."""

    check: Text = Text()
    commits: Text = Text()
    added: Text = Text()
    removed: Text = Text()


class OverviewBlocks:
    """An overview laid out for a height. It has a group for each turn, and one for the summary."""

    def __init__(self, overview: Overview, review_key: str, height: int) -> None:
        self._overview = overview
        self._turns = overview.transcript.turns
        self._review_key = review_key
        self._files = sorted(overview.refinement.net or (), key=lambda file: -sum(file.counts))
        # Free height goes to what is still open, then to the files, then to the answers.
        self._count_note = _count_note(overview)
        free = height - 2 * len(self._turns) - _HEADING_LINES - bool(self._count_note)
        ends = len(overview.loose_ends)
        self._room_for_ends = max(_LEAST_LOOSE_ENDS, free - _LEAST_FILES)
        self._room_for_files = max(_LEAST_FILES, free - ends)
        spare = max(0, free - ends - len(self._files)) // max(1, len(self._turns))
        self._answer_lines = min(_MOST_ANSWER_LINES, 1 + spare)

    def __call__(self, group: int) -> list[Block]:
        if group == len(self._turns):
            return [*self._net_change(), *self._uncommitted(), *self._still_open()]
        turn = self._turns[group]
        blocks = list(self._turn(turn))
        if turn.compactions:
            times = f" {turn.compactions} times" if turn.compactions > 1 else ""
            is_bare = not (turn.headline or turn.outcome or self._overview.edits(turn).touched)
            link = Link(turn.number) if is_bare else None
            divider = rule(plain(f"compacted{times}", "muted"), link)
            blocks = [divider] if is_bare else [*blocks, divider]
        is_last = group + 1 == len(self._turns)
        if turn.inherited and not is_last and not self._turns[group + 1].inherited:
            blocks.append(rule(plain("forked here", "muted")))
        return blocks

    # Columns

    @cached_property
    def _widths(self) -> list[int]:
        """Return each column's width, from the widest that the summary or a late turn has in it."""
        turns = self._turns[-_MEASURED_TURNS:]
        edits = [self._overview.edits(turn) for turn in turns]
        counts = [(0, 0), *(edit.counts for edit in edits), *(file.counts for file in self._files)]
        largest = (max(added for added, _ in counts), max(removed for _, removed in counts))
        rows = [_figures(check=check) for check in {turn.check for turn in turns}]
        rows.append(_figures(commits=max((edit.commits for edit in edits), key=len, default=())))
        if self._overview.last_edit or self._files:
            rows.append(_figures(counts=largest))
        return [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]

    def _in_columns(self, figures: _Figures) -> Text:
        """Align a row's figures. Empty columns at its start are left to the text before it."""
        line = Text()
        for cell, width, gap in zip(figures, self._widths, (0, 2, 2, 1), strict=True):
            if line and (width or cell):
                line.append(" " * max(gap, gap + width - cell.cell_len))
            line.append_text(cell)
        return line

    # Turns

    def _turn(self, turn: Turn) -> Iterator[Block]:
        link = Link(turn.number)
        style = "muted" if turn.inherited or turn.undone else ""
        undone = "undone · " if turn.undone else ""
        number = (f"{turn.number:>3} ", "accent")
        prompt = joined(number, (undone, "warning"), (turn.caption, style))
        edits = self._overview.edits(turn)
        figures = _figures(turn.check, edits.commits, edits.counts if edits.touched else None)
        yield row(prompt, self._in_columns(figures), link)
        ending = self._ending(turn)
        if ending or turn.outcome:
            gap = " · " if ending and turn.outcome else ""
            answer = joined(ending, (gap + turn.outcome, "muted"))
            yield Block(partial(self._draw_answer, answer), link, answer.plain)

    def _draw_answer(self, answer: Text, console: Console, width: int) -> list[Text]:
        room = width - len(_ARROW)
        lines = wrapped(answer, console, room)
        last = self._answer_lines - 1
        if len(lines) > self._answer_lines:
            rest = answer[sum(len(line) for line in lines[:last]) :]
            lines = [*lines[:last], spread(rest, "", room)]
        first, *others = lines
        indent = " " * len(_ARROW)
        return [joined((_ARROW, "muted"), first), *(joined(indent, line) for line in others)]

    def _ending(self, turn: Turn) -> Text:
        if turn.status == "completed":
            return Text()
        is_last = turn.number == len(self._turns)
        if turn.status == "unfinished" and is_last and self._overview.transcript.session.live:
            return plain("under way", "good")
        return plain(turn.status, "bad" if turn.status == "failed" else "warning")

    # The summary

    def _net_change(self) -> Iterator[Block]:
        overview = self._overview
        net = overview.refinement.net
        if not (net or overview.last_edit):
            return
        if net is None:
            title = "Changed"
            files = len(overview.patched_files)
        else:
            title = "Net change"
            files = len(net)
        commits = plural(len(overview.commits), "commit") if overview.commits else ""
        facts = filter(None, (plural(files, "file"), commits, overview.refinement.certainty))
        heading = joined((f"{_INDENT}{title}", "bold"), (f"  {' · '.join(facts)}", "muted"))
        yield blank()
        yield row(heading)
        shown = _first(self._files, self._room_for_files)
        for file in shown:
            turn = file.origin.turn if file.origin else len(self._turns)
            counts = self._in_columns(_figures(counts=file.counts))
            figures = file_counts(file) if file.binary else counts
            yield row(joined(_INDENT, file_label(file)), figures, Link(turn, file.path))
        yield from _more(len(self._files) - len(shown))
        if self._count_note:
            yield row(plain(f"{_INDENT}{self._count_note}", "muted"))

    def _uncommitted(self) -> Iterator[Block]:
        """Count the files of the working tree that have its work, by shell commands too."""
        files = self._overview.refinement.uncommitted
        if not files:
            return
        session_id = self._overview.transcript.session.id
        certain = sum(file.is_surely_by(session_id) for file in files)
        facts = plural(len(files), "file")
        if not certain:
            facts = f"probably {facts}"
        elif certain < len(files):
            facts = f"{plural(certain, 'file')}, and probably {len(files) - certain:,} more"
        heading = joined((f"{_INDENT}{UNCOMMITTED}", "bold"), (f"  {facts}", "muted"))
        hint = joined((self._review_key, "accent"), (" review", "muted"))
        yield blank()
        yield row(heading, hint, Link(len(self._turns), UNCOMMITTED))

    def _still_open(self) -> Iterator[Block]:
        ends = self._overview.loose_ends
        if not ends:
            return
        yield blank()
        yield row(plain(f"{_INDENT}Still open", "bold"))
        shown = _first(ends, self._room_for_ends)
        for end in shown:
            line = joined(_INDENT, _MARKS[end.kind], one_line(end.text))
            yield row(line, f"turn {end.turn}", Link(end.turn, end.text))
        yield from _more(len(ends) - len(shown))


def _figures(
    check: str | None = None, commits: Sequence[str] = (), counts: tuple[int, int] | None = None
) -> _Figures:
    figures = _Figures()
    if check in _CHECKS:
        figures = figures._replace(check=plain(*_CHECKS[check]))
    if commits:
        label = commits[0][:7] if len(commits) == 1 else f"{len(commits)} commits"
        figures = figures._replace(commits=plain(f"● {label}", "violet"))
    if counts:
        added, removed = counts
        figures = figures._replace(added=plain(f"+{added:,}", "good"))
        figures = figures._replace(removed=plain(f"−{removed:,}", "bad"))
    return figures


def _count_note(overview: Overview) -> str:
    """Say why the list has another count of lines, if it has."""
    session = overview.transcript.session
    listed = session.added, session.removed
    net = overview.refinement.net
    if net is None or not any(listed) or total_counts(net) == listed:
        return ""
    return f"The list's +{session.added:,} −{session.removed:,} is the sum of its patches."


def _first(items: list[T], lines: int) -> list[T]:
    """Return as many as fit. Where that is not all, a line is left to say so."""
    return items if len(items) <= lines else items[: lines - 1]


def _more(count: int) -> Iterator[Block]:
    if count:
        yield row(plain(f"{_INDENT}  and {count:,} more", "muted"))
