"""The Stats page: a calendar and a table of what was done and what it cost."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import partial

from msgspec import Struct
from rich.console import Console
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from codex_browser.base.cancelling import Cancelled
from codex_browser.base.display import one_line
from codex_browser.model import Session
from codex_browser.stats import report as stats
from codex_browser.stats.figures import (
    COLUMNS,
    GROUPINGS,
    MEASURES,
    PERIODS,
    Figures,
    Work,
    cost_caveats,
    group_title,
    grouped,
    monday_of,
    table_cells,
)
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.base_screen import BaseScreen, Handler, Handlers
from codex_browser.ui.dialogs import working
from codex_browser.ui.draw.blocks import Block, joined, plain, spread
from codex_browser.ui.line_view import Rows, View
from codex_browser.ui.viewport import Place
from codex_browser.ui.widgets import Bar, cycled
from codex_browser.ui.worker import Worker

_WEEKDAYS = ("Mon", "", "Wed", "", "Fri", "", "Sun")
_MARGIN = 4
_CELL = 2
_MOST_WEEKS = 53
_LEVELS = 4
# In fewer columns than the label and the bar need, the first of these go.
_EXPENDABLE = ("cached", "lines", "commits", "tokens", "sessions")
_LEAST_LABEL = 14
_LEAST_BAR = 8
_LONGEST_BAR = 60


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
        days = self._days(width)
        number = 7 * ((column - _MARGIN) // _CELL) + line - 1
        return days[number] if line and 0 <= number < len(days) else None

    def draw(self, _: Console, width: int) -> list[Text]:
        days = self._days(width)
        ranked = sorted(self.amounts.values())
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
        """Draw a day. It is shaded by rank, so that one wild day does not flatten the rest."""
        if day not in self.amounts:
            return "· ", "line"
        below = bisect_left(ranked, self.amounts[day]) / max(1, len(ranked) - 1)
        level = min(_LEVELS, 1 + int(_LEVELS * below))
        return ("■ ", f"heat{level}") if day in self.lit else ("▪ ", "muted")


class Table:
    def __init__(
        self, rows: Sequence[Figures], amounts: Sequence[float], columns: Sequence[str]
    ) -> None:
        """Lay out the rows. The first is the total, which has no amount and no bar."""
        self._rows = rows
        self._amounts = [0, *amounts]
        self._largest = max(self._amounts) or 1
        self._cells = [table_cells(figures) for figures in rows]
        self._widths = {
            name: max(len(name), *(len(cells[name]) for cells in self._cells)) for name in columns
        }
        self._longest_title = max(len(figures.label) for figures in rows)

    def _layout(self, width: int) -> tuple[int, int, dict[str, int]]:
        """Return the widths of the titles, of the bars and of the columns that fit."""
        columns = dict(self._widths)
        wanted = min(self._longest_title, width // 3)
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
        """Return a row's figures that have no column at this width."""
        *_, columns = self._layout(width)
        cells = self._cells[number]
        left_out = (name for name in self._widths if name not in columns and cells[name])
        return plain(" · ".join(f"{cells[name]} {name}" for name in left_out), "muted")

    def blocks(self, number: int) -> list[Block]:
        def draw(_: Console, width: int) -> list[Text]:
            title, bar, columns = self._layout(width)
            cells = "".join(f"  {self._cells[number][name]:>{n}}" for name, n in columns.items())
            style = "" if number else "bold"
            length = bar * self._amounts[number] / self._largest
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
    """Draw a bar thinner than its line, so that neighbours stay apart."""
    whole, half = divmod(max(1, round(2 * length)) if length else 0, 2)
    return "━" * whole + "╸" * half


_SPANS = {"all time": None, "last 30 days": 30, "last 7 days": 7}
_CALENDAR_FROM = 20  # lines of the terminal


