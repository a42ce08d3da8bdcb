"""How the homes and their indexes are doing while the screen is open. Damage gets repaired."""

import time
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from codex_browser.base import log
from codex_browser.base.errors import UnusableIndexError
from codex_browser.catalogue.connection import leave_memory
from codex_browser.integrations.retention import ExpiryCount
from codex_browser.service.browser import Browser
from codex_browser.service.indexer import Indexer

# Among several homes, one of which nothing is heard for this long is named.
SILENCE_SECONDS = 10
# Damage that is back sooner than this is reported, since another rebuild would not cure it.
REBUILD_SECONDS = 60


class Health(Struct, frozen=True):
    waiting: Sequence[str] = ()  # homes whose sessions may not be listed yet
    problems: Sequence[str] = ()  # why a home is not shown as it is now
    left_out: Sequence[str] = ()  # why homes that were named are not shown at all
    unread: int = 0  # sessions that are not indexed yet
    unreadable: int = 0  # folders and databases
    expiring: int = 0  # sessions that their agent will delete within a week
    extent: str = ""  # how much a search covers


class Monitor:
    def __init__(self, browser: Browser, indexer: Indexer) -> None:
        self._browser, self._indexer = browser, indexer
        self._paths = [home.path for home in browser.scope.homes]
        self._reports: dict[str, str] = {}  # the latest from each home
        self._rebuilt_at: dict[str, float] = {}
        self._gaps: dict[str, str | None] = {}  # of the homes that are read into memory
        self._expiry = ExpiryCount(browser.library)
        self._started_at = time.monotonic()

    def listen(self, changed: Callable[[], object]) -> None:
        """Returns only when the indexer has stopped."""
        for report in self._indexer.reports():
            self._reports[report.home] = report.problem
            changed()
        stopped = f"The indexer stopped. See {log.log_path()}, or run `codex-browser index`."
        self._reports = dict.fromkeys(self._paths, stopped)
        changed()

    def refresh(self) -> Health:
        """Bring the library up to date."""
        reports = dict(self._reports)  # first, so that the library has all that they speak of
        self._browser.library.refresh()
        problems = self._do_without_caches(reports)
        for path, failure in self._browser.library.failures.items():
            if isinstance(failure, UnusableIndexError):
                problems += self._rebuild([path], reports, failure)
            else:
                problems.append(self._naming(path, str(failure)))
        return self._health(reports, problems)

    def _do_without_caches(self, reports: dict[str, str]) -> list[str]:
        """For homes with no index, where none can be made. Returns what a search then lacks."""
        library = self._browser.library
        for home in library.homes:
            path = home.home.path
            if not reports.get(path):
                if self._gaps.pop(path, None):
                    leave_memory(home.home)
                    library.refresh()
            elif isinstance(library.failures.get(path), UnusableIndexError):
                self._gaps[path] = self._browser.do_without_cache(home, library, afresh=True)
        return [gap for gap in self._gaps.values() if gap]

    def repair(self, damage: UnusableIndexError) -> Health:
        """For what a search ran into, which may be in any home's index."""
        reports = dict(self._reports)
        return self._health(reports, self._rebuild(self._paths, reports, damage))

    def _rebuild(
        self, paths: Iterable[str], reports: dict[str, str], damage: UnusableIndexError
    ) -> list[str]:
        """Only an index that the indexer takes to be sound. Returns what is past repair."""
        problems, now = [], time.monotonic()
        for path in [path for path in paths if reports.get(path) == ""]:
            if path in self._rebuilt_at and now - self._rebuilt_at[path] < REBUILD_SECONDS:
                problems.append(self._naming(path, str(damage)))
                continue
            self._rebuilt_at[path] = now
            del reports[path]
            self._reports.pop(path, None)
            self._indexer.rebuild(path)
        return problems

    def _health(self, reports: dict[str, str], found: Sequence[str]) -> Health:
        library = self._browser.library
        waiting = [path for path in self._paths if path not in reports]
        problems = [self._naming(path, problem) for path, problem in reports.items() if problem]
        if len(self._paths) > 1 and time.monotonic() - self._started_at > SILENCE_SECONDS:
            silent = [path for path in waiting if path not in self._rebuilt_at]
            problems += [f"{path} is slow to answer, so it may be out of date." for path in silent]
        return Health(
            waiting=waiting,
            problems=list(dict.fromkeys([*problems, *found])),
            left_out=self._browser.scope.problems,
            unread=library.unread,
            unreadable=len(library.unreadable),
            expiring=self._expiry.total(),
            extent=library.extent,
        )

    def _naming(self, path: str, problem: str) -> str:
        return problem if len(self._paths) == 1 or path in problem else f"{path}: {problem}"
