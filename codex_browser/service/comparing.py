"""Two sessions side by side: what each did and cost, and the diff between their results."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from codex_browser.base.display import one_line, plural, short_id
from codex_browser.base.errors import BrowserError
from codex_browser.changes.diffs import FileDiff, compare, git_patch
from codex_browser.changes.git import Git, scratch
from codex_browser.changes.steps import State, certainty_of, comparable, shell_caveat, total_counts
from codex_browser.changes.timeline import Timeline, open_timeline
from codex_browser.changes.working_tree import with_untouched_files
from codex_browser.model import Session, Transcript, wording
from codex_browser.model.public_json import Json, summary
from codex_browser.service.browser import Browser


class Attempt(Struct, frozen=True):
    """One of the two sessions."""

    transcript: Transcript
    timeline: Timeline
    end: State

    @property
    def session(self) -> Session:
        return self.transcript.session

    @property
    def last_check(self) -> tuple[str, str] | None:
        """The result and the command of its last test, linter or build."""
        edited_since = False
        for step in reversed(self.timeline.turns):
            assert step.turn
            for passage in reversed(step.turn.passages):
                if passage.check == "passed" and edited_since:
                    return "passed before its last edits", passage.check_command
                if passage.check:
                    return passage.check, passage.check_command
            edited_since = edited_since or bool(step.files)
        return None

    def facts(self) -> dict[str, str]:
        """Return its column of the table, by the name of each row."""
        added, removed = total_counts(self.timeline.net)
        check = self.last_check
        agent = [self.transcript.agent.title, self.session.model]
        # Two attempts at one task mostly have the same title.
        identity = [short_id(self.session.id), self.session.branch]
        return {
            "Session": one_line(self.session.title),
            "Id": one_line(" · ".join(filter(None, identity))),
            "Agent": one_line(" · ".join(filter(None, agent))),
            "Turns": f"{len(self.transcript.turns):,}",
            "Check": one_line(": ".join(check)) if check else "none was run",
            "Lines": f"+{added:,} −{removed:,} in {plural(len(self.timeline.net), 'file')}",
            "Cost": wording.price(self.session.family_cost) or "unknown",
            "Result": certainty_of(self.timeline.turns),
        }


class Comparison(Struct, frozen=True):
    first: Attempt
    second: Attempt
    net: Sequence[FileDiff]  # from the end of the first to the end of the second
    git: Git  # has both results, for as long as the comparison is open

    @property
    def heading(self) -> str:
        if not self.net:
            return "Their results are the same"
        added, removed = total_counts(self.net)
        files = plural(len(self.net), "file")
        return f"From the left result to the right · {files} · +{added:,} −{removed:,}"

    @property
    def notes(self) -> list[str]:
        """What else may be in the diff, or missing from it."""
        timelines = (self.first.timeline, self.second.timeline)
        notes = []
        if len({history.start and history.start.head for history in timelines}) > 1:
            notes.append("They started from different commits, and the diff includes that.")
        if len({history.repository and history.repository.root for history in timelines}) == 1:
            notes.append("They share a checkout, so each result may hold the other's work too.")
        if shell_caveat(step for history in timelines for step in history.steps):
            notes.append("Edits by shell commands may be missing where a file has changed since.")
        if missing := sorted({*self.first.end.missing, *self.second.end.missing}):
            notes.append(f"Not known: {one_line(', '.join(missing))}.")
        return notes

    def patch(self) -> bytes:
        paths = [path for file in self.net for path in file.paths]
        return git_patch(self.git, self.first.end.tree, self.second.end.tree, paths)


@contextmanager
def comparison(
    browser: Browser, first: Session, second: Session, directory: str | None = None
) -> Iterator[Comparison]:
    """Compare two sessions. `directory` is where their repository is now, if it was moved."""
    if first.id == second.id:
        raise BrowserError("That is one session twice. Name two to compare.")
    with _attempt(browser, first, directory) as one, _attempt(browser, second, directory) as other:
        repository = one.timeline.repository
        gits = (one.timeline.git, other.timeline.git)
        borrowed = [os.path.join(git.directory, "objects") for git in gits if git]
        assert repository
        with scratch(repository, borrowed) as git:
            net = comparable(compare(git, one.end.tree, other.end.tree), one.end, other.end)
            yield Comparison(one, other, net, git)


@contextmanager
def _attempt(browser: Browser, session: Session, directory: str | None) -> Iterator[Attempt]:
    transcript = browser.transcript(session)
    with open_timeline(browser.library, transcript, directory) as history:
        end = history.turns[-1].after if history.turns else history.start
        if not (end and history.git and history.repository):
            title = one_line(session.title, 60)
            raise BrowserError(f"The result of “{title}” is not known. {history.limitation}")
        end = with_untouched_files(history.git, history.repository, end, session.updated_at)
        yield Attempt(transcript, history, end)


def comparison_json(compared: Comparison) -> Json:
    return {
        "net": [file.as_json() for file in compared.net],
        "sessions": [_attempt_json(compared.first), _attempt_json(compared.second)],
        "notes": compared.notes,
    }


def _attempt_json(attempt: Attempt) -> Json:
    added, removed = total_counts(attempt.timeline.net)
    check = attempt.last_check
    return summary(attempt.session) | {
        "net_added": added,
        "net_removed": removed,
        "exact": attempt.end.exact,
        "check": check and {"result": check[0], "command": check[1]},
    }
