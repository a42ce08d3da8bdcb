"""Remarks on the lines of a review: storing them, finding their lines again, and their message."""

import os
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Literal

import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import fenced, one_line, plural
from codex_browser.base.files import APP_NAME
from codex_browser.base.repos import is_path, repository_at
from codex_browser.base.stored_file import StoredFile
from codex_browser.changes.authors import Author
from codex_browser.changes.diffs import DiffRow
from codex_browser.changes.git import Repository
from codex_browser.changes.review import Review, ReviewFile
from codex_browser.masking.secrets import mask

_NEIGHBOURS = 2
_MOST_QUOTED_LINES = 40
_LONGEST_QUOTED_LINE = 400

_Fit = tuple[bool, int, int]  # the greater, the better


class Anchor(Struct, frozen=True):
    """A line as it was when it got its remark. Each text begins with its sign in the diff."""

    text: str
    number: int
    above: Sequence[str] = ()  # its neighbours in the file, the nearest first
    below: Sequence[str] = ()


class Remark(Struct, frozen=True):
    id: str
    path: str  # relative to the checkout
    text: str
    on: Literal["line", "hunk", "file"]
    anchor: Anchor | None  # of a hunk, its first changed line
    session: str | None  # that had written it then


class Checkout(Struct, frozen=True):
    """What tells a checkout from others, wherever it is moved to."""

    repository: frozenset[str]  # its remote or else its first commit, and its path
    worktree: str  # git's name for it, which is empty for the main one

    def is_now(self, present: "Checkout") -> bool:
        """Return whether this stored checkout is the present one, and not another clone."""
        if self.worktree != present.worktree or self.repository.isdisjoint(present.repository):
            return False
        paths = {name for name in self.repository if is_path(name)}
        has_moved = not any(os.path.exists(os.path.join(path, ".git")) for path in paths)
        return has_moved or paths <= present.repository


class _Stored(Struct, frozen=True):
    checkout: Checkout
    remark: Remark


class _Contents(Struct, frozen=True):
    """The contents of remarks.json, which is a stored format."""

    remarks: Sequence[_Stored] = ()


class Position(Struct, frozen=True, order=True):
    """A place in a review. Row 0 of a hunk stands for all of it, and hunk -1 for the file."""

    file: int
    hunk: int = -1
    row: int = 0


class PlacedRemark(Struct, frozen=True):
    remark: Remark
    position: Position | None  # None if its line is no longer in the diff
    has_changed: bool = False  # the line, which was found by its neighbours


def checkout_of(repository: Repository) -> Checkout:
    known = repository_at(repository.root)
    names = {known.id, known.root or known.id} if known else {repository.root}
    if all(map(is_path, names)):
        first = "--first-parent", "--max-parents=0", "--ignore-missing", "HEAD", "--"
        names.update(repository.git.text("rev-list", *first).split())
    folder, name = os.path.split(repository.git.text("rev-parse", "--absolute-git-dir"))
    is_linked = os.path.basename(folder) == "worktrees"
    return Checkout(frozenset(names), name if is_linked else "")


