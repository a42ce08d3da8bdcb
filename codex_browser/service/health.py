"""Monitoring the homes and their indexes while the screen is open, and repairing damage."""

import time
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from codex_browser.base import log
from codex_browser.base.errors import UnusableIndexError
from codex_browser.catalogue.library import SlowHomeError
from codex_browser.catalogue.repair import BackgroundRepair
from codex_browser.integrations.retention import ExpiryCount
from codex_browser.service.browser import Browser
from codex_browser.service.indexer import Indexer

# Among several homes, one of which nothing is heard for this long is named.
SILENCE_SECONDS = 10


class Health(Struct, frozen=True):
    waiting: Sequence[str] = ()  # homes whose sessions may not be listed yet
    problems: Sequence[str] = ()  # why a home is not shown as it is now
    slow: Sequence[str] = ()  # homes that are late to answer, and shown as they last were
    left_out: Sequence[str] = ()  # why homes that were named are not shown at all
    unread: int = 0  # sessions that are not indexed yet
    unsearched: int = 0  # those of them whose prompts and answers cannot be searched either
    unreadable: int = 0  # folders and databases
    unknown_formats: Sequence[str] = ()  # the stores that are newer than we know, or are skipped
    changed_agents: Sequence[str] = ()  # the titles of those that write what we do not read
    expiring: int = 0  # sessions that their agent will delete within a week
    extent: str = ""  # how much a search covers


class Monitor:
    def __init__(self, browser: Browser, indexer: Indexer) -> None:
        self._browser = browser
        self._indexer = indexer
        self._paths = [home.path for home in browser.scope.homes]
        self._reports: dict[str, str] = {}  # the latest from each home
        self._repair = BackgroundRepair(browser.library, self._request_rebuild)
        self._expiry = ExpiryCount(browser.library)
        self._started_at = time.monotonic()

    def listen(self, changed: Callable[[], object]) -> None:
        """Record the indexer's reports until it stops, and call `changed` after each."""
        for report in self._indexer.reports():
            self._reports[report.home] = report.problem
            changed()
        stopped = f"The indexer stopped. See {log.log_path()}, or run `codex-browser index`."
        self._reports = dict.fromkeys(self._paths, stopped)
        changed()

    def refresh(self) -> Health:
        """Bring the library up to date, and return the state of its homes."""
        reports = dict(self._reports)  # first, so that the library has all that they speak of
        self._browser.library.refresh()
        problems = self._repair.do_without_caches(reports)
        for path, failure in self._browser.library.failures.items():
            if isinstance(failure, UnusableIndexError):
                problems += self._rebuild([path], reports, failure)
            elif not isinstance(failure, SlowHomeError):
                problems.append(self._naming(path, str(failure)))
        return self._health(reports, problems)

    def repair(self, damage: UnusableIndexError) -> Health:
        """Rebuild after damage that a search ran into, which may be in any home's index."""
        reports = dict(self._reports)
        return self._health(reports, self._rebuild(self._paths, reports, damage))

    def _rebuild(
        self, paths: Iterable[str], reports: dict[str, str], damage: UnusableIndexError
    ) -> list[str]:
        """Have these homes rebuilt, and wait for their next reports. Return what is past repair."""
        past_repair = self._repair.rebuild(paths, reports)
        for path in reports.keys() - self._reports.keys():
            del reports[path]
        return [self._naming(path, str(damage)) for path in past_repair]

    def _request_rebuild(self, path: str) -> None:
        self._reports.pop(path, None)
        self._indexer.rebuild(path)

    def _health(self, reports: dict[str, str], more_problems: Sequence[str]) -> Health:
        library = self._browser.library
        waiting = [path for path in self._paths if path not in reports]
        problems = [self._naming(path, problem) for path, problem in reports.items() if problem]
        slow = [path for path, why in library.failures.items() if isinstance(why, SlowHomeError)]
        if len(self._paths) > 1 and time.monotonic() - self._started_at > SILENCE_SECONDS:
            slow += [path for path in waiting if not self._repair.was_rebuilt(path)]
        changed = [
            index.home.agent.title
            for index in library.homes
            if index.unknown_formats or index.writes_unknown_records
        ]
        return Health(
            waiting=waiting,
            problems=list(dict.fromkeys([*problems, *more_problems])),
            slow=list(dict.fromkeys(slow)),
            left_out=self._browser.scope.problems,
            unread=library.unread,
            unsearched=library.unsearched,
            unreadable=len(library.unreadable),
            unknown_formats=[line for index in library.homes for line in index.unknown_formats],
            changed_agents=list(dict.fromkeys(changed)),
            expiring=self._expiry.total(),
            extent=library.extent,
        )

    def _naming(self, path: str, problem: str) -> str:
        return problem if len(self._paths) == 1 or path in problem else f"{path}: {problem}"
