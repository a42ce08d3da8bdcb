"""The stats page's calendar, and its table with bars."""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from codex_browser.stats import phrases
from codex_browser.stats.figures import Figures, monday_of
from codex_browser.ui.draw.text import Block, joined, plain, spread

_WEEKDAYS = ("Mon", "", "Wed", "", "Fri", "", "Sun")
_MARGIN, _CELL, _MOST_WEEKS = 4, 2, 53
_LEVELS = 4
# In fewer columns than the label and the bar need, the first of these go.
_EXPENDABLE = ("cached", "lines", "commits", "tokens", "sessions")
_LEAST_LABEL, _LEAST_BAR, _LONGEST_BAR = 14, 8, 60


class Calendar(Struct, frozen=True):
    """A column for each week. It ends today, unless every lit day would then be out of sight."""

    amounts: Mapping[date, float]
    lit: Collection[date]
    today: date

    def _days(self, width: int) -> list[date]:
        weeks = min(_MOST_WEEKS, max(1, (width - _MARGIN - 1) // _CELL))
        first = monday_of(self.today) - timedelta(weeks=weeks - 1)
        if self.lit and max(self.lit) < first:
            first = monday_of(max(self.lit)) - timedelta(weeks=weeks * 3 // 4)
        days = (first + timedelta(days=number) for number in range(7 * weeks))
        return [day for day in days if day <= self.today]

    def day_at(self, line: int, column: int, width: int) -> date | None:
        days, number = self._days(width), 7 * ((column - _MARGIN) // _CELL) + line - 1
        return days[number] if line and 0 <= number < len(days) else None

    def draw(self, _: Console, width: int) -> list[Text]:
        days, ranked = self._days(width), sorted(self.amounts.values())
        months = " " * _MARGIN
        for week, monday in enumerate(days[::7]):
            if monday.day <= 7:
                name = monday.strftime("%Y" if monday.month == 1 else "%b")
                months = months.ljust(_MARGIN + _CELL * week) + name
        return [plain(months, "muted")] + [
            joined(
                (f"{name:{_MARGIN}}", "muted"), *(self._cell(day, ranked) for day in days[row::7])
            )
            for row, name in enumerate(_WEEKDAYS)
        ]

    def _cell(self, day: date, ranked: Sequence[float]) -> tuple[str, str]:
        """Shaded by rank, so that one wild day does not flatten the rest."""
        if day not in self.amounts:
            return "· ", "line"
        below = bisect_left(ranked, self.amounts[day]) / max(1, len(ranked) - 1)
        level = min(_LEVELS, 1 + int(_LEVELS * below))
        return ("■ ", f"heat{level}") if day in self.lit else ("▪ ", "muted")


class Table:
    def __init__(
        self, rows: Sequence[Figures], amounts: Sequence[float], columns: Sequence[str]
    ) -> None:
        """The first row is the total, which has no amount and no bar."""
        self._rows, self._amounts = rows, [0, *amounts]
        self._largest = max(self._amounts) or 1
        self._cells = [phrases.cells(figures) for figures in rows]
        self._widths = {
            name: max(len(name), *(len(cells[name]) for cells in self._cells)) for name in columns
        }
        self._longest_title = max(len(figures.label) for figures in rows)

    def _layout(self, width: int) -> tuple[int, int, dict[str, int]]:
        """The widths of the titles, of the bars and of the columns that fit."""
        columns, wanted = dict(self._widths), min(self._longest_title, width // 3)
        for name in _EXPENDABLE:
            if max(wanted, _LEAST_LABEL) + _LEAST_BAR + _span(columns) + 2 > width:
                columns.pop(name, None)
        room = width - _span(columns) - 2
        bar = min(_LONGEST_BAR, max(0, room - wanted))
        return min(self._longest_title, room - bar), bar, columns

    def heading(self, measure: str, width: int) -> Text:
        title, _, columns = self._layout(width)
        names = (
            (f"  {name:>{cells}}", "accent" if name == measure else "muted")
            for name, cells in columns.items()
        )
        return joined(" " * title, *names)

    def overflow(self, number: int, width: int) -> Text:
        """A row's figures that have no column at this width."""
        *_, columns = self._layout(width)
        cells = self._cells[number]
        left_out = (name for name in self._widths if name not in columns and cells[name])
        return plain(" · ".join(f"{cells[name]} {name}" for name in left_out), "muted")

    def blocks(self, number: int) -> list[Block]:
        def draw(_: Console, width: int) -> list[Text]:
            title, bar, columns = self._layout(width)
            cells = "".join(f"  {self._cells[number][name]:>{n}}" for name, n in columns.items())
            style, length = "" if number else "bold", bar * self._amounts[number] / self._largest
            label = spread(plain(self._rows[number].label, style), "", title)
            return [joined(label, (cells, style), "  ", (_bar(length), "accent"))]

        return [
            Block(
                draw, number, "\t".join([self._rows[number].label, *self._cells[number].values()])
            )
        ]


def _span(columns: Mapping[str, int]) -> int:
    return sum(width + 2 for width in columns.values())


def _bar(length: float) -> str:
    """Thinner than a line is high, so that neighbours stay apart."""
    whole, half = divmod(max(1, round(2 * length)) if length else 0, 2)
    return "━" * whole + "╸" * half
