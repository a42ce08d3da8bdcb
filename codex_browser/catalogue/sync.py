"""Bringing a home's index up to date, or building it anew when it cannot be trusted.

Each step commits the text and then the catalogue, and doing one twice does no harm. So this can be
killed at any moment and run again.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from codex_browser.base import system
from codex_browser.base.errors import BrowserError, UnusableIndexError, UnwritableIndexError
from codex_browser.base.files import exclusively, private_folder
from codex_browser.base.settings import Price, read_settings
from codex_browser.catalogue import repair
from codex_browser.catalogue.connection import (
    LOCK_FILE,
    leave_memory,
    open_catalogue,
    shard_folder,
    start_afresh,
)
from codex_browser.catalogue.indexing import (
    Job,
    TextIndex,
    by_shard,
    compare,
    is_small,
    reading_units,
    store_readings,
    take_inventory,
)
from codex_browser.catalogue.kept import list_units
from codex_browser.catalogue.summaries import write_summaries
from codex_browser.catalogue.tables import Tables
from codex_browser.model import Session
from codex_browser.sources.protocol import Listing, Source

# From sessions, each with the commits that it announced, to the files that git says they changed.
AskGit = Callable[[Sequence[tuple[Session, Sequence[str]]]], Mapping[str, Collection[str]]]


def _nothing() -> None:
    pass


class Sync:
    def __init__(
        self,
        source: Source,
        texts: TextIndex,
        changed: Callable[[], object] = _nothing,
        waiting: Callable[[], object] = _nothing,
        ask_git: AskGit | None = None,
    ) -> None:
        """`changed` is called after each step, and `waiting` when another instance is writing."""
        self._source, self._home, self._texts = source, source.home, texts
        self._changed, self._waiting, self._ask_git = changed, waiting, ask_git

    def check(self) -> None:
        """Empty a damaged index, so that the next update builds it anew."""
        repair.clear_if_damaged(self._home, self._waiting)

    def update(self, listing: Listing | None = None) -> None:
        leave_memory(self._home)
        if not self.is_current(listing or list_units(self._source)):
            self._catch_up()

    def _catch_up(self) -> None:
        with self._locked():
            repair.write_or_start_over(self._home, self._read_backlog)

    def update_paths(self, paths: Collection[str]) -> None:
        if not self._read_on(paths):
            self._catch_up()

    def _read_on(self, paths: Collection[str]) -> bool:
        """A short cut for changes to known files, which lists nothing. Whether it could take it."""
        with suppress(UnusableIndexError), self._locked():
            with open_catalogue(self._home) as tables:
                known = [tables.units(path=path) for path in paths]
            if any(len(units) != 1 for units in known):  # a new file, or a database
                return False
            now = [(stored, self._source.current(stored.unit)) for (stored,) in known]
            unread = [(stored, unit) for stored, unit in now if unit and unit != stored.unit]
            if is_small(unread) and all(unit for _, unit in now):
                self._read_here(unread)
                return True
        return False

    def rebuild(self) -> None:
        with self._locked():
            start_afresh(self._home)
            self._read_backlog()

    def erase(self) -> None:
        """Leave no word of any unit that is gone. A text index keeps those until it is rebuilt."""
        with self._locked():
            try:
                take_inventory(self._source, self._texts, self._changed)
                self._drop_stale_shards()
            except (BrowserError, OSError):  # a full disk too: removing files still works there
                start_afresh(self._home)

    def is_current(self, listing: Listing) -> bool:
        with suppress(UnusableIndexError), open_catalogue(self._home) as tables:
            if self._new_prices(tables) is not None:
                return False
            same_problems = tables.problems() == list(listing.problems)
            unasked = self._ask_git and tables.unasked_of_git()
            return same_problems and not (unasked or compare(listing, tables.units()))
        return False

    @contextmanager
    def _locked(self) -> Iterator[None]:
        leave_memory(self._home)
        folder = self._home.cache
        try:
            with exclusively(os.path.join(private_folder(folder), LOCK_FILE), self._waiting):
                yield
        except OSError as error:
            message = f"Cannot write the index in {folder}: {error.strerror}."
            raise UnwritableIndexError(message) from error

    def _new_prices(self, tables: Tables) -> Mapping[str, Price] | None:
        """Return the prices in the settings, if they have changed and can be read."""
        with suppress(BrowserError):
            prices = read_settings().prices
            if prices != tables.own_prices():
                return prices
        return None

    def _apply_prices(self) -> None:
        with open_catalogue(self._home) as tables:
            prices = self._new_prices(tables)
        if prices is not None:
            with open_catalogue(self._home, writing=True) as tables:
                tables.put_own_prices(prices)
                write_summaries(self._source, tables, tables.session_ids())
            self._changed()

    def _read_backlog(self) -> None:
        self._apply_prices()
        # Listed anew, since another instance may have indexed later changes while this one waited.
        unread = take_inventory(self._source, self._texts, self._changed)
        if not is_small(unread):
            from codex_browser.catalogue.worker_pool import (
                read_in_workers,  # multiprocessing is slow to load
            )

            read_in_workers(self._source, self._texts, self._changed)
            unread = take_inventory(self._source, self._texts, self._changed)
        self._read_here(unread)

    def _read_here(self, unread: Job) -> None:
        for job in by_shard(unread):
            with reading_units(self._source, self._texts, job) as readings:
                store_readings(self._source, readings)
                self._changed()
        if self._ask_git:
            self._note_git_files(self._ask_git)

    def _note_git_files(self, ask_git: AskGit) -> None:
        """Last, so that neither the list nor a search waits for git."""
        with open_catalogue(self._home) as tables:
            unasked = tables.unasked_of_git()
        if unasked:
            found = ask_git(unasked)
            with open_catalogue(self._home, writing=True) as tables:
                for session, _ in unasked:
                    tables.put_git_files(session.id, found.get(session.id, ()))
            self._changed()

    def _drop_stale_shards(self) -> None:
        with open_catalogue(self._home) as tables:
            shards = tables.stale_shards()
        for shard in shards:
            with open_catalogue(self._home, writing=True) as tables:
                tables.mark_unread(shard)
            with suppress(FileNotFoundError):
                aside = os.path.dirname(self._home.cache)
                system.remove_mapped(shard_folder(self._home, shard), aside)
            with open_catalogue(self._home, writing=True) as tables:
                tables.mark_clean(shard)
