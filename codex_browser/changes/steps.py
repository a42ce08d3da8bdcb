"""What a timeline is made of."""

from collections.abc import Sequence
from typing import NamedTuple

from codex_browser.changes.commits import Commit
from codex_browser.changes.diffs import FileDiff
from codex_browser.model import Turn


class State(NamedTuple):
    """The repository at one moment."""

    tree: str  # the working tree
    head: str | None
    exact: bool = False
    missing: tuple[str, ...] = ()  # files that are known not to be right in `tree`


class Step(NamedTuple):
    """A turn, or what happened between two."""

    turn: Turn | None
    files: Sequence[FileDiff]
    commits: Sequence[Commit] = ()
    exact: bool = False
    notes: Sequence[str] = ()  # what may be missing
    failed: Sequence[FileDiff] = ()
    before: State | None = None
    after: State | None = None
    recorded: Sequence[FileDiff] = ()  # each patch as Codex wrote it down

    @property
    def number(self) -> int | None:
        return self.turn.number if self.turn else None

    @property
    def name(self) -> str:
        return f"Turn {self.turn.number}" if self.turn else "Between turns"

    @property
    def certainty(self) -> str:
        return "exact" if self.exact else "reconstructed" if self.after else "recorded patches"

    @property
    def counts(self) -> tuple[int, int]:
        return total_counts(self.files)


def total_counts(files: Sequence[FileDiff]) -> tuple[int, int]:
    counts = [file.counts for file in files]
    return sum(added for added, _ in counts), sum(removed for _, removed in counts)
