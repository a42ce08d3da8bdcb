"""Parsing, applying, filtering and reversing the hunks of a diff."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import merge
from itertools import pairwise

from msgspec import Struct

from codex_browser.changes.git import Blob, Git, write_tree
from codex_browser.model import FileChange
from codex_browser.model.entries import END_OF_FILE, NO_NEWLINE, lines_of

_FILE_MODE = "100644"
_LINK_MODE = "120000"
_HUNK = re.compile(r"(?m)^(@@.*)\n((?:(?!@@).*\n)*)")
HEADER = re.compile(r"@@ -(\d{1,9})(,\d+)? \+(\d{1,9})(,\d+)? @@(.*)")
# Lines that differ in white space alone are accepted if nothing fits better.
_LENIENCIES: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


class Hunk(Struct, frozen=True):
    header: str
    lines: list[str]


def parse_hunks(text: str) -> Iterator[Hunk]:
    for header, body in _HUNK.findall(text.removesuffix("\n") + "\n"):
        yield Hunk(header, body.split("\n")[:-1])


def apply_hunks(content: str, hunks: str) -> str | None:
    """Return the changed text, or None if a hunk does not fit. It ends in a newline by default."""
    lines = lines_of(content)
    locator = _Locator(lines)
    result: list[str] = []
    position = 0
    ending = "\n"
    for hunk in parse_hunks(hunks):
        start = locator.start_of(hunk, position)
        if start is None:
            return None
        result += lines[position:start]
        position = start
        for previous, line in pairwise(["", *hunk.lines]):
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

    def start_of(self, hunk: Hunk, first: int) -> int | None:
        """Return the line at which a hunk applies, from `first` on."""
        old = [line[1:] for line in hunk.lines if line[:1] in " -"]
        if numbered := HEADER.match(hunk.header):
            expected = int(numbered[1]) - 1 if old else int(numbered[1])
            return self._locate(old, first, expected)
        # Without numbers, the header may quote a line from above the hunk.
        quoted_line = hunk.header[3:]
        if quoted_line.strip() and (anchor := self._locate([quoted_line], first, 0)) is not None:
            first = anchor
        is_at_end = END_OF_FILE in hunk.lines or not old
        return self._locate(old, first, len(self._lines) - len(old) if is_at_end else 0)

    def _locate(self, wanted: list[str], first: int, expected: int) -> int | None:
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
        for start in merge(earlier, later, key=lambda place: abs(place - expected)):
            if all(self._has(start + offset, line) for offset, line in enumerate(wanted)):
                return start
        return None

    def _has(self, position: int, line: str) -> bool:
        return position < len(self.lines) and self.lines[position] == line


def without_lines(hunks: str, is_foreign: Callable[[str], bool]) -> str:
    """Return the hunks as they would be had the foreign changes been made beforehand."""
    rows = []
    shift = 0  # how many lines the foreign changes have added so far
    for hunk in parse_hunks(hunks):
        header = hunk.header
        kept: list[str] = []
        shift_before = shift
        was_dropped = False
        for line in hunk.lines:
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
        if numbered := HEADER.match(header):
            start = max(1, int(numbered[1]) + shift_before)
            count = sum(line.startswith((" ", "-")) for line in kept)
            header = f"@@ -{start},{count} +{numbered[3]}{numbered[4] or ''} @@{numbered[5]}"
        rows += [header, *kept]
    return "".join(f"{row}\n" for row in rows)


def reverse_hunks(hunks: str) -> str:
    """Return the hunks that undo these."""

    def swap(header: re.Match[str]) -> str:
        return f"@@ -{header[3]}{header[4] or ''} +{header[1]}{header[2] or ''} @@{header[5]}"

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
    """Return the tree after the changes, and the positions of those that did not fit the files."""
    if not changes:
        return tree, []
    blobs = _read_blobs(git, tree, {change.old_path or change.path for change in changes})
    rejected = []
    for position, change in enumerate(changes):
        source = change.old_path or change.path
        old = blobs.get(source)
        if change.status == "A":
            mode = old.mode if old and old.mode != _LINK_MODE else _FILE_MODE
            blobs[source] = Blob(mode, change.text.encode())
        elif old is None:
            rejected.append(position)
        elif change.status == "D":
            blobs[source] = None
        else:
            stored = old.content
            data = git("cat-file", "blob", stored) if isinstance(stored, str) else stored
            edited = apply_hunks(data.decode(errors="surrogateescape"), change.text)
            if edited is None:
                rejected.append(position)
            elif "@@" in change.text:
                data = edited.encode(errors="surrogateescape")
            blobs |= {source: None, change.path: Blob(old.mode, data)}
    return write_tree(git, tree, blobs), rejected
