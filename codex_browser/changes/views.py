"""Three ways to read a timeline: a turn, one file through the session, and the net change."""

from collections.abc import Iterable
from typing import NamedTuple

from codex_browser.base.display import plural
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.steps import Step, total_counts
from codex_browser.changes.timeline import Timeline


class Section(NamedTuple):
    file: FileDiff
    turn: int | None = None  # that made the change, or the last of those that did
    remark: str = ""


class DiffView(NamedTuple):
    title: str
    sections: list[Section]


def of_step(step: Step) -> DiffView:
    applied = [Section(file, step.number) for file in step.files]
    failed = [Section(file, step.number, "failed, so not applied") for file in step.failed]
    return DiffView(f"{step.name} · {step.certainty}", applied + failed)


def names_of(timeline: Timeline, paths: Iterable[str]) -> set[str]:
    """Every name that a file had in the session."""
    moves = [each for step in timeline.steps for each in step.files if each.old_path]
    names = set(paths)
    for move in (*moves, *reversed(moves)):
        if names.intersection(move.paths):
            names.update(move.paths)
    return names


def of_file(timeline: Timeline, file: FileDiff) -> DiffView:
    names = names_of(timeline, file.paths)
    sections = [
        Section(each, step.number, step.name)
        for step in timeline.steps
        for each in step.files
        if each.path in names
    ]
    return DiffView(f"{file.path} through the session", sections)


def of_session(timeline: Timeline) -> DiffView:
    last = {file.path: (file.origin, step.number) for step in timeline.turns for file in step.files}
    sections = []
    for file in timeline.net:
        origin, turn = last.get(file.path, (None, None))
        sections.append(Section(file._replace(origin=origin), turn))
    added, removed = total_counts(timeline.net)
    files = plural(len(sections), "file")
    return DiffView(f"Net change · {files} · +{added:,} −{removed:,}", sections)
