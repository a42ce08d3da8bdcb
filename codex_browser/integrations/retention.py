"""Which sessions an agent is about to delete by itself, and having it keep them."""

import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.kept import KeptCopies
from codex_browser.catalogue.library import Library
from codex_browser.model import Session
from codex_browser.sources.config_edits import Edit, read_exactly
from codex_browser.sources.json_values import Json
from codex_browser.sources.protocol import Ability, Source

SUGGESTED_DAYS = 3650
_WARNING_DAYS = 7
_DAY = 86_400


class Outlook(Struct, frozen=True):
    home: IndexedHome
    setting: str
    days: int  # the lowest figure, since any project's applies to every session
    expiring: Sequence[Session]  # within a week, soonest first
    project_file: str | None = None  # where `days` is set, unless it is the user's own setting

    @property
    def summary(self) -> str:
        count = len(self.expiring)
        going = f"{count:,} will go within a week" if count else "none will go within a week"
        agent = self.home.agent.title
        days = plural(self.days, "day")
        summary = f"{agent} deletes sessions after {days} unused: {going}."
        if self.home.kept.keeps_everything():
            summary += " We keep a copy of every one."
        if self.project_file:
            summary += f" That period is {self.setting} in {self.project_file}."
        return summary


def outlook(home: IndexedHome) -> Outlook | None:
    """Return what the agent is about to delete, or None if it deletes nothing by itself."""
    if Ability.RETENTION not in home.source.abilities:
        return None
    retention = home.source.retention()
    days = retention.days()
    project_file = None
    directories = {session.cwd for session in home.sessions.values() if session.cwd}
    for path, period in retention.project_periods(directories).items():
        if period < days:
            days = period
            project_file = path
    limit = time.time() - (days - _WARNING_DAYS) * _DAY
    safe = _kept_ids(home)
    due = {}
    for session in home.sessions.values():
        if session.kept or session.id in safe:
            continue
        since = retention.counts_from(session)
        if since is not None and since < limit:
            due[session.id] = since
    expiring = [home.sessions[session_id] for session_id in sorted(due, key=due.__getitem__)]
    return Outlook(home, retention.setting, days, expiring, project_file)


def _kept_ids(home: IndexedHome) -> set[str]:
    """Return the sessions of which we have a copy."""
    try:
        return set(home.kept.read())
    except BrowserError:  # `doctor` reports it
        return set()


def outlooks(library: Library) -> list[Outlook]:
    return [forecast for home in library.homes if (forecast := outlook(home))]


class ExpiryCount:
    """Counts the expiring sessions for the screen. It looks at a home's files once a minute."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._counts: dict[str, tuple[object, int]] = {}  # by home, with what they were counted for

    def total(self) -> int:
        return sum(map(self._count, self._library.homes))

    def _count(self, home: IndexedHome) -> int:
        try:
            marks = home.labels, len(home.kept.read())
            key = home.source.retention().days(), len(home.sessions), marks, time.time() // 60
            counted_for, count = self._counts.get(home.path, (None, 0))
            if counted_for != key and (forecast := outlook(home)):
                count = len(forecast.expiring)
        except BrowserError:  # `doctor` reports settings that cannot be read
            return 0
        self._counts[home.path] = key, count
        return count


def plan_raise(forecast: Outlook, days: int = SUGGESTED_DAYS) -> Edit:
    agent = forecast.home.agent.title
    retention = forecast.home.source.retention()
    own_days = retention.days()
    if forecast.project_file and days <= own_days:
        raise BrowserError(
            f"{forecast.project_file} outranks your own setting for every session. "
            f"Remove {forecast.setting} from it."
        )
    if days < max(own_days, 1):
        kept = plural(own_days, "day")
        raise UsageError(f"{agent} keeps sessions for {kept}, and this only raises that.")
    period = plural(days, "day")
    remark = f"{agent} now keeps sessions for {period}."
    if forecast.project_file:
        remark = f"Your setting is now {period}, but {forecast.project_file} still outranks it."
    return replace(retention.plan(days), remark=remark)


def plan_keeping(source: Source, everything: bool) -> Edit:
    """Plan to keep a copy of every session of a home, or only of the marked ones."""
    path = KeptCopies(source).everything_file
    if not everything:
        return Edit(path, read_exactly(path), None)
    remark = f"Every session is now copied before {source.home.agent.title} deletes it."
    return Edit(path, read_exactly(path), '{"format": 1}\n', remark)


def only_ours(library: Library) -> list[Session]:
    """Return the unmarked sessions that their agents have deleted, and that we still keep."""
    sessions = [session for home in library.homes for session in home.sessions.values()]
    return [s for s in sessions if s.kept and not (s.marked or s.parent in library.sessions)]


def outlook_json(forecast: Outlook) -> Json:
    return {
        "agent": forecast.home.agent.name,
        "home": forecast.home.path,
        "setting": forecast.setting,
        "days": forecast.days,
        "project_file": forecast.project_file,
        "keeps_everything": forecast.home.kept.keeps_everything(),
        "expiring": [session.id for session in forecast.expiring],
    }
