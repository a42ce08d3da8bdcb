"""What was done and what it cost. Choosing a figure lists its sessions."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from functools import partial

from msgspec import Struct
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from codex_browser.base.display import one_line
from codex_browser.service import stats
from codex_browser.stats import phrases
from codex_browser.stats.figures import GROUPINGS, MEASURES, PERIODS, Figures, Work, grouped
from codex_browser.ui import keys
from codex_browser.ui.bar import Bar
from codex_browser.ui.choices import cycled
from codex_browser.ui.dialogs import working
from codex_browser.ui.draw.stats import Calendar, Table
from codex_browser.ui.draw.text import Block, joined
from codex_browser.ui.keyed import Handler, Handlers, KeyedScreen
from codex_browser.ui.layout import Place
from codex_browser.ui.state import AppState
from codex_browser.ui.view import Rows, View
from codex_browser.ui.worker import Cancelled, Worker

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


class StatsPage(KeyedScreen):
    GROUPS = ("Anywhere", "Stats")

    def __init__(self, state: AppState, query: str) -> None:
        super().__init__(state)
        self._query, self._by, self._measure, self._span = query, "day", "turns", "all time"
        self._work: Sequence[Work] = ()
        self._chosen: _Chosen | None = None
        self._figures: Sequence[Figures] = ()  # of each row, with the total first
        self._days: Sequence[Figures] = ()
        self._table: Table | None = None
        self._frame, self._rows = Vertical(id="stats"), Rows()
        self._calendar = _CalendarView(self._open_day)
        self._tabs, self._heading = Bar(), Bar()
        self._worker = Worker(self, self._take, partial(self._rows.say, "No stats"))

    def compose(self) -> ComposeResult:
        with self._frame.add_class("framed"):
            yield from (self._calendar, self._tabs, self._heading, self._rows)
        yield self.key_bar

    def on_mount(self) -> None:
        def load(_: Cancelled) -> Iterator[list[Work]]:
            yield stats.work_matching(self.state.browser, self._query)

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
        whole = Figures(self._span.capitalize(), [w for w in self._work if w.day >= first])
        total, by = (self._chosen.figures, "session") if self._chosen else (whole, self._by)
        rows = grouped(total.work, by, self._measure)[:: -1 if by in PERIODS else 1]
        self._figures = [total, *(Figures(_title(each, by), each.work) for each in rows)]
        self._days = grouped(self._work, "day")
        amounts = [MEASURES[self._measure](each) for each in self._figures[1:]]
        columns = [name for name in phrases.COLUMNS if not (self._chosen and name == "sessions")]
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
        title = " · ".join(filter(None, ["Stats", one_line(self._query, 40)]))
        unread = self.state.browser.library.unread
        notes = [*phrases.caveats(total), f"{unread:,} sessions not read yet" if unread else ""]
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
        width, row = self._rows.port.layout.width, self._rows.value
        tabs = joined(("By  ", "muted"), *map(self._tab, GROUPINGS))
        if self._chosen:
            tabs = joined(("Sessions", "bold"), (f" by {self._measure}", "muted"))
        self._tabs.set(tabs, table.overflow(row if isinstance(row, int) else 0, width))
        self._heading.set(table.heading(self._measure, width))

    def _show_calendar(self) -> None:
        lit = {each.day for each in self._current.work} if self._current else set()
        amounts = {each.work[0].day: MEASURES[self._measure](each) for each in self._days}
        self._calendar.show(Calendar(amounts, lit, max([date.today(), *amounts])))

    def on_view_moved(self) -> None:
        self._show_heading()
        self._show_calendar()

    # Actions

    def open(self) -> None:
        row, figures = self._rows.value, self._current
        if not (figures and isinstance(row, int)):
            return
        if not self._chosen:
            self._chosen = _Chosen(figures, row)
            self._show(1)
        elif row:
            self.dismiss(figures.work[0].session.id)

    def _open_day(self, day: date) -> None:
        if work := [each for each in self._work if each.day == day]:
            self._chosen = _Chosen(Figures(phrases.title(day.isoformat(), "day"), work), 0)
            self._show(1)

    def back(self) -> None:
        if chosen := self._chosen:
            self._chosen = None
            self._show(chosen.row)
        else:
            self.close()

    def _regroup(self, step: int) -> None:
        self._by, self._chosen = cycled(GROUPINGS, self._by, step), None
        self._show(0)

    def _next_measure(self) -> None:
        self._measure = cycled(list(MEASURES), self._measure)
        self._show(row if isinstance(row := self._rows.value, int) else 0)

    def _next_span(self) -> None:
        self._span, self._chosen = cycled(list(_SPANS), self._span), None
        self._show(0)

    async def _copy_report(self) -> None:
        if figures := self._current:
            browser = self.state.browser
            report = await working(self, "Writing", lambda _: stats.report(browser, figures))
            self.copy(report, f"the report on {figures.label}.")


def _title(figures: Figures, by: str) -> str:
    return figures.work[0].session.title if by == "session" else phrases.title(figures.label, by)
