"""Makes file changes and hunks from what agents record: patches, edits and whole files."""

import ntpath
import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from codex_browser.model import FileChange
from codex_browser.model.entries import END_OF_FILE, NO_NEWLINE, lines_of

PATCH_START = "*** Begin Patch"
_MOVE = "*** Move to: "
_PLAIN_LINES = {"": " ", "*** End of File": END_OF_FILE}
_NUMBERED_LINE = re.compile(r"([ +-]) *(\d+) (.*)")
_SECTION = re.compile(r"^\*\*\* (Add|Delete|Update) File: (.*?)\r?$\n?", re.MULTILINE)


def absolute(path: str, cwd: str | None) -> str:
    """Join paths by the rules of the machine that ran the session, which may not be this one."""
    rules = ntpath if re.match(r"[A-Za-z]:|\\\\", cwd or path) else posixpath
    return str(rules.normpath(rules.join(cwd or "", path)))


def parse_patch(source: str, cwd: str | None) -> list[FileChange]:
    """Return the changes in every `*** Begin Patch` block of a patch or a shell command."""
    changes = []
    for block in source.split(PATCH_START)[1:]:
        patch = block.partition("\n*** End Patch")[0] + "\n"
        _, *sections = _SECTION.split(patch)
        for action, name, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
            changes.append(_section_change(action, name, body, cwd))
    return changes


def _section_change(action: str, name: str, body: str, cwd: str | None) -> FileChange:
    path = absolute(name.strip(), cwd)
    lines = body.split("\n")[:-1]
    if action == "Add":
        return FileChange(path, "A", "".join(f"{line[1:]}\n" for line in lines))
    if action == "Delete":
        return FileChange(path, "D", "")
    if lines and lines[0].startswith(_MOVE):
        target = absolute(lines[0].removeprefix(_MOVE).strip(), cwd)
        return FileChange(target, "R", _hunks(lines[1:]), old_path=path)
    return FileChange(path, "M", _hunks(lines))


def _hunks(lines: list[str]) -> str:
    if lines and not lines[0].startswith("@@"):
        lines = ["@@", *lines]
    return "".join(f"{_PLAIN_LINES.get(line, line)}\n" for line in lines)


def replacement_hunk(old: str, new: str) -> str:
    """Return a hunk, without line numbers, that replaces one text with another."""
    removed = "".join(f"-{line}\n" for line in lines_of(old))
    added = "".join(f"+{line}\n" for line in lines_of(new))
    return f"@@\n{removed}{added}"


def numbered_hunks(diff: str) -> str:
    """Turn a diff that numbers each line, and marks gaps by dots, into hunks.

    Added lines have their numbers in the new file, and the others those in the old one.
    """
    hunks = []
    shift = 0
    for section in re.split(r"(?m)^ +\.\.\.$", diff):
        lines = list(filter(None, map(_NUMBERED_LINE.fullmatch, section.split("\n"))))
        if not lines:
            continue
        old_numbers = [int(line[2]) for line in lines if line[1] != "+"]
        new_count = sum(line[1] != "-" for line in lines)
        old_start = old_numbers[0] if old_numbers else 0
        new_start = max(old_start + shift, min(new_count, 1))
        hunks.append(f"@@ -{old_start},{len(old_numbers)} +{new_start},{new_count} @@\n")
        hunks += (f"{line[1]}{line[3]}\n" for line in lines)
        shift += new_count - len(old_numbers)
    return "".join(hunks)


_CONTEXT_LINES = 3
# The most lines of each version that are compared at once.
_WINDOW = 8000