class Remarks:
    """The remarks on one checkout that have not been sent. One file holds those of all."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        path = os.path.join(platformdirs.user_data_dir(APP_NAME), "remarks.json")
        self._file = StoredFile(path, _Contents())

    def read(self) -> list[Remark]:
        stored = self._file.read().remarks
        return [entry.remark for entry in stored if entry.checkout.is_now(self._checkout)]

    def save(self, remark: Remark) -> None:
        """Add a remark, or replace the one with its id."""

        def with_it(stored: Sequence[_Stored]) -> list[_Stored]:
            others = [entry for entry in stored if entry.remark.id != remark.id]
            return [*others, _Stored(self._checkout, remark)]

        self._change(with_it)

    def remove(self, remarks: Collection[Remark]) -> None:
        """Remove remarks, but for any that another screen has reworded since they were read."""
        gone = {(remark.id, remark.text) for remark in remarks}

        def without_them(stored: Sequence[_Stored]) -> list[_Stored]:
            return [entry for entry in stored if (entry.remark.id, entry.remark.text) not in gone]

        self._change(without_them)

    def _change(self, change: Callable[[Sequence[_Stored]], list[_Stored]]) -> None:
        self._file.update(lambda contents: _Contents(change(contents.remarks)))


# Making one


def new_remark(review: Review, position: Position, text: str) -> Remark:
    file = review.files[position.file]
    author = author_at(review, position)
    session = author.session.id if author else None
    remark = Remark(os.urandom(8).hex(), file.diff.path, text, "file", None, session)
    if position.hunk < 0:
        return remark
    rows = file.hunks[position.hunk].rows
    if position.row:
        return replace(remark, on="line", anchor=_anchor(rows, position.row))
    first = next(number for number, row in enumerate(rows) if row.is_change)
    return replace(remark, on="hunk", anchor=_anchor(rows, first))


def author_at(review: Review, position: Position) -> Author | None:
    """Return who wrote a line. A heading or an unchanged line goes by its hunk or its file."""
    file = review.files[position.file]
    if position.hunk < 0:
        return next(iter(file.by), None)
    hunk = file.hunks[position.hunk]
    if hunk.rows[position.row].is_change:
        return hunk.authors[position.row]
    return next(iter(hunk.by), None)


def line_on_disk(file: ReviewFile, position: Position) -> int:
    """Return the line of the file that a place stands for. For a removed line, it is the next."""
    if not file.hunks:
        return 1
    rows = file.hunks[max(0, position.hunk)].rows
    start = position.row or next(number for number, row in enumerate(rows) if row.is_change)
    nearest_first = (*rows[start:], *reversed(rows[:start]))
    return next((row.new for row in nearest_first if row.new), 1)


def _anchor(rows: Sequence[DiffRow], position: int) -> Anchor:
    row = rows[position]
    above = _neighbours(rows, position, -1)
    below = _neighbours(rows, position, 1)
    return Anchor(row.sign + row.text, row.number, above, below)


def _neighbours(rows: Sequence[DiffRow], position: int, step: int) -> list[str]:
    """Return the nearest lines in one direction, in the version of the file that has the row."""
    signs = (" ", "-") if rows[position].sign == "-" else (" ", "+")
    nearby: list[str] = []
    position += step
    while 0 <= position < len(rows) and len(nearby) < _NEIGHBOURS:
        if rows[position].sign in signs:
            nearby.append(rows[position].sign + rows[position].text)
        position += step
    return nearby


# Finding its line again


def place_remarks(review: Review, remarks: Sequence[Remark]) -> list[PlacedRemark]:
    """Return the remarks in the review's order, and after them those that have lost their line."""
    numbers = {path: n for n, file in enumerate(review.files) for path in file.diff.paths}
    lines_of = cache(lambda number: _Lines(review, number))
    placed = []
    for remark in remarks:
        if remark.path in numbers:
            placed.append(lines_of(numbers[remark.path]).place(remark))
        elif os.path.lexists(os.path.join(review.repository.root, remark.path)):
            placed.append(PlacedRemark(remark, None))
        else:
            placed.append(_place_in_new_file(remark, review))
    last = Position(len(review.files))
    return sorted(placed, key=lambda located: located.position or last)


def follow(position: Position, earlier: Review, review: Review) -> Position | None:
    """Return where a place in an earlier review is now, or failing that, something near it."""
    if not review.files:
        return None
    path = earlier.files[position.file].diff.path
    files = [file.diff.path for file in review.files]
    number = min(bisect_left(files, path), len(files) - 1)
    if review.files[number].diff == earlier.files[position.file].diff:
        return replace(position, file=number)
    (placed,) = place_remarks(review, [new_remark(earlier, position, "")])
    return placed.position or Position(number)


class _Lines:
    """The rows of one file in a review, among which remarks look for their lines."""

    def __init__(self, review: Review, number: int) -> None:
        self._number = number
        self._hunks = review.files[number].hunks
        self._all: list[tuple[int, int]] = []  # the numbers of each row's hunk and of the row
        self._by_text: dict[str, list[tuple[int, int]]] = {}
        for hunk_number, hunk in enumerate(self._hunks):
            for row_number, row in enumerate(hunk.rows):
                self._all.append((hunk_number, row_number))
                self._by_text.setdefault(row.text.strip(), []).append((hunk_number, row_number))

    def place(self, remark: Remark) -> PlacedRemark:
        anchor = remark.anchor
        if anchor is None:
            return PlacedRemark(remark, Position(self._number))
        fits = self._fits(anchor, self._by_text.get(anchor.text[1:].strip(), ()))
        if not any(is_certain for is_certain, _, _ in fits.values()):  # else no other can win
            fits = self._fits(anchor, self._all)
        if not fits:
            return PlacedRemark(remark, None)
        hunk, row = max(fits, key=fits.__getitem__)
        position = Position(self._number, hunk, row if remark.on == "line" else 0)
        has_changed = not _is_same(anchor.text, self._hunks[hunk].rows[row])
        return PlacedRemark(remark, position, has_changed)

    def _fits(
        self, anchor: Anchor, places: Sequence[tuple[int, int]]
    ) -> dict[tuple[int, int], _Fit]:
        fits = {}
        for hunk, row in places:
            if fit := _fit(anchor, self._hunks[hunk].rows, row):
                fits[hunk, row] = fit
        return fits


