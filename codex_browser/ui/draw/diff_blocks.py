"""A diff with line numbers, highlighted code and changed words, unified or side by side."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import accumulate, groupby, zip_longest
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from codex_browser.base.display import one_line
from codex_browser.changes.diffs import HEADER, FileDiff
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


class Line(NamedTuple):
    sign: str  # "+", "-", " ", or "@" for anything that is not a line of the file
    old: int | None
    new: int | None
    text: str
    marked: bool = False


Drawn = tuple[Line, Text]


def _lines(hunks: str) -> Iterator[Line]:
    old = new = 0  # which stands for a hunk without numbers
    for line in lines_of(hunks):
        sign = line[:1]
        text = line[1:_LONGEST_LINE]
        if len(line) > _LONGEST_LINE:
            text += "…"
        if sign not in ("+", "-", " "):
            if sign == "@":
                found = HEADER.match(line)
                old, new = (int(found[1]), int(found[3])) if found else (0, 0)
            yield Line("@", None, None, line[:_LONGEST_LINE])
            continue
        in_old = old and sign != "+"
        in_new = new and sign != "-"
        yield Line(sign, old if in_old else None, new if in_new else None, text.removesuffix("\r"))
        if in_old:
            old += 1
        if in_new:
            new += 1


def diff_blocks(
    hunks: str, path: str, value: object, side_by_side: bool = False, marked: int | None = None
) -> list[Block]:
    """`marked` is the position of a line to point out."""
    lines = [
        line._replace(marked=True) if n == marked else line for n, line in enumerate(_lines(hunks))
    ]
    digits = len(str(max((max(line.old or 0, line.new or 0) for line in lines), default=0)))
    draw = partial(_draw, re.split(r"[./\\]", path)[-1], digits, side_by_side)
    # A block's text is what gets copied, so it has the signs, and long lines whole.
    texts = lines_of(hunks)
    blocks = []
    for start in range(0, len(lines), _CHUNK_LINES):
        chunk = slice(start, start + _CHUNK_LINES)
        blocks.append(Block(partial(draw, lines[chunk]), value, "\n".join(texts[chunk])))
    return blocks


def find_marked(
    blocks: Sequence[Block], marked: int, console: Console, width: int
) -> tuple[int, int]:
    """Which of a diff's blocks has its marked line, and which row of that."""
    number = min(marked // _CHUNK_LINES, len(blocks) - 1)
    rows = enumerate(blocks[number].draw(console, width))
    return number, next((n for n, row in rows if any(s.style == "this_hit" for s in row.spans)), 0)


def _draw(
    language: str, digits: int, side_by_side: bool, lines: Sequence[Line], _: Console, width: int
) -> list[Text]:
    code = highlighted("\n".join("" if line.sign == "@" else line.text for line in lines), language)
    rows: list[Text] = []
    kinds = groupby(zip(lines, code, strict=True), lambda each: each[0].sign.replace("-", "+"))
    for kind, group in kinds:
        run = list(group)
        if kind == "@":
            rows += [
                plain(f"{'':{digits}} {line.text}".replace("\n", " "), "muted") for line, _ in run
            ]
            continue
        old, new = ([each for each in run if each[0].sign != sign] for sign in "+-")
        for before, after in zip(old, new, strict=False) if kind == "+" else ():
            _mark_words(before[1], after[1])
        if side_by_side:
            for before, after in zip_longest(old, new):
                rows += _pair(before, after, digits, width)
        else:
            for line, text in run:
                rows += _cell((line, text), [line.old, line.new], digits, width)
    return rows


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
    drawn: Drawn | None, numbers: Sequence[int | None], digits: int, width: int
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
        rows[-1].stylize_before(_SHADES.get(line.sign, ""))
    return rows


def _pair(before: Drawn | None, after: Drawn | None, digits: int, width: int) -> list[Text]:
    half = (width - 1) // 2
    left = _cell(before, [before[0].old] if before else [], digits, half)
    right = _cell(after, [after[0].new] if after else [], digits, half)
    pairs = zip_longest(left, right, fillvalue=Text(" " * half))
    return [joined(old, ("│", "line"), new) for old, new in pairs]


_STATUS_STYLES = {"A": "good", "D": "bad", "M": "warning", "R": "violet"}


class TimelineItem(NamedTuple):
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