class _Change(Struct, frozen=True):
    """The lines `old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def lines_with_ends(content: str) -> list[str]:
    """Split text into lines. Unlike `splitlines`, this ends a line only where git does."""
    return re.findall(r"[^\n]*\n|[^\n]+", content)


def unified_hunks(before: str, after: str) -> str:
    """Return the hunks that turn one text into the other, as git writes them."""
    old = lines_with_ends(before)
    new = lines_with_ends(after)
    groups: list[list[_Change]] = []
    for change in _changes(old, new):
        if groups and change.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT_LINES:
            groups[-1].append(change)
        else:
            groups.append([change])
    return "".join(_hunk(group, old, new) for group in groups)


def _changes(old: Sequence[str], new: Sequence[str]) -> Iterator[_Change]:
    """Yield the gaps between the lines that stayed."""
    old_start = 0
    new_start = 0
    for old_end, new_end in [*_unchanged_lines(old, new), (len(old), len(new))]:
        if old_end > old_start or new_end > new_start:
            yield _Change(old_start, old_end, new_start, new_end)
        old_start = old_end + 1
        new_start = new_end + 1


def _unchanged_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the old and the new position of each line that stayed."""
    # A line that only one version has cannot match. Without those, the windows stay in step.
    numbers = {line: number for number, line in enumerate(set(old) & set(new))}
    old_positions = [position for position, line in enumerate(old) if line in numbers]
    new_positions = [position for position, line in enumerate(new) if line in numbers]
    old_numbers = [numbers[old[position]] for position in old_positions]
    new_numbers = [numbers[new[position]] for position in new_positions]
    for in_old, in_new in _common_subsequence(old_numbers, new_numbers):
        yield old_positions[in_old], new_positions[in_new]


def _common_subsequence(old: list[int], new: list[int]) -> Iterator[tuple[int, int]]:
    """Yield pairs of positions. It is the longest one unless the lists exceed a window."""
    if old == new:
        yield from enumerate(range(len(new)))
        return
    from rapidfuzz.distance import LCSseq  # slow to load, and most edits do not get here

    old_start = 0
    new_start = 0
    while old_start < len(old) and new_start < len(new):
        old_window = old[old_start : old_start + _WINDOW]
        new_window = new[new_start : new_start + _WINDOW]
        pairs: list[tuple[int, int]] = []
        for block in LCSseq.editops(old_window, new_window).as_matching_blocks():
            for offset in range(block.size):
                pairs.append((old_start + block.a + offset, new_start + block.b + offset))
        if old_start + _WINDOW >= len(old) and new_start + _WINDOW >= len(new):
            yield from pairs
            return
        # Matches near the end of a window are poor, so its second half is compared again.
        old_middle = old_start + _WINDOW // 2
        new_middle = new_start + _WINDOW // 2
        for in_old, in_new in pairs:
            yield in_old, in_new
            old_start = in_old + 1
            new_start = in_new + 1
            if old_start >= old_middle or new_start >= new_middle:
                break
        else:  # skip ahead in the version that has more left
            if len(old) - old_start > len(new) - new_start:
                old_start = old_middle
            else:
                new_start = new_middle


def _hunk(changes: Sequence[_Change], old: Sequence[str], new: Sequence[str]) -> str:
    first = changes[0]
    last = changes[-1]
    above = min(_CONTEXT_LINES, first.old_start)
    below = min(_CONTEXT_LINES, len(old) - last.old_end)
    old_span = _span(first.old_start - above, last.old_end + below)
    new_span = _span(first.new_start - above, last.new_end + below)
    rows = [f"@@ -{old_span} +{new_span} @@\n"]
    position = first.old_start - above
    for change in changes:
        rows += _signed(" ", old[position : change.old_start])
        rows += _signed("-", old[change.old_start : change.old_end])
        rows += _signed("+", new[change.new_start : change.new_end])
        position = change.old_end
    rows += _signed(" ", old[position : position + below])
    return "".join(rows)


def _span(start: int, end: int) -> str:
    count = end - start
    if count == 0:
        return f"{start},0"
    if count == 1:
        return f"{start + 1}"
    return f"{start + 1},{count}"


def _signed(sign: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line
        if not line.endswith("\n"):
            yield f"\n{NO_NEWLINE}\n"
