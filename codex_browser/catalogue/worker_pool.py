"""Reading a backlog on several cores, newest first."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, as_completed, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import chain, repeat

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.cache_folder import compact, open_catalogue, reusing_connections
from codex_browser.catalogue.indexing import (
    Backlog,
    Reading,
    TextIndex,
    by_shard,
    is_small,
    read_prose,
    reading_units,
    store_readings,
    unread_bytes,
    update_listing,
)
from codex_browser.sources.protocol import Source

MOST_WORKERS = 4
# Each worker's first task is small, so that recent sessions are soon searchable. The others are
# large, as each leaves a part of the text index that repeats most words of the others.
_FIRST_TASK_BYTES = 8 * 2**20
_TASK_BYTES = 400 * 2**20
# Reading so many units leaves gaps in the catalogue that are worth closing.
_MANY_UNITS = 500


def read_in_workers(
    source: Source, texts: TextIndex, changed: Callable[[], object], prose_first: bool = False
) -> None:
    """Read the backlog until little is left.

    The home is listed again after each task, so that a session which is being written does not wait
    behind the whole backlog. `prose_first` costs a little more in all, and suits someone who
    searches meanwhile.
    """
    count = min(MOST_WORKERS, os.cpu_count() or 1)
    running: dict[Future[list[Reading]], int] = {}  # with the shard that each writes
    budgets = chain([_FIRST_TASK_BYTES] * count, repeat(_TASK_BYTES))
    units_read = 0
    with _worker_pool(count) as pool:
        if prose_first and source.reads_prose_first:
            _read_all_prose(pool, source, texts, changed)
        while True:
            unread = update_listing(source, texts, changed, running.values())
            queues = [] if is_small(unread) else by_shard(unread)
            free = [queue for queue in queues if queue[0][0].shard not in running.values()]
            free.sort(key=_urgency)
            for queue in free[: count - len(running)]:
                task = _start_of(queue, next(budgets))
                running[pool.submit(_read_task, source, texts, task)] = task[0][0].shard
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                del running[future]
                readings = future.result()
                store_readings(source, readings)
                units_read += len(readings)
                changed()
    if units_read >= _MANY_UNITS:
        compact(source.home)


@contextmanager
def _worker_pool(count: int) -> Iterator[ProcessPoolExecutor]:
    context = multiprocessing.get_context("spawn")
    try:
        with ProcessPoolExecutor(count, context, initializer=_prepare_worker) as pool:
            yield pool
    except BrokenProcessPool as error:
        raise BrowserError("An indexing process was killed. Run this again.") from error


def _read_all_prose(
    pool: ProcessPoolExecutor, source: Source, texts: TextIndex, changed: Callable[[], object]
) -> None:
    with open_catalogue(source.home) as tables:
        done = tables.prose_only()
        unscanned = tables.units(complete=False)
    unread = [(stored, stored.unit) for stored in unscanned if stored.id not in done]
    futures = [pool.submit(read_prose, source, texts, task) for task in by_shard(unread)]
    for future in as_completed(futures):
        unit_ids = future.result()
        with open_catalogue(source.home, writing=True) as tables:
            tables.put_prose_only(unit_ids)
        changed()


@reusing_connections()
def _read_task(source: Source, texts: TextIndex, task: Backlog) -> list[Reading]:
    with reading_units(source, texts, task) as readings:
        return readings


def _urgency(queue: Backlog) -> tuple[bool, int]:
    """Put a session that is being written first, then the heaviest, so that all end together."""
    return not any(stored.complete for stored, _ in queue), -unread_bytes(queue)


def _start_of(queue: Backlog, budget: int) -> Backlog:
    """Return the first units of a queue, up to the one that uses up the budget of bytes."""
    task = []
    for pending in queue:
        task.append(pending)
        budget -= unread_bytes([pending])
        if budget <= 0:
            break
    return task


def _prepare_worker() -> None:
    """Make a worker yield to the screen, and end with a parent that was killed."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    system.lower_priority()
    system.collect_garbage_less_often()
    system.share_one_heap()
    threading.Thread(target=follow_parent, daemon=True).start()
