"""Keeps the list current: it follows the person's choices and the indexer's reports."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace
from textual.message_pump import MessagePump

from codex_browser.base.cancelling import Cancelled
from codex_browser.base.errors import BrowserError, UnusableIndexError, UsageError
from codex_browser.jobs.listing import JobSummary, job_summaries
from codex_browser.service.browser import Browser
from codex_browser.service.health import Health, Monitor
from codex_browser.service.listing import Listing, ListRequest, list_without_query
from codex_browser.ui.list_rows import Folding, Row, rows_of
from codex_browser.ui.worker import Worker

# Threads take turns, so a better answer waits: for the screen to paint, or for typing to pause.
# A shorter pause is common within a word, and the next letter would then be held up.
_PAINT_SECONDS = 0.03
TYPING_PAUSE = 0.5


class Results(Struct, frozen=True):
    listing: Listing
    folding: Folding = Folding()
    health: Health = Health()
    rows: Sequence[Row] = ()
    mistake: str = ""  # in the query
    jobs: Sequence[JobSummary] = ()


class Feed:
    def __init__(
        self,
        owner: MessagePump,
        browser: Browser,
        monitor: Monitor,
        first: Results,
        show: Callable[[Results], object],
    ) -> None:
        self.request = first.listing.request
        self.folding = first.folding
        self._browser = browser
        self._monitor = monitor
        self._shown = first
        self._is_partial = False
        self._show = show
        self._worker = Worker(owner, self._deliver, self._fail)

    def start(self) -> None:
        """Load the first list. Without a query that needs no thread, so the first paint has it."""
        self._deliver(self._shown)
        if top := self._top_of_list():
            self._is_partial = True
            self._deliver(top)
        else:
            self._load()

    def finish_starting(self) -> None:
        """Load all sessions, if the first paint had only some. No action may see just those."""
        if self._is_partial:
            self._is_partial = False
            self._load()

    def _top_of_list(self) -> Results | None:
        """Return the first rows of a long list that is in the usual order."""
        if self.request != ListRequest() or self.folding.grouped:
            return None
        with suppress(BrowserError):
            jobs = job_summaries()
            of_jobs = [session for job in jobs if job.section for session in job.sessions]
            if known := self._browser.library.top_of_list(of_jobs):
                listing = replace(
                    list_without_query(known, self.request), hidden={}, complete=False
                )
                rows = rows_of(listing, self.folding, jobs)
                return Results(listing, self.folding, rows=rows, jobs=jobs)
        return None

    def _load(self) -> None:
        if not self.request.query:
            with suppress(BrowserError):
                for results in self._results(self.request, self.folding, lambda: False):
                    self._deliver(results)

    def ask(self, request: ListRequest) -> None:
        self.request = request
        self._worker.submit(partial(self._results, request, self.folding))

    def fold(self, folding: Folding) -> None:
        self.folding = folding
        self.ask(self.request)

    def poll(self) -> None:
        """Show whatever has changed, once any search that is running has ended."""
        self._worker.submit(partial(self._results, self.request, self.folding), supersede=False)

    def warm_up(self) -> None:
        """Load what a search needs, while the person reaches for the first letter."""
        request = self.request
        folding = self.folding

        def job(cancelled: Cancelled) -> Iterator[Results]:
            yield from self._results(request, folding, cancelled)
            with suppress(UnusableIndexError):
                next(iter(self._listings(ListRequest("a"), cancelled, quick_first=True)), None)
                if not cancelled():
                    self._browser.searcher.warm_up()

        self._worker.submit(job, supersede=False)

    def _deliver(self, results: Results) -> None:
        self._shown = results
        self._show(results)

    def _fail(self, problem: str) -> None:
        self._deliver(replace(self._shown, health=replace(self._shown.health, problems=[problem])))

    # In the worker's thread

    def _results(
        self, request: ListRequest, folding: Folding, cancelled: Cancelled
    ) -> Iterator[Results]:
        shown = self._shown
        earlier = shown.listing.request.query
        is_new = request.query != earlier
        health = shown.health
        jobs = shown.jobs
        if not (is_new and request.query):  # a keystroke leaves this to the next poll
            health = self._monitor.refresh()
            jobs = job_summaries()
        known = self._browser.library.sessions
        if _answers(shown, request, folding, known) and (request.query or jobs == shown.jobs):
            if (health, jobs) != (shown.health, shown.jobs):
                yield replace(shown, health=health, jobs=jobs)
            return
        rest = TYPING_PAUSE if is_typed(earlier, request.query) else _PAINT_SECONDS
        try:
            for listing in self._listings(request, cancelled, quick_first=is_new):
                yield Results(listing, folding, health, rows_of(listing, folding, jobs), jobs=jobs)
                if not listing.complete:
                    _rest(rest, cancelled)
                    rest = _PAINT_SECONDS
        except UnusableIndexError as damage:
            unanswered = Listing(request, known, complete=False)
            yield Results(unanswered, folding, self._monitor.repair(damage), jobs=jobs)
        except UsageError as error:
            yield Results(Listing(request, known), folding, health, mistake=str(error), jobs=jobs)

    def _listings(
        self, request: ListRequest, cancelled: Cancelled, quick_first: bool
    ) -> Iterable[Listing]:
        if not request.query:
            return [list_without_query(self._browser.sessions, request)]
        from codex_browser.service.results import listings  # the first paint can spare the engine

        return listings(self._browser, request, cancelled, quick_first)


def is_typed(before: str, after: str) -> bool:
    """Return whether a query was typed and not pasted, so that more is likely to follow."""
    return abs(len(after) - len(before)) == 1


def _rest(seconds: float, cancelled: Cancelled) -> None:
    end = time.monotonic() + seconds
    while not cancelled() and time.monotonic() < end:
        time.sleep(0.002)


def _answers(
    shown: Results, request: ListRequest, folding: Folding, known: Mapping[str, object]
) -> bool:
    is_asked = shown.listing.request == request and shown.folding == folding
    return is_asked and shown.listing.complete and shown.listing.known is known
