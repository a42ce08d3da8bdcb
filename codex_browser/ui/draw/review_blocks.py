"""The working tree: its files with who changed them, and a diff whose every line is an item."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from codex_browser.base.display import one_line
from codex_browser.changes.authors import Author
from codex_browser.changes.remarks import PlacedRemark, Position, Remark, location
from codex_browser.changes.review import Review, ReviewFile, credit
from codex_browser.ui.draw.blocks import Block, blank, joined, paragraphs, plain, row, wrapped
from codex_browser.ui.draw.diff_blocks import file_counts, file_label, line_blocks

# A hunk is laid out this many lines at a time, however long it is.
_GROUP_ROWS = 50
_TITLE_COLUMNS = 28
_SHORTER_TITLES = (20, 12, 8)
_NAME_SHARE = 0.5  # of the width, in the list of files
_REMARK_MARK = "✎ "


class _Columns(Struct, frozen=True):
    """The widest name and the widest counts in the list of files."""

    name: int
    counts: int


class ReviewDocument:
    """A review with its remarks, as seen from one session, in groups for a view."""

    def __init__(self, review: Review, remarks: Sequence[PlacedRemark], session_id: str) -> None:
        self.review = review
        self.remarks = remarks
        self._session_id = session_id
        self._strays = [placed for placed in remarks if placed.position is None]
        self.starts: list[Position] = list(_group_starts(review))
        names = (file_label(file.diff).cell_len for file in review.files)
        counts = (_counts(file).cell_len for file in review.files)
        self._digits = len(str(max(_last_numbers(review), default=0)))
        self._columns = _Columns(max(names, default=0), max(counts, default=0))

    @property
    def group_count(self) -> int:
        """The last group has the remarks that have lost their line."""
        return len(self.starts) + 1

    def remark_at(self, item: object) -> Remark | None:
        """Return the remark on what the cursor is on."""
        if isinstance(item, Remark):
            return item
        placed = (remark for remark in self.remarks if remark.position and remark.position == item)
        return next((here.remark for here in placed), None)

    def credit(self, author: Author, title_columns: int = _TITLE_COLUMNS) -> str:
        if author.session.id != self._session_id:
            title = Text(one_line(author.session.title))
            title.truncate(title_columns, overflow="ellipsis")
            return credit(author, f"“{title.plain.rstrip()}”")
        return credit(author, "this session" if author.exact else "")

    def _credits(
        self, authors: Sequence[Author], has_unknown: bool, title_columns: int = _TITLE_COLUMNS
    ) -> Text:
        """Name the main author, and count the others."""
        if not authors:
            return plain("not known", "muted")
        first = authors[0]
        style = "" if first.session.id == self._session_id else "violet"
        text = plain(self.credit(first, title_columns), style if first.exact else "warning")
        if len(authors) > 1:
            text.append(f" and {len(authors) - 1} more", "muted")
        if has_unknown:
            text.append(", in part", "muted")
        return text

    # The list of files

    def file_blocks(self, number: int) -> list[Block]:
        return [
            Block(partial(self._draw_file, number), number, self.review.files[number].diff.path)
        ]

    def _draw_file(self, number: int, _: Console, width: int) -> list[Text]:
        file = self.review.files[number]
        line = _fitted_label(file, min(self._columns.name, int(width * _NAME_SHARE)))
        counts = _counts(file)
        counts.truncate(self._columns.counts, pad=True)
        remarks = sum(
            bool(placed.position and placed.position.file == number) for placed in self.remarks
        )
        marks = f"{_REMARK_MARK}{remarks} " if remarks else ""
        line = joined(line, "  ", counts, "  ", (marks, "accent"))
        room = max(1, width - line.cell_len)
        # A session's title gives way first, so that the turn stays in view.
        for title_columns in (_TITLE_COLUMNS, *_SHORTER_TITLES):
            credits = self._credits(file.by, file.has_unknown, title_columns)
            if credits.cell_len <= room:
                break
        credits.truncate(room, overflow="ellipsis")
        return [joined(line, " " * (width - line.cell_len - credits.cell_len), credits)]

    # The diff

    def diff_blocks(self, group: int) -> list[Block]:
        if group == len(self.starts):
            return list(self._stray_blocks())
        start = self.starts[group]
        if start.hunk < 0:
            return list(self._file_heading(start))
        return list(self._hunk_blocks(start))

    def _file_heading(self, position: Position) -> Iterator[Block]:
        file = self.review.files[position.file]
        if position.file:
            yield blank()
        right = _counts(file) if file.hunks else self._credits(file.by, has_unknown=False)
        yield row(file_label(file.diff, "bold"), right, position)
        if not file.hunks:
            yield from paragraphs(file.instead_of_lines, "muted", 2, position)
        yield from self._remark_blocks(position, 2)

    def _hunk_blocks(self, start: Position) -> Iterator[Block]:
        file = self.review.files[start.file]
        hunk = file.hunks[start.hunk]
        digits = self._digits
        indent = digits + 3
        first = start.row
        if first == 0:
            heading = plain(one_line(hunk.rows[0].text), "muted")
            yield row(heading, self._credits(hunk.by, hunk.has_unknown), start)
            yield from self._remark_blocks(start, indent)
            first = 1
        rows = hunk.rows[first : start.row + _GROUP_ROWS]
        for number, block in enumerate(line_blocks(rows, file.diff.path, digits), first):
            if hunk.rows[number].sign == "@":  # a note on the line above
                yield block
                continue
            position = Position(start.file, start.hunk, number)
            yield replace(block, value=position)
            yield from self._remark_blocks(position, indent)

    def _remark_blocks(self, position: Position, indent: int) -> Iterator[Block]:
        for placed in self.remarks:
            if placed.position == position:
                note = "  the line has changed since" if placed.has_changed else ""
                yield _remark_block(placed.remark, note, indent, position)

    def _stray_blocks(self) -> Iterator[Block]:
        for placed in self._strays:
            remark = placed.remark
            yield blank()
            yield row(plain(location(self.review, placed), "muted"), "", remark)
            yield _remark_block(remark, "", 2, remark)


def _group_starts(review: Review) -> Iterator[Position]:
    for file_number, file in enumerate(review.files):
        yield Position(file_number)
        for hunk_number, hunk in enumerate(file.hunks):
            for first in range(0, len(hunk.rows), _GROUP_ROWS):
                yield Position(file_number, hunk_number, first)


def _last_numbers(review: Review) -> Iterator[int]:
    for file in review.files:
        if file.hunks:
            yield max(line.number for line in file.hunks[-1].rows)


def _counts(file: ReviewFile) -> Text:
    return file_counts(file.diff) if file.hunks or file.diff.binary else Text()


def _fitted_label(file: ReviewFile, width: int) -> Text:
    """Fit a file's label. A path that is too long loses its start, as its end says more."""
    label = file_label(file.diff)
    excess = label.cell_len - width
    if excess > 0:
        label = joined(label[:2], "…", label[3 + excess :])
    label.truncate(width, pad=True)
    return label


def _remark_block(remark: Remark, note: str, indent: int, value: object) -> Block:
    def draw(console: Console, width: int) -> list[Text]:
        text = joined((remark.text, "accent"), (note, "muted"))
        lines = wrapped(text, console, width, indent + len(_REMARK_MARK))
        lines[0] = joined(" " * indent, (_REMARK_MARK, "accent"), lines[0][indent + 2 :])
        return lines

    return Block(draw, value, remark.text)
