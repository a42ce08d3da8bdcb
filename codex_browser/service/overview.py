"""The Overview's facts: edits, commits and loose ends. It reads outlines only, so it is quick."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Literal

from msgspec import Struct, field

from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.review import ReviewFile
from codex_browser.changes.steps import certainty_of
from codex_browser.changes.timeline import Timeline
from codex_browser.model import Passage, Transcript, Turn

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
    announced: Mapping[int, Sequence[str]] = field(default_factory=dict)  # and not only printed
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
            edits[step.turn.number] = Edits(bool(step.files), step.counts, step.commit_ids)
    announced = {step.turn.number: step.announced for step in timeline.steps if step.turn}
    return Refinement(edits, announced, timeline.net, certainty_of(timeline.turns))


class Overview:
    def __init__(self, transcript: Transcript, refinement: Refinement) -> None:
        self.transcript = transcript
        self.refinement = refinement

    def edits(self, turn: Turn) -> Edits:
        if known := self.refinement.edits.get(turn.number):
            return known
        commits = [sha for passage in turn.passages for sha in self._made_in(turn, passage)]
        return Edits(bool(turn.changed), turn.counts, commits)

    def _made_in(self, turn: Turn, passage: Passage) -> list[str]:
        """Return a passage's commits. A doubtful one counts once the timeline confirms it."""
        confirmed = self.refinement.announced.get(turn.number, ())
        doubtful = passage.doubtful_commits
        return [sha for sha in passage.commits if sha in confirmed or sha not in doubtful]

    @cached_property
    def last_edit(self) -> int:
        """Return the number of the last turn that changed a file, or 0."""
        refined = self.refinement.edits
        known = max((number for number, edits in refined.items() if edits.touched), default=0)
        for turn, passage in reversed(self.transcript.passages):
            if passage.changed and turn.number not in refined:
                return max(known, turn.number)
        return known

    @cached_property
    def patched_files(self) -> set[str]:
        return {path for _, passage in self.transcript.passages for path in passage.changed}

    @cached_property
    def commits(self) -> dict[str, int]:
        """Map the short hash of each commit to the last turn that names it."""
        refined = self.refinement.edits
        made = [(number, edits.commits) for number, edits in refined.items()]
        for turn, passage in self.transcript.passages:
            if passage.commits and turn.number not in refined:
                made.append((turn.number, self._made_in(turn, passage)))
        made.sort(key=itemgetter(0))
        return {sha[:7]: number for number, hashes in made for sha in hashes}

    @cached_property
    def loose_ends(self) -> list[LooseEnd]:
        last = next((turn for turn in reversed(self.transcript.turns) if not turn.undone), None)
        if last is None:
            return []
        ends = [*self._ending(last), *self._last_check(), *self._plan()]
        if (goal := self.transcript.goal) and not goal.status.startswith("complete"):
            ends.append(LooseEnd("task", f"Goal: {goal.objective}", last.number))
        return [*ends, *self._uncommitted()]

    def _ending(self, last: Turn) -> Iterator[LooseEnd]:
        is_running = last.status == "unfinished" and self.transcript.session.live
        if last.status in _ENDINGS and not is_running:
            kind: Literal["failure", "doubt"] = "failure" if last.status == "failed" else "doubt"
            yield LooseEnd(kind, _ENDINGS[last.status], last.number)

    def _last_check(self) -> Iterator[LooseEnd]:
        for turn, passage in reversed(self.transcript.passages):
            if not passage.check or turn.undone:
                continue
            command = passage.check_command
            if passage.check == "failed":
                yield LooseEnd("failure", f"Failing: {command}", turn.number)
            elif passage.check != "passed":
                state = "Not run" if passage.check == "not run" else "Result unknown"
                yield LooseEnd("doubt", f"{state}: {command}", turn.number)
            elif self.last_edit > turn.number:
                yield LooseEnd("doubt", f"Files changed since {command} passed", turn.number)
            return

    def _plan(self) -> Iterator[LooseEnd]:
        for turn, passage in reversed(self.transcript.passages):
            if passage.open_steps is not None and not turn.undone:
                yield from (LooseEnd("task", step, turn.number) for step in passage.open_steps)
                return

    def _uncommitted(self) -> Iterator[LooseEnd]:
        """Report edits after the session's last commit, where its working tree is not known."""
        if self.refinement.uncommitted is not None:
            return
        if self.commits and self.last_edit > max(self.commits.values()):
            yield LooseEnd("task", "Edits since its last commit", self.last_edit)
