"""One file's change, from git's comparison of two trees or from a recorded patch."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.changes.git import Git, changed_blobs, quoted
from codex_browser.changes.hunks import HEADER, apply_hunks, parse_hunks, reverse_hunks
from codex_browser.model import ChangeStatus, FileChange, count_lines
from codex_browser.model.entries import hunks_in, lines_of
from codex_browser.model.public_json import Json

_AS_TEXT = ("--no-ext-diff", "--no-textconv")
_COMPARE = ("diff-tree", "-r", "-M", *_AS_TEXT)
_STATUS: dict[str, ChangeStatus] = {"A": "A", "D": "D", "R": "R"}


class Origin(Struct, frozen=True):
    """The tool call that made a change, or the one that started the subagent that did."""

    turn: int
    passage: int  # its number
    entry: int
    agent: str | None = None


class FileDiff(Struct, frozen=True):
    """How one file changed."""

    path: str
    status: ChangeStatus
    hunks: str
    old_path: str | None = None
    binary: bool = False
    origin: Origin | None = None

    @property
    def counts(self) -> tuple[int, int]:
        return count_lines(self.hunks)

    @property
    def paths(self) -> list[str]:
        return [self.old_path, self.path] if self.old_path else [self.path]

    @property
    def title(self) -> str:
        return " → ".join(self.paths)

    @property
    def patch(self) -> str:
        """The diff as git prints it."""
        source = self.old_path or self.path
        old = quoted(f"a/{source}")
        new = quoted(f"b/{self.path}")
        lines = [f"diff --git {old} {new}"]
        if self.status == "R":
            lines += [f"rename from {quoted(source)}", f"rename to {quoted(self.path)}"]
        elif self.status == "A":
            lines.append("new file mode 100644")
            old = "/dev/null"
        elif self.status == "D":
            lines.append("deleted file mode 100644")
            new = "/dev/null"
        if self.binary:
            lines.append(f"Binary files {old} and {new} differ")
        elif self.hunks:
            lines += [f"--- {old}", f"+++ {new}", self.hunks.removesuffix("\n")]
        return "\n".join(lines) + "\n"

    def as_json(self) -> Json:
        added, removed = self.counts
        return {
            "path": self.path,
            "old_path": self.old_path,
            "status": self.status,
            "added": added,
            "removed": removed,
            "binary": self.binary,
            "subagent": self.origin and self.origin.agent,
            "diff": self.patch,
        }


def compare(git: Git, before: str, after: str) -> list[FileDiff]:
    """Return the diff of each file that differs between two trees."""
    if before == after:
        return []
    listing, _, patch = git(*_COMPARE, "-z", "--raw", "--patch", before, after).partition(b"\0\0")
    sections = re.split(rb"(?m)^(?=diff --git )", patch)[1:]
    # A file that became a link has two sections under one heading. Decoded, two names may be alike.
    grouped = groupby(sections, lambda section: section.partition(b"\n")[0])
    fields = iter(os.fsdecode(listing).split("\0"))
    diffs = []
    for _, parts in grouped:
        texts = [part.decode(errors="replace") for part in parts]
        status = _STATUS.get(next(fields).rpartition(" ")[2][0], "M")
        old_path = next(fields) if status == "R" else None
        hunks = "".join(map(hunks_in, texts))
        binary = not hunks and "\nBinary files " in texts[0]
        diffs.append(FileDiff(next(fields), status, hunks, old_path, binary))
    return diffs


def with_moves(git: Git, before: str, after: str, recorded: Iterable[FileDiff]) -> list[FileDiff]:
    """Compare two trees, and keep the recorded moves as moves.

    On its own, git takes a file that was moved and much changed for two files.
    """
    diffs = {diff.path: diff for diff in compare(git, before, after)}
    for move in recorded:
        old = diffs.get(move.old_path or "")
        new = diffs.get(move.path)
        if old and new and old.status == "D" and new.status == "A" and not new.binary:
            patch = git("diff", *_AS_TEXT, f"{before}:{old.path}", f"{after}:{new.path}")
            hunks = hunks_in(patch.decode(errors="replace"))
            diffs[new.path] = FileDiff(new.path, "R", hunks, old.path)
            del diffs[old.path]
    return list(diffs.values())


def git_patch(git: Git, before: str, after: str, paths: Iterable[str]) -> bytes:
    """Return a patch of these paths that `git apply` accepts, binary files and modes included."""
    changed = set(changed_blobs(git, before, after))
    chosen = sorted(changed.intersection(paths))
    if not chosen:
        return b""
    limit = ["--", *chosen] if len(chosen) < len(changed) else []
    return git(*_COMPARE, "--patch", "--binary", before, after, *limit)


def recorded_diff(change: FileChange, origin: Origin | None = None) -> FileDiff:
    return FileDiff(change.path, change.status, change.hunks, change.old_path, origin=origin)


def combine(diffs: Iterable[FileDiff]) -> list[FileDiff]:
    """Merge successive diffs into one for each file, as far as that works without the files."""
    combined: dict[str, FileDiff] = {}
    for diff in diffs:
        earlier = combined.pop(diff.old_path or diff.path, None)
        merged = _followed_by(earlier, diff) if earlier else diff
        if merged:
            combined[merged.path] = merged
    return sorted(combined.values(), key=lambda diff: diff.path)


def _followed_by(earlier: FileDiff, later: FileDiff) -> FileDiff | None:
    """Merge two diffs of one file. Return None if it was added and then deleted."""
    if earlier.status == "A" and later.status == "D":
        return None
    if earlier.status == "A" and later.status == "A":
        return later
    if earlier.status == "A":
        content = apply_hunks("", earlier.hunks) or ""
        if (edited := apply_hunks(content, later.hunks)) is not None:
            return recorded_diff(FileChange(later.path, "A", edited), earlier.origin)
    if later.status == "D":
        return replace(later, path=earlier.old_path or later.path)
    hunks = earlier.hunks + later.hunks
    if earlier.status == "A":
        return FileDiff(later.path, "A", hunks, origin=earlier.origin)
    if old_path := earlier.old_path or later.old_path:
        return FileDiff(later.path, "R", hunks, old_path, origin=earlier.origin)
    return FileDiff(later.path, "M", hunks, origin=earlier.origin)


def recorded_patch(diffs: Sequence[FileDiff], reverse: bool) -> bytes:
    """Return the recorded changes as one patch. Raise if one says too little for `git apply`."""
    for diff in diffs:
        unnumbered = any(not HEADER.match(hunk.header) for hunk in parse_hunks(diff.hunks))
        if unnumbered or (diff.status == "D" and not diff.hunks):
            raise BrowserError(
                f"Too little of the change to {diff.path} is recorded to make a patch of it. "
                "Name the repository with --repo."
            )
    if reverse:
        # An overwrite can be recorded as an add, so removing the file could lose an older one.
        diffs = [_reversed(diff) for diff in reversed(diffs) if diff.status != "A"]
    return "".join(diff.patch for diff in diffs).encode()


def _reversed(diff: FileDiff) -> FileDiff:
    status: ChangeStatus = "A" if diff.status == "D" else diff.status
    hunks = reverse_hunks(diff.hunks)
    return FileDiff(diff.old_path or diff.path, status, hunks, diff.old_path and diff.path)


class DiffRow(Struct, frozen=True):
    """A line of a diff, with its numbers in the old and the new file."""

    sign: str  # "+", "-", " ", or "@" for anything that is not a line of the file
    old: int | None
    new: int | None
    text: str

    @property
    def is_change(self) -> bool:
        return self.sign in ("+", "-")

    @property
    def number(self) -> int:
        """Its number in the new file, or in the old one if it was removed. Otherwise 0."""
        return self.new or self.old or 0


def numbered_rows(hunks: str) -> Iterator[DiffRow]:
    old = new = 0  # which stands for a hunk without numbers
    for line in lines_of(hunks):
        sign = line[:1]
        if sign not in ("+", "-", " "):
            if sign == "@":
                header = HEADER.match(line)
                old, new = (int(header[1]), int(header[3])) if header else (0, 0)
            yield DiffRow("@", None, None, line)
            continue
        in_old = old and sign != "+"
        in_new = new and sign != "-"
        text = line[1:].removesuffix("\r")
        yield DiffRow(sign, old if in_old else None, new if in_new else None, text)
        if in_old:
            old += 1
        if in_new:
            new += 1
