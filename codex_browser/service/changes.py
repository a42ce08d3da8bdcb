"""What a session did to its repository."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline, open_timeline
from codex_browser.model import Transcript, Turn
from codex_browser.model.public_json import Json
from codex_browser.service.browser import Browser


@contextmanager
def timeline(
    browser: Browser, transcript: Transcript, directory: str | None = None
) -> Iterator[Timeline]:
    """`directory` is where the repository is now, if it was moved."""
    with open_timeline(browser.library, transcript, directory) as opened:
        yield opened


def steps_of(timeline: Timeline, turns: Sequence[Turn] | None) -> list[tuple[int, Step]]:
    """Those of some turns or of all, each after its turn's number or that of the turn before it."""
    numbers = {turn.number for turn in turns or ()}
    steps, number = [], 0
    for step in timeline.steps:
        number = step.turn.number if step.turn else number
        if turns is None or number in numbers:
            steps.append((number, step))
    return steps


def changes_json(timeline: Timeline, steps: Sequence[tuple[int, Step]]) -> Json:
    return {
        "turns": [
            {"number": number, "undone": step.turn.undone} | _step(step)
            for number, step in steps
            if step.turn
        ],
        "between_turns": [
            {"after_turn": number} | _step(step) for number, step in steps if not step.turn
        ],
        "net": [_file(file) for file in timeline.net],
        "repository": timeline.repository and timeline.repository.root,
        "limitation": timeline.limitation,
    }


def _step(step: Step) -> Json:
    return {
        "exact": step.exact,
        "commits": [commit.sha for commit in step.commits],
        "files": [_file(file) for file in step.files],
        "failed": [_file(file) for file in step.failed],
        "notes": step.notes,
    }


def _file(file: FileDiff) -> Json:
    added, removed = file.counts
    return {
        "path": file.path,
        "old_path": file.old_path,
        "status": file.status,
        "added": added,
        "removed": removed,
        "binary": file.binary,
        "subagent": file.origin and file.origin.agent,
        "diff": file.patch,
    }
