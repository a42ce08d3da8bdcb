"""Bringing a home's index up to date, or building it anew when it cannot be trusted.

Each step commits the text and then the catalogue, and doing one twice does no harm. So this can be
killed at any moment and run again.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress

from codex_browser.base import system
from codex_browser.base.errors import BrowserError, UnusableIndexError
from codex_browser.base.moves import Moves, read_moves
from codex_browser.base.settings import Price, read_settings
from codex_browser.catalogue import repair
from codex_browser.catalogue.cache_folder import (
    is_checked,
    leave_memory,
    open_catalogue,
    reusing_connections,
    shard_folder,
    start_afresh,
    write_lock,
)
from codex_browser.catalogue.data_folders import note_home
from codex_browser.catalogue.indexing import (
    Backlog,
    TextIndex,
    by_shard,
    compare,
    is_small,
    reading_units,
    store_readings,
    update_listing,
)
from codex_browser.catalogue.kept import list_units
from codex_browser.catalogue.summaries import follow_moves, prepare_for_appends, write_summaries
from codex_browser.catalogue.tables import Tables
from codex_browser.model import Home, Session
from codex_browser.sources.protocol import Listing, Source

# Takes sessions, each with the commits that it announced. Returns the files that each changed.
AskGit = Callable[[Sequence[tuple[Session, Mapping[str, int]]]], Mapping[str, Collection[str]]]


def _nothing() -> None:
    pass


def is_current(home: Home, listing: Listing, with_git: bool = True) -> bool:
    """Return whether the index holds exactly these units, with today's prices and moves."""
    with suppress(UnusableIndexError), open_catalogue(home) as tables:
        return (
            tables.holds_exactly(listing.units)
            and tables.problems() == list(listing.problems)
            and _new_prices(tables) is None
            and _new_moves(tables) is None
            and not (with_git and tables.sessions_to_ask_git())
        )
    return False


@reusing_connections()
def is_ready(home: Home, listing: Listing) -> bool:
    """Return whether a command can use the index with no check, update or scrub."""
    leave_memory(home)
    if not is_checked(home) or not is_current(home, listing):
        return False
    with open_catalogue(home) as tables:
        return not tables.stale_shards()


def _new_prices(tables: Tables) -> Mapping[str, Price] | None:
    """Return the prices in the settings, if they have changed and can be read."""
    with suppress(BrowserError):
        prices = read_settings().prices
        if prices != tables.own_prices():
            return prices
    return None


def _new_moves(tables: Tables) -> Moves | None:
    """Return the remembered moves, if they have changed and can be read."""
    with suppress(BrowserError):
        moves = read_moves()
        if moves != tables.moves():
            return moves
    return None


