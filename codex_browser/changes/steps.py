"""The steps of a timeline, the states of the repository between them, and notes on their gaps."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from codex_browser.base.display import plural
from codex_browser.changes.activity import Command
from codex_browser.changes.commits import Commit
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.snapshots import Omission
from codex_browser.model import Turn

_MOST_NAMES = 8
_UNTIL_COMMITTED = "Edits by its shell commands show only once committed."
_NO_CLOSING = "Edits by its shell commands show only after it, as it has no closing checkpoint."


def unenclosed_note(has_start: bool) -> str:
    """Return the note for a turn that ran commands and lacks a snapshot at one end."""
    return _NO_CLOSING if has_start else _UNTIL_COMMITTED


def unrecorded_note(commands: Sequence[Command]) -> str:
    """Return the note for a turn that ran commands where there is no repository to look at."""
    return f"Edits by its {plural(len(commands), 'shell command')} are not recorded."


class State(Struct, frozen=True):
    """The repository at one moment."""

    tree: str  # the working tree
    head: str | None
    exact: bool = False
    rejected: tuple[str, ...] = ()  # files that a recorded patch did not fit
    skipped: Mapping[str, Omission] = {}  # what a checkpoint left out
    verbatim: str | None = None  # a tree of the files whose bytes on disk git converted
    time: float | None = None  # of its checkpoint

    @property
    def missing(self) -> tuple[str, ...]:
        """Files and folders that are known not to be right in `tree`."""
        return tuple(dict.fromkeys([*self.skipped, *self.rejected]))

    def skips(self, path: str) -> bool:
        """Return whether its checkpoint left out this file, or a folder that the file is in."""
        folders = (path[: end + 1] for end, letter in enumerate(path) if letter == "/")
        return path in self.skipped or any(folder in self.skipped for folder in folders)


def is_comparable(file: FileDiff, before: State, after: State) -> bool:
    """Return whether both states have stored the file.

    One that only one side has stored would seem to be added, changed or deleted.
    """
    return not any(before.skips(path) or after.skips(path) for path in file.paths)


def comparable(files: Iterable[FileDiff], before: State, after: State) -> list[FileDiff]:
    """Return the files that both states have stored."""
    return [file for file in files if is_comparable(file, before, after)]


def unseen_changes(before: State, after: State) -> dict[str, Omission]:
    """Return the files that either state skipped, and that may have changed between them."""
    skipped = {**before.skipped, **after.skipped}
    return {
        path: omission
        for path, omission in skipped.items()
        if before.skipped.get(path) != after.skipped.get(path)
    }


def omission_notes(before: State, after: State) -> list[str]:
    """Return notes that name the skipped files, with those that changed first."""
    changed = unseen_changes(before, after)
    unchanged = {path: omission for path, omission in after.skipped.items() if path not in changed}
    notes = []
    if changed:
        notes.append(f"Changed, but not stored: {_listed(changed)}.")
    if unchanged:
        notes.append(f"Not stored: {_listed(unchanged)}.")
    return notes


def _listed(omissions: Mapping[str, Omission]) -> str:
    names = [f"{path} ({omission.reason})" for path, omission in omissions.items()]
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES:] = [f"and {len(names) - _MOST_NAMES:,} more"]
    return ", ".join(names)


class Step(Struct, frozen=True):
    """A turn, or what happened between two."""

    turn: Turn | None
    files: Sequence[FileDiff]
    commits: Sequence[Commit] = ()
    exact: bool = False
    notes: Sequence[str] = ()  # what may be missing
    failed: Sequence[FileDiff] = ()
    before: State | None = None
    after: State | None = None
    recorded: Sequence[FileDiff] = ()  # each patch as the agent wrote it down
    unseen_commands: Sequence[Command] = ()  # they may have made edits that no snapshot caught
    root: str | None = None  # where its checkout was when it ran
    announced: Sequence[str] = ()  # the commits that its output names, found or not
    from_snapshots: bool = False  # so its files are all that changed meanwhile, by anybody
    shared: Sequence[str] = ()  # files from which another session's changes were taken out
    uncertain: Sequence[str] = ()  # files whose changes may be another session's
    ignored: Sequence[str] = ()  # patched files that git ignores, so that no snapshot has them
    maybe_by: int | None = None  # between turns: the turn whose shell commands may have done it

    @property
    def own_notes(self) -> list[str]:
        """The notes without the usual one on shell commands, which `shell_caveat` gives once."""
        usual = _UNTIL_COMMITTED, unrecorded_note(self.unseen_commands)
        return [note for note in self.notes if note not in usual]

    @property
    def commit_ids(self) -> Sequence[str]:
        """The ids of its commits, as its output names them if the repository has none of them."""
        return [commit.sha for commit in self.commits] or self.announced

    @property
    def number(self) -> int | None:
        return self.turn.number if self.turn else None

    @property
    def name(self) -> str:
        return f"Turn {self.turn.number}" if self.turn else "Between turns"

    @property
    def author(self) -> str:
        """Who made the changes of a step between turns."""
        if self.maybe_by:
            return f"perhaps by the commands of turn {self.maybe_by}"
        return "not by the session"

    @property
    def certainty(self) -> str:
        if self.exact:
            return "exact"
        return "reconstructed" if self.after else "recorded patches"

    @property
    def counts(self) -> tuple[int, int]:
        return total_counts(self.files)


def certainty_of(steps: Iterable[Step]) -> str:
    """Return the certainty of several steps together: that of the first that is not exact."""
    for step in steps:
        if not step.exact:
            return step.certainty
    return "exact"


def total_counts(parts: Iterable[FileDiff | Turn]) -> tuple[int, int]:
    """Return the lines added and removed in all the parts."""
    counts = [part.counts for part in parts]
    added = sum(added for added, _ in counts)
    removed = sum(removed for _, removed in counts)
    return added, removed


def shell_caveat(steps: Iterable[Step]) -> str | None:
    """Return one sentence in place of the notes that `Step.own_notes` leaves out."""
    affected = [step for step in steps if len(step.own_notes) < len(step.notes)]
    if not affected:
        return None
    fate = "show only once committed" if affected[0].after else "are not recorded"
    return f"Edits by shell commands {fate}."
