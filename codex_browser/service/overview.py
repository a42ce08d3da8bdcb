"""A session at a glance. It is drawn from outlines, so that no session is too long for it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.review import ReviewFile
from codex_browser.changes.steps import certainty_of
from codex_browser.changes.timeline import Timeline
from codex_browser.model import Transcript, Turn

_ENDINGS = {
    "failed": "The last turn failed",
    "interrupted": "The last turn was interrupted",
    "unfinished": "The last turn did not finish",
}


class Edits(Struct, frozen=True):
    """What a turn did to the code."""

    touched: bool
    counts: tuple[int, int]
    commits: Sequence[str]


class Refinement(Struct, frozen=True):
    """What git adds to the outlines: shell edits, subagents' work and quiet commits."""

    edits: Mapping[int, Edits] = field(default_factory=dict)  # by turn
    net: Sequence[FileDiff] | None = None
    certainty: str = "recorded patches"
    uncommitted: Sequence[ReviewFile] | None = None  # what of the working tree is its work


class LooseEnd(Struct, frozen=True):
    kind: Literal["failure", "doubt", "task"]
    text: str
    turn: int


def refinement_from(timeline: Timeline) -> Refinement:
    """Collect the edits of each finished turn. An unfinished one may have gone on since."""
    edits = {}
    for step in timeline.steps:
        if step.turn and step.turn.status != "unfinished":
            commits = [commit.sha for commit in step.commits] or step.announced
            edits[step.turn.number] = Edits(bool(step.files), step.counts, commits)
    return Refinement(edits, timeline.net, certainty_of(timeline.turns))


class Overview:
    def __init__(self, transcript: Transcript, refinement: Refinement) -> None:
        self.transcript = transcript
        self.refinement = refinement

    def edits(self, turn: Turn) -> Edits:
        known = self.refinement.edits.get(turn.number)
        return known or Edits(bool(turn.changed), turn.counts, turn.commits)

    @cached_property
    def editing_turns(self) -> list[Turn]:
        return [turn for turn in self.transcript.turns if self.edits(turn).touched]

    @cached_property
    def commits(self) -> set[str]:
        return {sha[:7] for turn in self.transcript.turns for sha in self.edits(turn).commits}

    @cached_property
    def loose_ends(self) -> list[LooseEnd]:
        kept = [turn for turn in self.transcript.turns if not turn.undone]
        if not kept:
            return []
        ends = [*self._ending(kept[-1]), *self._last_check(kept), *self._plan(kept)]
        if (goal := self.transcript.goal) and not goal.status.startswith("complete"):
            ends.append(LooseEnd("task", f"Goal: {goal.objective}", kept[-1].number))
        return [*ends, *self._uncommitted()]

    def _ending(self, last: Turn) -> Iterator[LooseEnd]:
        is_running = last.status == "unfinished" and self.transcript.session.live
        if last.status in _ENDINGS and not is_running:
            kind: Literal["failure", "doubt"] = "failure" if last.status == "failed" else "doubt"
            yield LooseEnd(kind, _ENDINGS[last.status], last.number)

    def _last_check(self, turns: Sequence[Turn]) -> Iterator[LooseEnd]:
        checked = [turn for turn in turns if turn.check]
        if not checked:
            return
        turn = checked[-1]
        command = next(
            passage.check_command for passage in reversed(turn.passages) if passage.check
        )
        if turn.check == "failed":
            yield LooseEnd("failure", f"Failing: {command}", turn.number)
        elif turn.check != "passed":
            state = "Not run" if turn.check == "not run" else "Result unknown"
            yield LooseEnd("doubt", f"{state}: {command}", turn.number)
        elif self.editing_turns and self.editing_turns[-1].number > turn.number:
            yield LooseEnd("doubt", f"Files changed since {command} passed", turn.number)

    def _plan(self, turns: Sequence[Turn]) -> Iterator[LooseEnd]:
        for turn in reversed(turns):
            for passage in reversed(turn.passages):
                if passage.open_steps is not None:
                    yield from (LooseEnd("task", step, turn.number) for step in passage.open_steps)
                    return

    def _uncommitted(self) -> Iterator[LooseEnd]:
        """Go by the session alone where its working tree is not at hand, if it commits at all."""
        if self.refinement.uncommitted is not None:
            return
        committing = [turn for turn in self.transcript.turns if self.edits(turn).commits]
        last_edit = self.editing_turns[-1].number if self.editing_turns else 0
        if committing and last_edit > committing[-1].number:
            yield LooseEnd("task", "Edits since its last commit", last_edit)
