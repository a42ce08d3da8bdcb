"""The hunks of a `FileChange`: applying them to text, and turning them round."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from typing import NamedTuple

from codex_browser.model.entries import END_OF_FILE, NO_NEWLINE, lines_of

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
