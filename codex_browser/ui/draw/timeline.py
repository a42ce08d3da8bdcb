"""The rows of a timeline: each turn with its files and commits."""

from typing import NamedTuple

from rich.text import Text

from codex_browser.base.display import one_line
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline
from codex_browser.ui.draw.text import Block, counts, joined, plain, row

_STATUS_STYLES = {"A": "good", "D": "bad", "M": "warning", "R": "violet"}


class Item(NamedTuple):
    step: int
    file: int | None = None  # among the step's files, and after those its failed patches


def file_label(file: FileDiff, style: str = "") -> Text:
    agent = f"  by {one_line(file.origin.agent, 40)}" if file.origin and file.origin.agent else ""
    status, name = f"{file.status} ", one_line(file.title)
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
    blocks = [row(_step_label(step), figures, Item(number))]
    for position, file in enumerate(step.files):
        label = joined("    ", file_label(file))
        blocks.append(row(label, file_counts(file), Item(number, position)))
    for position, file in enumerate(step.failed, len(step.files)):
        label = joined(("    ✗ ", "bad"), (one_line(file.path), "muted"))
        blocks.append(row(label, plain("failed", "bad"), Item(number, position)))
    for commit in step.commits:
        blocks.append(row(joined((f"    ● {commit.sha[:7]} ", "violet"), one_line(commit.subject))))
    return blocks