class _CalendarView(View, can_focus=False):
    ALLOW_SELECT = False

    def __init__(self, choose: Callable[[date], object]) -> None:
        super().__init__(id="calendar")
        self._choose = choose
        self._calendar: Calendar | None = None

    def show(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self.fill(1, lambda _: [Block(calendar.draw)])

    def clicked(self, place: Place, column: int) -> None:
        day = self._calendar and self._calendar.day_at(place.line, column, self.port.layout.width)
        if day:
            self._choose(day)


class _Chosen(Struct, frozen=True):
    """A figure whose sessions are listed."""

    figures: Figures
    row: int  # to go back to


class StatsPage(BaseScreen):
    GROUPS = ("Anywhere", "Stats")

    def __init__(self, state: AppState, query: str, closest: Sequence[Session] = ()) -> None:
        """`closest` is what the list shows, if nothing matches the query. It is counted instead."""
        super().__init__(state)
        self._query = query
        self._closest = closest
        self._by = "day"
        self._measure = "turns"
        self._span = "all time"
        self._work: Sequence[Work] = ()
        self._chosen: _Chosen | None = None
        self._figures: Sequence[Figures] = ()  # of each row, with the total first
        self._days: Sequence[Figures] = ()
        self._table: Table | None = None
        self._frame = Vertical(id="stats")
        self._rows = Rows()
        self._calendar = _CalendarView(self._open_day)
        self._tabs = Bar()
        self._heading = Bar()
        self._worker = Worker(self, self._take, partial(self._rows.say, "No stats"))

    def compose(self) -> ComposeResult:
        with self._frame.add_class("framed"):
            yield from (self._calendar, self._tabs, self._heading, self._rows)
        yield self.key_bar

    def on_mount(self) -> None:
        def load(_: Cancelled) -> Iterator[list[Work]]:
            yield stats.work_matching(self.state.browser, self._query, self._closest)

        self.app.clear_notifications()
        self._rows.say("Adding up…")
        self._rows.focus()
        self._worker.submit(load)

    def on_resize(self) -> None:
        self._calendar.display = self.size.height >= _CALENDAR_FROM
        self.call_after_refresh(self._show_heading)

    def handlers(self) -> Handlers:
        return super().handlers() | {
            keys.NEXT_GROUPING: Handler(partial(self._regroup, 1)),
            keys.PREVIOUS_GROUPING: Handler(partial(self._regroup, -1)),
            keys.MEASURE: Handler(self._next_measure),
            keys.PERIOD: Handler(self._next_span),
            keys.REPORT: Handler(self._copy_report),
        }

    # Showing

    def _take(self, work: list[Work]) -> None:
        self._work = work
        self._show(0)

    @property
    def _current(self) -> Figures | None:
        return self._figures[row] if isinstance(row := self._rows.value, int) else None

    def _show(self, row: int) -> None:
        days = _SPANS[self._span]
        first = date.today() - timedelta(days=days - 1) if days else date.min
        whole = Figures(self._span.capitalize(), [work for work in self._work if work.day >= first])
        total, by = (self._chosen.figures, "session") if self._chosen else (whole, self._by)
        rows = grouped(total.work, by, self._measure)
        if by in PERIODS:
            rows = rows[::-1]  # the latest first
        self._figures = [total, *(Figures(_title(figures, by), figures.work) for figures in rows)]
        self._days = grouped(self._work, "day")
        amounts = [MEASURES[self._measure](figures) for figures in self._figures[1:]]
        columns = [name for name in COLUMNS if not (self._chosen and name == "sessions")]
        self._table = Table(self._figures, amounts, columns)
        if rows:
            self._rows.fill(len(self._figures), self._table.blocks, partial(self._go_to, row))
        else:
            self._rows.say("No turns to count")
        self._show_frame(total)
        self._show_heading()
        self._show_calendar()

    def _go_to(self, row: int) -> None:
        self._rows.port.show(Place(row), self._rows.port.height // 2)

    def _show_frame(self, total: Figures) -> None:
        query = one_line(self._query, 40)
        subject = f"closest to “{query}”" if self._closest else query
        title = " · ".join(filter(None, ["Stats", subject]))
        unread = self.state.browser.library.unread
        notes = [*cost_caveats(total), f"{unread:,} sessions not read yet" if unread else ""]
        self._frame.border_title = Content(title)
        self._frame.border_subtitle = Content(" · ".join(filter(None, notes)))
        browsing = [(keys.NEXT_GROUPING, "group"), (keys.PERIOD, "period")]
        self.show_hints(
            [
                (keys.BACK, "back"),
                (keys.OPEN, "go to it" if self._chosen else "sessions"),
                *(() if self._chosen else browsing),
                (keys.MEASURE, "bars"),
                (keys.REPORT, "copy report"),
            ]
        )

    def _tab(self, by: str) -> Text:
        return joined((by, "bold underline" if by == self._by else "muted"), "  ")

    def _show_heading(self) -> None:
        if not (table := self._table):
            return
        width = self._rows.port.layout.width
        row = self._rows.value
        tabs = joined(("By  ", "muted"), *map(self._tab, GROUPINGS))
        if self._chosen:
            tabs = joined(("Sessions", "bold"), (f" by {self._measure}", "muted"))
        self._tabs.set(tabs, table.overflow(row if isinstance(row, int) else 0, width))
        self._heading.set(table.heading(self._measure, width))

    def _show_calendar(self) -> None:
        lit = {work.day for work in self._current.work} if self._current else set()
        amounts = {figures.work[0].day: MEASURES[self._measure](figures) for figures in self._days}
        self._calendar.show(Calendar(amounts, lit, max([date.today(), *amounts])))

    def on_view_moved(self) -> None:
        self._show_heading()
        self._show_calendar()

    # Actions

    def open(self) -> None:
        row = self._rows.value
        figures = self._current
        if not (figures and isinstance(row, int)):
            return
        if not self._chosen:
            self._chosen = _Chosen(figures, row)
            self._show(1)
        elif row:
            self.dismiss(figures.work[0].session.id)

    def _open_day(self, day: date) -> None:
        if of_day := [work for work in self._work if work.day == day]:
            self._chosen = _Chosen(Figures(group_title(day.isoformat(), "day"), of_day), 0)
            self._show(1)

    def back(self) -> None:
        if chosen := self._chosen:
            self._chosen = None
            self._show(chosen.row)
        else:
            self.close()

    def _regroup(self, step: int) -> None:
        self._by = cycled(GROUPINGS, self._by, step)
        self._chosen = None
        self._show(0)

    def _next_measure(self) -> None:
        self._measure = cycled(list(MEASURES), self._measure)
        self._show(row if isinstance(row := self._rows.value, int) else 0)

    def _next_span(self) -> None:
        self._span = cycled(list(_SPANS), self._span)
        self._chosen = None
        self._show(0)

    async def _copy_report(self) -> None:
        if figures := self._current:
            browser = self.state.browser
            report = await working(self, "Writing", lambda _: stats.report(browser, figures))
            self.copy(report, f"the report on {figures.label}.")


def _title(figures: Figures, by: str) -> str:
    return figures.work[0].session.title if by == "session" else group_title(figures.label, by)
