"""A diff with line numbers, highlighted code and changed words, unified or side by side."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import accumulate, groupby, zip_longest

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from codex_browser.base.display import one_line
from codex_browser.changes.diffs import DiffRow, FileDiff, numbered_rows
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline
from codex_browser.model.entries import lines_of
from codex_browser.ui.draw.blocks import Block, counts, folded, joined, plain, row
from codex_browser.ui.draw.code_blocks import highlighted

_CHUNK_LINES = 50
_LONGEST_LINE = 2000
_LONGEST_COMPARED = 400
_SHADES = {"+": "added", "-": "removed"}
_SIGNS = {"+": "good", "-": "bad"}


class Line(Struct, frozen=True):
    sign: str  # "+", "-", " ", or "@" for anything that is not a line of the file
    old: int | None
    new: int | None
    text: str
    marked: bool = False


Drawn = tuple[Line, Text]


def _line(row: DiffRow, marked: bool = False) -> Line:
    text = row.text if len(row.text) < _LONGEST_LINE else f"{row.text[: _LONGEST_LINE - 1]}…"
    return Line(row.sign, row.old, row.new, text, marked)


def diff_blocks(
    hunks: str, path: str, value: object, side_by_side: bool = False, marked: int | None = None
) -> list[Block]:
    """Return the blocks of a diff. `marked` is the position of a line to point out."""
    lines = [_line(row, number == marked) for number, row in enumerate(numbered_rows(hunks))]
    digits = len(str(max((max(line.old or 0, line.new or 0) for line in lines), default=0)))
    draw = partial(_draw, _language(path), digits, side_by_side)
    # A block's text is what gets copied, so it has the signs, and long lines whole.
    texts = lines_of(hunks)
    blocks = []
    for start in range(0, len(lines), _CHUNK_LINES):
        chunk = slice(start, start + _CHUNK_LINES)
        blocks.append(Block(partial(draw, lines[chunk]), value, "\n".join(texts[chunk])))
    return blocks


def line_blocks(rows: Sequence[DiffRow], path: str, digits: int) -> list[Block]:
    """Make a block of each line, for a cursor to rest on. They are highlighted together."""
    lines = [_line(row) for row in rows]
    coloured = cache(partial(_coloured, _language(path), lines))

    def draw(number: int, _: Console, width: int) -> list[Text]:
        line = lines[number]
        if line.sign == "@":
            return [_note(line, digits)]
        # The numbers keep no shade of their own, so that the cursor's shows there.
        return _cell(coloured()[number], [rows[number].number], digits, width, shades_numbers=False)

    return [Block(partial(draw, number), None, row.text) for number, row in enumerate(rows)]


def _language(path: str) -> str:
    return re.split(r"[./\\]", path)[-1]


def find_marked(
    blocks: Sequence[Block], marked: int, console: Console, width: int
) -> tuple[int, int]:
    """Return which of a diff's blocks has its marked line, and which row of that."""
    number = min(marked // _CHUNK_LINES, len(blocks) - 1)
    rows = enumerate(blocks[number].draw(console, width))
    return number, next((n for n, row in rows if any(s.style == "this_hit" for s in row.spans)), 0)


def _draw(
    language: str, digits: int, side_by_side: bool, lines: Sequence[Line], _: Console, width: int
) -> list[Text]:
    rows: list[Text] = []
    for kind, run in _runs(_coloured(language, lines)):
        if kind == "@":
            rows += [_note(line, digits) for line, _ in run]
        elif side_by_side:
            for before, after in zip_longest(*_sides(run)):
                rows += _pair(before, after, digits, width)
        else:
            for line, text in run:
                rows += _cell((line, text), [line.old, line.new], digits, width)
    return rows


def _coloured(language: str, lines: Sequence[Line]) -> list[Drawn]:
    """Highlight the code, and the words that differ between a removed and an added line."""
    code = highlighted("\n".join("" if line.sign == "@" else line.text for line in lines), language)
    drawn = list(zip(lines, code, strict=True))
    for kind, run in _runs(drawn):
        if kind == "+":
            for before, after in zip(*_sides(run), strict=False):
                _mark_words(before[1], after[1])
    return drawn


def _runs(drawn: Sequence[Drawn]) -> list[tuple[str, list[Drawn]]]:
    """Group neighbouring lines by their sign. Removed lines count as added ones."""
    kinds = groupby(drawn, lambda pair: pair[0].sign.replace("-", "+"))
    return [(kind, list(run)) for kind, run in kinds]


def _sides(run: Sequence[Drawn]) -> tuple[list[Drawn], list[Drawn]]:
    old = [(line, code) for line, code in run if line.sign != "+"]
    new = [(line, code) for line, code in run if line.sign != "-"]
    return old, new


def _note(line: Line, digits: int) -> Text:
    return plain(f"{'':{digits}} {line.text}".replace("\n", " "), "muted")


def _mark_words(before: Text, after: Text) -> None:
    if max(len(before), len(after)) > _LONGEST_COMPARED:
        return
    old, new = (re.findall(r"\w+|\s+|.", text.plain) for text in (before, after))
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    if matcher.ratio() < 0.5:  # another line altogether
        return
    old_at, new_at = (list(accumulate(map(len, words), initial=0)) for words in (old, new))
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            before.stylize("removed_word", old_at[old_start], old_at[old_end])
            after.stylize("added_word", new_at[new_start], new_at[new_end])


def _cell(
    drawn: Drawn | None,
    numbers: Sequence[int | None],
    digits: int,
    width: int,
    shades_numbers: bool = True,
) -> list[Text]:
    if drawn is None:
        return []
    line, code = drawn
    gutter = "".join(f"{number or '':>{digits}} " for number in numbers)
    rows = []
    for position, part in enumerate(folded(code, width - len(gutter) - 2)):
        lead = (" " * len(gutter), "  ") if position else (gutter, f"{line.sign} ")
        style = "this_hit" if line.marked else "muted"
        rows.append(joined((lead[0], style), (lead[1], _SIGNS.get(line.sign, "")), part))
        rows[-1].truncate(width, pad=True)
        rows[-1].stylize_before(_SHADES.get(line.sign, ""), 0 if shades_numbers else len(gutter))
    return rows


def _pair(before: Drawn | None, after: Drawn | None, digits: int, width: int) -> list[Text]:
    half = (width - 1) // 2
    left = _cell(before, [before[0].old] if before else [], digits, half)
    right = _cell(after, [after[0].new] if after else [], digits, half)
    pairs = zip_longest(left, right, fillvalue=Text(" " * half))
    return [joined(old, ("│", "line"), new) for old, new in pairs]


_STATUS_STYLES = {"A": "good", "D": "bad", "M": "warning", "R": "violet"}


class TimelineItem(Struct, frozen=True):
    step: int
    file: int | None = None  # among the step's files, and after those its failed patches


def file_label(file: FileDiff, style: str = "") -> Text:
    agent = f"  by {one_line(file.origin.agent, 40)}" if file.origin and file.origin.agent else ""
    status = f"{file.status} "
    name = one_line(file.title)
    return joined((status, _STATUS_STYLES[file.status]), (name, style), (agent, "violet"))


def file_counts(file: FileDiff) -> Text:
    return plain("binary", "muted") if file.binary else counts(*file.counts)


def _step_label(step: Step) -> Text:
    if not (turn := step.turn):
        return plain(f"    between turns, {step.author}", "thought")
    remark = "inherited · " if turn.inherited else ""
    if turn.undone:
        remark = "undone, still on disk · " if step.files else "undone · "
    style = "bold" if step.files or step.commits else "muted"
    return joined((f"{turn.number:>3} ", "accent"), (remark, "warning"), (turn.caption, style))


def step_blocks(timeline: Timeline, number: int) -> list[Block]:
    step = timeline.steps[number]
    figures = plain("exact" if step.exact else "", "good")
    if step.files:
        figures = joined(figures, "  ", counts(*step.counts))
    blocks = [row(_step_label(step), figures, TimelineItem(number))]
    for position, file in enumerate(step.files):
        label = joined("    ", file_label(file))
        blocks.append(row(label, file_counts(file), TimelineItem(number, position)))
    for position, file in enumerate(step.failed, len(step.files)):
        label = joined(("    ✗ ", "bad"), (one_line(file.path), "muted"))
        blocks.append(row(label, plain("failed", "bad"), TimelineItem(number, position)))
    for commit in step.commits:
        blocks.append(row(joined((f"    ● {commit.sha[:7]} ", "violet"), one_line(commit.subject))))
    return blocks
