"""The three ways to look at a timeline's diffs: one step, one file, or the whole session."""

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import plural
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.steps import Step, total_counts
from codex_browser.changes.timeline import Timeline, names_of


class Section(Struct, frozen=True):
    file: FileDiff
    turn: int | None = None  # that made the change, or the last of those that did
    remark: str = ""


class DiffView(Struct, frozen=True):
    title: str
    sections: list[Section]


def of_step(step: Step) -> DiffView:
    """Show each file that a step changed, then the patches that failed."""
    applied = [Section(file, step.number) for file in step.files]
    failed = [Section(file, step.number, "failed, so not applied") for file in step.failed]
    return DiffView(f"{step.name} · {step.certainty}", applied + failed)


def of_file(timeline: Timeline, file: FileDiff) -> DiffView:
    """Show each change to a file, under any name that it had."""
    names = names_of(timeline, file.paths)
    sections = []
    for step in timeline.steps:
        for diff in step.files:
            if diff.path in names:
                sections.append(Section(diff, step.number, step.name))
    return DiffView(f"{file.path} through the session", sections)


def of_session(timeline: Timeline) -> DiffView:
    """Show the net change of each file, linked to the last turn that changed it."""
    last = {file.path: (file.origin, step.number) for step in timeline.turns for file in step.files}
    sections = []
    for file in timeline.net:
        origin, turn = last.get(file.path, (None, None))
        sections.append(Section(replace(file, origin=origin), turn))
    added, removed = total_counts(timeline.net)
    files = plural(len(sections), "file")
    return DiffView(f"Net change · {files} · +{added:,} −{removed:,}", sections)
