"""One file's change, from git's comparison of two trees or from a recorded patch."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from codex_browser.base.errors import BrowserError
from codex_browser.changes.git import Git, quoted
from codex_browser.changes.hunks import HEADER, apply_hunks, parse_hunks, reverse_hunks
from codex_browser.changes.trees import changed_blobs
from codex_browser.model import ChangeStatus, FileChange, count_lines
from codex_browser.model.entries import hunks_in

_AS_TEXT = ("--no-ext-diff", "--no-textconv")
_COMPARE = ("diff-tree", "-r", "-M", *_AS_TEXT)
_STATUS: dict[str, ChangeStatus] = {"A": "A", "D": "D", "R": "R"}


class Origin(NamedTuple):
    """The tool call that made a change, or the one that started the subagent that did."""

    turn: int
    passage: int  # its number
    entry: int
    agent: str | None = None


class FileDiff(NamedTuple):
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
        source = self.old_path or self.path
        old, new = quoted(f"a/{source}"), quoted(f"b/{self.path}")
        lines = [f"diff --git {old} {new}"]
        if self.status == "R":
            lines += [f"rename from {quoted(source)}", f"rename to {quoted(self.path)}"]
        elif self.status != "M":
            lines.append(f"{'new' if self.status == 'A' else 'deleted'} file mode 100644")
        old = "/dev/null" if self.status == "A" else old
        new = "/dev/null" if self.status == "D" else new
        if self.binary:
            lines.append(f"Binary files {old} and {new} differ")
        elif self.hunks:
            lines += [f"--- {old}", f"+++ {new}", self.hunks.removesuffix("\n")]
        return "\n".join(lines) + "\n"


def compare(git: Git, before: str, after: str) -> list[FileDiff]:
    if before == after:
        return []
    listing, _, patch = git(*_COMPARE, "-z", "--raw", "--patch", before, after).partition(b"\0\0")
    sections = re.split(r"(?m)^(?=diff --git )", patch.decode(errors="replace"))[1:]
    # A file that became a link has two sections under one heading.
    grouped = groupby(sections, lambda section: section.partition("\n")[0])
    fields, diffs = iter(os.fsdecode(listing).split("\0")), []
    for _, parts in grouped:
        texts = list(parts)
        status = _STATUS.get(next(fields).rpartition(" ")[2][0], "M")
        old_path = next(fields) if status == "R" else None
        hunks = "".join(map(hunks_in, texts))
        binary = not hunks and "\nBinary files " in texts[0]
        diffs.append(FileDiff(next(fields), status, hunks, old_path, binary))
    return diffs


def with_moves(git: Git, before: str, after: str, recorded: Iterable[FileDiff]) -> list[FileDiff]:
    """`compare`, which alone takes a file that was moved and much changed for two files."""
    diffs = {diff.path: diff for diff in compare(git, before, after)}
    for move in recorded:
        old, new = diffs.get(move.old_path or ""), diffs.get(move.path)
        if old and new and (old.status, new.status) == ("D", "A") and not new.binary:
            patch = git("diff", *_AS_TEXT, f"{before}:{old.path}", f"{after}:{new.path}")
            diffs[new.path] = FileDiff(
                new.path, "R", hunks_in(patch.decode(errors="replace")), old.path
            )
            del diffs[old.path]
    return list(diffs.values())


def git_patch(git: Git, before: str, after: str, paths: Iterable[str]) -> bytes:
    """A patch that `git apply` accepts, binary files and modes included."""
    whole = set(changed_blobs(git, before, after))
    chosen = sorted(whole.intersection(paths))
    limit = ["--", *chosen] if len(chosen) < len(whole) else []
    return git(*_COMPARE, "--patch", "--binary", before, after, *limit) if chosen else b""


def recorded_diff(change: FileChange, origin: Origin | None = None) -> FileDiff:
    return FileDiff(change.path, change.status, change.hunks, change.old_path, origin=origin)


def combine(diffs: Iterable[FileDiff]) -> list[FileDiff]:
    """One diff for each file, as far as that can be worked out without the files themselves."""
    combined: dict[str, FileDiff] = {}
    for diff in diffs:
        earlier = combined.pop(diff.old_path or diff.path, None)
        if merged := _followed_by(earlier, diff) if earlier else diff:
            combined[merged.path] = merged
    return sorted(combined.values(), key=lambda diff: diff.path)


def _followed_by(earlier: FileDiff, later: FileDiff) -> FileDiff | None:
    if earlier.status == "A" and later.status in "AD":
        return later if later.status == "A" else None
    if earlier.status == "A":
        content = apply_hunks("", earlier.hunks) or ""
        if (edited := apply_hunks(content, later.hunks)) is not None:
            return recorded_diff(FileChange(later.path, "A", edited), earlier.origin)
    if later.status == "D":
        return later._replace(path=earlier.old_path or later.path)
    old_path = earlier.old_path or later.old_path
    status: ChangeStatus = "A" if earlier.status == "A" else "R" if old_path else "M"
    hunks = earlier.hunks + later.hunks
    return FileDiff(
        later.path, status, hunks, old_path if status == "R" else None, origin=earlier.origin
    )


def recorded_patch(diffs: Sequence[FileDiff], reverse: bool) -> bytes:
    """The recorded changes one after another, if each says enough for `git apply`."""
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