class Sync:
    """Writes one home's index."""

    def __init__(
        self,
        source: Source,
        texts: TextIndex,
        changed: Callable[[], object] = _nothing,
        waiting: Callable[[], object] = _nothing,
        ask_git: AskGit | None = None,
    ) -> None:
        """Call `changed` after each step, and `waiting` when another instance is writing."""
        self._source = source
        self._home = source.home
        self._texts = texts
        self._changed = changed
        self._waiting = waiting
        self._ask_git = ask_git
        self.prose_first = False  # for someone who searches while a backlog is read

    def check(self) -> None:
        """Read the whole index, and empty it if it is damaged. The next update builds it anew."""
        repair.clear_if_damaged(self._home, self._texts, self._waiting)

    def update(self, listing: Listing | None = None) -> None:
        """Bring the index up to date. Pass a `listing` that was just made, to spare another."""
        leave_memory(self._home)
        listing = listing or list_units(self._source)
        if not is_current(self._home, listing, bool(self._ask_git)):
            self._catch_up(listing)

    def _catch_up(self, listing: Listing | None = None) -> None:
        with self._locked():
            repair.write_or_start_over(self._home, lambda: self._read_backlog(listing))

    def prepare_for_appends(self) -> None:
        with suppress(BrowserError), open_catalogue(self._home) as tables:
            prepare_for_appends(self._source, tables)

    def update_paths(self, paths: Collection[str]) -> None:
        """Bring the index up to date after these files have changed."""
        if not self._read_changed_files(paths):
            self._catch_up()

    @reusing_connections()
    def _read_changed_files(self, paths: Collection[str]) -> bool:
        """Read changes to known files, without listing the home. Return False if that fails."""
        with suppress(UnusableIndexError), self._locked():
            with open_catalogue(self._home) as tables:
                known = [tables.units(path=path) for path in paths]
            if any(len(units) != 1 for units in known):  # a new file, or a database
                return False
            now = [(stored, self._source.current(stored.unit)) for (stored,) in known]
            unread = [(stored, unit) for stored, unit in now if unit and unit != stored.unit]
            if is_small(unread) and all(unit for _, unit in now):
                self._read_in_process(unread)
                return True
        return False

    def rebuild(self) -> None:
        with self._locked():
            start_afresh(self._home)
            self._read_backlog()

    def erase(self) -> None:
        """Remove every word of the units that are gone, by dropping the shards that had them."""
        with self._locked():
            try:
                update_listing(self._source, self._texts, self._changed)
                self._drop_stale_shards()
            except (BrowserError, OSError):  # a full disk too: removing files still works there
                start_afresh(self._home)

    def _locked(self) -> AbstractContextManager[None]:
        return write_lock(self._home, self._waiting)

    def _apply_prices(self) -> None:
        with open_catalogue(self._home) as tables:
            prices = _new_prices(tables)
        if prices is not None:
            with open_catalogue(self._home, writing=True) as tables:
                tables.put_own_prices(prices)
                write_summaries(self._source, tables, tables.session_ids())
            self._changed()

    def _apply_moves(self) -> None:
        with open_catalogue(self._home) as tables:
            moves = _new_moves(tables)
        if moves is not None:
            with open_catalogue(self._home, writing=True) as tables:
                follow_moves(self._source, tables, moves)
            self._changed()

    @reusing_connections()
    def _read_backlog(self, listing: Listing | None = None) -> None:
        self._apply_prices()
        self._apply_moves()
        unread = self._only_changed(listing) if listing else None
        if unread is None:
            # Listed anew: another instance may have indexed later changes while this one waited.
            unread = update_listing(self._source, self._texts, self._changed)
        if not is_small(unread):
            from codex_browser.catalogue import worker_pool  # multiprocessing is slow to load

            worker_pool.read_in_workers(self._source, self._texts, self._changed, self.prose_first)
            unread = update_listing(self._source, self._texts, self._changed)
        self._read_in_process(unread)
        note_home(self._source)

    def _only_changed(self, listing: Listing) -> Backlog | None:
        """Return the changed units, if none has come or gone and they are still as listed."""
        with open_catalogue(self._home) as tables:
            differences = compare(listing, tables.units())
            has_other_problems = tables.problems() != list(listing.problems)
        unread = differences.unread
        if differences.new or differences.gone or has_other_problems or not is_small(unread):
            return None
        return unread if all(self._source.current(unit) == unit for _, unit in unread) else None

    def _read_in_process(self, unread: Backlog) -> None:
        for backlog in by_shard(unread):
            with reading_units(self._source, self._texts, backlog) as readings:
                store_readings(self._source, readings)
                self._changed()
        if self._ask_git:
            self._note_git_files(self._ask_git)

    def _note_git_files(self, ask_git: AskGit) -> None:
        """Store the files that git says each session changed. Nothing else waits for this."""
        with open_catalogue(self._home) as tables:
            unasked = tables.sessions_to_ask_git()
        if unasked:
            files = ask_git(unasked)
            with open_catalogue(self._home, writing=True) as tables:
                for session, _ in unasked:
                    tables.put_git_files(session.id, files.get(session.id, ()))
            if any(files.values()):  # or the screen would search again while it opens the new turn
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
