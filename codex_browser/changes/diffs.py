"""One file's change, from git's comparison of two trees or from a recorded patch."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.changes.git import Blob, Git, changed_blobs, quoted, write_tree
from codex_browser.model import ChangeStatus, FileChange, count_lines
from codex_browser.model.entries import END_OF_FILE, NO_NEWLINE, hunks_in, lines_of
from codex_browser.model.public_json import Json

_FILE_MODE = "100644"
_LINK_MODE = "120000"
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


HEADER = re.compile(r"@@ -(\d{1,9})(,\d+)? \+(\d{1,9})(,\d+)? @@(.*)")
# Lines that differ in white space alone are accepted if nothing fits better.
_LENIENCIES: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


class Hunk(NamedTuple):
    header: str
    lines: list[str]


def parse_hunks(text: str) -> Iterator[Hunk]:
    for header, body in re.findall(
        r"(?m)^(@@.*)\n((?:(?!@@).*\n)*)", text.removesuffix("\n") + "\n"
    ):
        yield Hunk(header, body.split("\n")[:-1])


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
                found = HEADER.match(line)
                old, new = (int(found[1]), int(found[3])) if found else (0, 0)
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


def apply_hunks(content: str, hunks: str) -> str | None:
    """The changed text, or None if a hunk does not fit. It ends in a newline by default."""
    lines = lines_of(content)
    locate = _Locator(lines).locate
    result: list[str] = []
    position = 0
    ending = "\n"
    for header, body in parse_hunks(hunks):
        old = [line[1:] for line in body if line[:1] in " -"]
        if numbered := HEADER.match(header):
            expected = int(numbered[1]) - 1 if old else int(numbered[1])
            start = locate(old, position, expected)
        else:
            anchor = locate([header[3:]], position, 0) if header[3:].strip() else None
            expected = len(lines) - len(old) if END_OF_FILE in body or not old else 0
            start = locate(old, position if anchor is None else anchor, expected)
        if start is None:
            return None
        result += lines[position:start]
        position = start
        for previous, line in zip(["", *body], body, strict=False):
            if line[:1] == "+":
                result.append(line[1:])
            elif line[:1] in " -":
                if line[:1] != "-":
                    result.append(lines[position])
                position += 1
            elif line == NO_NEWLINE and previous[:1] != "-":
                ending = ""
    result += lines[position:]
    return "\n".join(result) + ending if result else ""


class _Locator:
    """Finds lines in a file, through an index that is built when a hunk is out of place."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._indexes: dict[Callable[[str], str], LineIndex] = {}

    def locate(self, wanted: list[str], first: int, expected: int) -> int | None:
        """Return where the lines are, from `first` on and nearest to where they are expected."""
        if not wanted:
            return min(max(first, expected), len(self._lines))
        if expected >= first and self._lines[expected : expected + len(wanted)] == wanted:
            return expected
        for plain in _LENIENCIES:
            if plain not in self._indexes:
                self._indexes[plain] = LineIndex(list(map(plain, self._lines)))
            start = self._indexes[plain].nearest(list(map(plain, wanted)), first, expected)
            if start is not None:
                return start
        return None


class LineIndex:
    """Where each line of a file is."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self.positions: dict[str, list[int]] = {}
        for position, line in enumerate(lines):
            self.positions.setdefault(line, []).append(position)

    def nearest(self, wanted: list[str], first: int, expected: int) -> int | None:
        """Return the start of these lines that is nearest to `expected`, from `first` on."""
        counts = [len(self.positions.get(line, ())) for line in wanted]
        rarest = counts.index(min(counts))
        positions = self.positions.get(wanted[rarest], [])
        lowest = bisect_left(positions, first + rarest)
        middle = bisect_left(positions, expected + rarest, lowest)
        earlier = (positions[n] - rarest for n in range(middle - 1, lowest - 1, -1))
        later = (positions[n] - rarest for n in range(middle, len(positions)))
        for start in merge(earlier, later, key=lambda each: abs(each - expected)):
            if all(self._has(start + offset, line) for offset, line in enumerate(wanted)):
                return start
        return None

    def _has(self, position: int, line: str) -> bool:
        return position < len(self.lines) and self.lines[position] == line


def without_lines(hunks: str, is_foreign: Callable[[str], bool]) -> str:
    """Return the hunks as they would be had the foreign changes been made beforehand."""
    rows = []
    shift = 0  # how many lines the foreign changes have added so far
    for header, body in parse_hunks(hunks):
        kept: list[str] = []
        shift_before = shift
        was_dropped = False
        for line in body:
            if line.startswith("-") and is_foreign(line):
                shift -= 1
                was_dropped = True
                continue
            if line.startswith("+") and is_foreign(line):
                shift += 1
                kept.append(f" {line[1:]}")
            elif not (was_dropped and line == NO_NEWLINE):
                kept.append(line)
            was_dropped = False
        if not any(line.startswith(("+", "-")) for line in kept):
            continue
        if found := HEADER.match(header):
            start = max(1, int(found[1]) + shift_before)
            count = sum(line.startswith((" ", "-")) for line in kept)
            header = f"@@ -{start},{count} +{found[3]}{found[4] or ''} @@{found[5]}"
        rows += [header, *kept]
    return "".join(f"{row}\n" for row in rows)


def reverse_hunks(hunks: str) -> str:
    def swap(found: re.Match[str]) -> str:
        return f"@@ -{found[3]}{found[4] or ''} +{found[1]}{found[2] or ''} @@{found[5]}"

    swapped = re.sub(r"(?m)^[+-]", lambda sign: "+" if sign[0] == "-" else "-", hunks)
    return re.sub(f"(?m)^{HEADER.pattern}", swap, swapped)


def _read_blobs(git: Git, tree: str, paths: Iterable[str]) -> dict[str, Blob | None]:
    blobs: dict[str, Blob | None] = {}
    for entry in os.fsdecode(git("ls-tree", "-z", tree, "--", *paths)).split("\0")[:-1]:
        facts, _, path = entry.partition("\t")
        mode, kind, sha = facts.split()
        if kind == "blob":
            blobs[path] = Blob(mode, sha)
    return blobs


def apply_changes(git: Git, tree: str, changes: Sequence[FileChange]) -> tuple[str, list[int]]:
    """The tree after the changes, and the positions of those that did not fit the files."""
    if not changes:
        return tree, []
    blobs = _read_blobs(git, tree, {change.old_path or change.path for change in changes})
    misfits = []
    for position, change in enumerate(changes):
        source = change.old_path or change.path
        old = blobs.get(source)
        if change.status == "A":
            mode = old.mode if old and old.mode != _LINK_MODE else _FILE_MODE
            blobs[source] = Blob(mode, change.text.encode())
        elif old is None:
            misfits.append(position)
        elif change.status == "D":
            blobs[source] = None
        else:
            stored = old.content
            data = git("cat-file", "blob", stored) if isinstance(stored, str) else stored
            edited = apply_hunks(data.decode(errors="surrogateescape"), change.text)
            if edited is None:
                misfits.append(position)
            elif "@@" in change.text:
                data = edited.encode(errors="surrogateescape")
            blobs |= {source: None, change.path: Blob(old.mode, data)}
    return write_tree(git, tree, blobs), misfits
