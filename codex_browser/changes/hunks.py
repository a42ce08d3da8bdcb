"""The hunks of a `FileChange`: applying them to text, and turning them round."""

import re
from collections.abc import Callable, Iterator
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
    lines, result, position = lines_of(content), [], 0
    ending = "\n"
    for header, body in parse_hunks(hunks):
        old = [line[1:] for line in body if line[:1] in " -"]
        if numbered := HEADER.match(header):
            expected = int(numbered[1]) - 1 if old else int(numbered[1])
            start = _locate(lines, old, position, expected)
        else:
            anchor = _locate(lines, [header[3:]], position, 0) if header[3:].strip() else None
            expected = len(lines) - len(old) if END_OF_FILE in body or not old else 0
            start = _locate(lines, old, position if anchor is None else anchor, expected)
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


def _locate(lines: list[str], wanted: list[str], first: int, expected: int) -> int | None:
    """Where the lines are, from `first` on and nearest to where they are expected."""
    if not wanted:
        return min(max(first, expected), len(lines))
    if expected >= first and lines[expected : expected + len(wanted)] == wanted:
        return expected
    for plain in _LENIENCIES:
        have, want = list(map(plain, lines)), list(map(plain, wanted))
        starts = (n for n in range(first, len(have)) if have[n] == want[0])
        if fitting := [n for n in starts if have[n : n + len(want)] == want]:
            return min(fitting, key=lambda start: abs(start - expected))
    return None


def reverse_hunks(hunks: str) -> str:
    def swap(found: re.Match[str]) -> str:
        return f"@@ -{found[3]}{found[4] or ''} +{found[1]}{found[2] or ''} @@{found[5]}"

    swapped = re.sub(r"(?m)^[+-]", lambda sign: "+" if sign[0] == "-" else "-", hunks)
    return re.sub(f"(?m)^{HEADER.pattern}", swap, swapped)
