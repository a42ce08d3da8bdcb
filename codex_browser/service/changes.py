"""A session's changes to its repository, and their JSON."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline, open_timeline
from codex_browser.model import Transcript
from codex_browser.model.public_json import Json
from codex_browser.service.browser import Browser


@contextmanager
def timeline(
    browser: Browser, transcript: Transcript, directory: str | None = None
) -> Iterator[Timeline]:
    """Open a session's timeline. `directory` is where the repository is now, if it was moved."""
    with open_timeline(browser.library, transcript, directory) as opened:
        yield opened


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
        "net": [file.as_json() for file in timeline.net],
        "repository": timeline.repository and timeline.repository.root,
        "limitation": timeline.limitation,
    }


def _step(step: Step) -> Json:
    return {
        "exact": step.exact,
        "commits": [commit.sha for commit in step.commits],
        "files": [file.as_json() for file in step.files],
        "failed": [file.as_json() for file in step.failed],
        "notes": step.notes,
    }
