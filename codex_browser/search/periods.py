"""Times as people name them: in a filter, and in passing in a question."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

# Not those of `calendar`, which follow the locale.
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
DAY = 86_400
_SECONDS = {"h": 3600, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY, "y": 365 * DAY}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_NUMBERS = {
    "a": 1, "one": 1, "two": 2, "a couple of": 2, "three": 3, "a few": 3, "four": 4, "five": 5,
    "six": 6,
}  # fmt: skip
_YEARS_BACK = 10  # in which to look for a month that is named without its year

_MONTH = "|".join(_MONTHS)
_WEEKDAY = "|".join(WEEKDAYS)
_UNIT = "|".join(_DAYS_IN)
_TIME_IN_QUESTION = rf"""(?ix) (?<!\S) (?:
    (?: (?:on|last) \s+ )? (?P<day> today | yesterday | {_WEEKDAY} | \d{{4}}-\d\d-\d\d )
  | (?P<which> last | past | this ) \s+ (?P<unit> {_UNIT} )
  | (?P<count> \d{{1,3}} | {"|".join(map(re.escape, _NUMBERS))} ) \ (?P<units> {_UNIT} )s? \s+ ago
  | (?P<lead> (?:in|on|of|during|since|last|this|early|late|mid) \s+ )?
    (?: (?P<before> \d\d? ) (?:st|nd|rd|th)? \s+ (?:of \s+)? )?
    (?P<month> {_MONTH} )
    (?: \s+ (?P<after> \d\d? ) (?:st|nd|rd|th)? \b )?
    (?: ,? \s* (?P<year> 20\d\d ) )?
  | (?:in|during) \s+ (?P<whole_year> 20\d\d )
) (?! [\w/-] | \.\w )"""


class Period(NamedTuple):
    start: float
    end: float  # not included

    def widened(self, before: float, after: float) -> "Period":
        return Period(self.start - before, self.end + after)


def moment(value: str) -> float:
    """Parse an age, or the start of a day, month or year. Raise ValueError for anything else."""
    if age := re.fullmatch(r"(\d{1,6})(h|d|w|mo|y)", value.lower()):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    return named_period(value).start


def named_period(value: str) -> Period:
    """Parse `2026`, `2026-03`, `2026-03-02`, today, yesterday or a weekday, in local time.

    A weekday is the latest such day. Raise ValueError for anything else.
    """
    value = value.lower()
    today = _today()
    if value in ("today", "yesterday"):
        return _day(today if value == "today" else today - timedelta(days=1))
    if value in WEEKDAYS:
        return _day(today - timedelta(days=(today.weekday() - WEEKDAYS.index(value)) % 7))
    try:
        if re.fullmatch(r"\d{4}", value):
            return Period(_month(int(value), 1).start, _month(int(value), 12).end)
        if re.fullmatch(r"\d{4}-\d\d", value):
            return _month(int(value[:4]), int(value[5:]))
        return _day(datetime.fromisoformat(value.upper()))
    except (OverflowError, OSError) as error:
        raise ValueError(value) from error


def period_range(value: str) -> Period:
    """Parse a named period, or `FIRST..LAST` with both included."""
    first, dots, last = value.partition("..")
    period = Period(named_period(first).start, named_period(last if dots else first).end)
    if period.end <= period.start and first.lower() in WEEKDAYS:
        return period.widened(7 * DAY, 0)  # on a Wednesday, `wednesday..tuesday`
    if period.end <= period.start:
        raise ValueError(value)
    return period


def time_hints(question: str, by_calendar: bool = False) -> tuple[list[Period], str]:
    """Return the periods that a question may mean, and the question without their words.

    `by_calendar` takes "last month" for the month before this one, and for nothing else.
    """
    periods: list[Period] = []
    rest = question
    for match in re.finditer(_TIME_IN_QUESTION, question):
        with suppress(ValueError):  # there is no such day
            if meant := list(_periods(match, by_calendar)):
                periods += meant
                rest = rest.replace(match[0], " ", 1)
    return periods, rest


def _periods(match: re.Match[str], by_calendar: bool) -> Iterator[Period]:
    now = time.time()
    if named := match["day"] or match["whole_year"]:
        period = named_period(named)
        yield period
        if named.lower() in WEEKDAYS and period.end > now:  # said on that very weekday
            yield period.widened(7 * DAY, -7 * DAY)
    elif match["unit"] and by_calendar and match["which"].lower() != "past":
        unit = match["unit"].lower()
        period = _around(unit, now)
        yield _around(unit, period.start - 1) if match["which"].lower() == "last" else period
    elif match["unit"]:
        # "Last week" is the seven days up to now for some, and the week before this for others.
        span = _DAYS_IN[match["unit"].lower()] * DAY
        yield Period(now - (2 * span if match["which"].lower() == "last" else span), now + 1)
    elif match["units"]:
        span = _DAYS_IN[match["units"].lower()] * DAY
        count = _NUMBERS.get(match["count"].lower()) or int(match["count"])
        yield Period(now - (count + 0.5) * span, now - (count - 0.5) * span)
    elif any(match[part] for part in ("lead", "before", "after", "year")):  # "may" alone is a verb
        month = _MONTHS.index(match["month"].lower()) + 1
        day = match["before"] or match["after"]
        recent = range(_today().year - _YEARS_BACK, _today().year + 1)
        years = [int(match["year"])] if match["year"] else recent
        for year in years:
            yield _day(datetime(year, month, int(day))) if day else _month(year, month)


def _around(unit: str, when: float) -> Period:
    """Return the day, week, month or year that a moment is in. A week starts on Monday."""
    day = datetime.fromtimestamp(when).replace(hour=0, minute=0, second=0, microsecond=0)
    if unit == "week":
        monday = day - timedelta(days=day.weekday())
        return Period(monday.timestamp(), (monday + timedelta(days=7)).timestamp())
    if unit == "month":
        return _month(day.year, day.month)
    return named_period(str(day.year)) if unit == "year" else _day(day)


def _today() -> datetime:
    return datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)


def _day(first: datetime) -> Period:
    return Period(first.timestamp(), (first + timedelta(days=1)).timestamp())


def _month(year: int, month: int) -> Period:
    following = datetime(year + month // 12, month % 12 + 1, 1)
    return Period(datetime(year, month, 1).timestamp(), following.timestamp())