def _place_in_new_file(remark: Remark, review: Review) -> PlacedRemark:
    """Look for the line with all its neighbours, as a new file leaves no trace when it is moved."""
    anchor = remark.anchor
    for number, file in enumerate(review.files):
        if anchor and file.diff.status == "A":
            texts = {row.text for hunk in file.hunks for row in hunk.rows}
            if all(line[1:] in texts for line in (anchor.text, *anchor.above, *anchor.below)):
                return _Lines(review, number).place(remark)
    return PlacedRemark(remark, None)


def _fit(anchor: Anchor, rows: Sequence[DiffRow], position: int) -> _Fit | None:
    """Rate a row as the anchor's line: by its text, its neighbours, and how far it has moved."""
    row = rows[position]
    if row.sign == "@" or (row.sign == "-") != anchor.text.startswith("-"):
        return None
    above = _alike(anchor.above, _neighbours(rows, position, -1))
    below = _alike(anchor.below, _neighbours(rows, position, 1))
    is_same = _is_same(anchor.text, row)
    is_enclosed = bool((above or not anchor.above) and (below or not anchor.below))
    is_enclosed = is_enclosed and bool(above or below)
    # A blank line or a brace is the same as many others.
    is_distinct = any(letter.isalnum() for letter in row.text)
    if not (is_enclosed or (is_same and (is_distinct or above or below))):
        return None
    return is_same and (is_distinct or is_enclosed), above + below, -abs(row.number - anchor.number)


def _is_same(text: str, row: DiffRow) -> bool:
    return text[1:].strip() == row.text.strip()


def _alike(then: Sequence[str], now: Sequence[str]) -> int:
    """Count the neighbours that are unchanged, from the nearest to the first that is not."""
    count = 0
    for old, new in zip(then, now, strict=False):
        if old[1:].strip() != new[1:].strip():
            break
        count += 1
    return count


# Sending them


def by_session(
    review: Review, remarks: Sequence[PlacedRemark], known: Collection[str], fallback: str
) -> dict[str, list[PlacedRemark]]:
    """Group remarks by the session that wrote their lines. `fallback` gets those of nobody's."""
    groups: dict[str, list[PlacedRemark]] = {}
    for placed in remarks:
        author = author_at(review, placed.position) if placed.position else None
        session = author.session.id if author else placed.remark.session
        groups.setdefault(session if session and session in known else fallback, []).append(placed)
    return groups


def message(review: Review, remarks: Sequence[PlacedRemark]) -> str:
    """Return the remarks as one message to an agent. Secrets in the quoted code are masked."""
    count = plural(len(remarks), "remark")
    root = one_line(review.repository.root, 4096)
    parts = [f"I reviewed the changes in {root} and have {count}. Please address each."]
    for number, placed in enumerate(remarks, 1):
        lines = [f"{number}. {location(review, placed)}"]
        if code := quoted_code(review, placed):
            lines.append(fenced(code, "diff"))
        parts.append("\n".join([*lines, placed.remark.text]))
    return "\n\n".join(parts)


def location(review: Review, placed: PlacedRemark) -> str:
    """Return the path and lines that a remark is about, as they are now."""
    position = placed.position
    anchor = placed.remark.anchor
    if position is None:
        path = one_line(placed.remark.path, 4096)
        return f"{path}:{anchor.number} (no longer in the diff)" if anchor else path
    file = review.files[position.file]
    path = one_line(file.diff.path, 4096)
    if position.hunk < 0:
        return path
    rows = file.hunks[position.hunk].rows
    rows = [rows[position.row]] if position.row else [row for row in rows if row.is_change]
    kept = [row for row in rows if row.sign != "-"]
    first = (kept or rows)[0].number
    last = (kept or rows)[-1].number
    lines = f"{first}-{last}" if last > first else str(first)
    if not kept:
        return f"{path}:{lines} (removed)"
    return f"{path}:{lines} (changed since the remark)" if placed.has_changed else f"{path}:{lines}"


def quoted_code(review: Review, placed: PlacedRemark, most_lines: int = _MOST_QUOTED_LINES) -> str:
    """Return the line or the hunk that a remark is about, with its signs."""
    position = placed.position
    if position is None or position.hunk < 0:
        lines = [placed.remark.anchor.text] if placed.remark.anchor else []
    else:
        rows = review.files[position.file].hunks[position.hunk].rows
        rows = [rows[position.row]] if position.row else rows
        lines = [row.sign + row.text for row in rows if row.sign != "@"]
    # Masked before it is cut, as half a secret would not be known for one.
    lines = mask("\n".join(lines)).split("\n")
    shown = [line[:_LONGEST_QUOTED_LINE] for line in lines[:most_lines]]
    if len(lines) > len(shown):
        shown.append(f"… and {plural(len(lines) - len(shown), 'more line')}")
    return "\n".join(shown)
