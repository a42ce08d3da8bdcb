"""Reading a backlog on several cores, newest first."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexing import (
    Job,
    Reading,
    TextIndex,
    by_shard,
    is_small,
    reading_units,
    store_readings,
    take_inventory,
    unread_bytes,
)
from codex_browser.sources.protocol import Source

MOST_WORKERS = 4
# The first jobs are small, so that recent sessions are soon searchable. Later ones soon grow
# large, as each leaves a part of the text index that repeats most words of the others.
_FIRST_JOB_BYTES, _LARGEST_JOB_BYTES = 8 * 2**20, 384 * 2**20


def read_in_workers(source: Source, texts: TextIndex, changed: Callable[[], object]) -> None:
    """Returns once little is left. The home is listed again after each job, so that a session
    which is being written does not wait behind the whole backlog."""
    count = min(MOST_WORKERS, os.cpu_count() or 1)
    running: dict[Future[list[Reading]], int] = {}  # with the shard that each writes
    budget = _FIRST_JOB_BYTES
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, context, initializer=_prepare_worker) as pool:
        while True:
            unread = take_inventory(source, texts, changed, running.values())
            queues = [] if is_small(unread) else by_shard(unread)
            free = [queue for queue in queues if queue[0][0].shard not in running.values()]
            free.sort(key=_urgency)
            for queue in free[: count - len(running)]:
                job = _start_of(queue, budget)
                running[pool.submit(_read_job, source, texts, job)] = job[0][0].shard
                budget = min(4 * budget, _LARGEST_JOB_BYTES)
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                del running[future]
                try:
                    store_readings(source, future.result())
                except BrokenProcessPool as error:
                    raise BrowserError("An indexing process was killed. Run this again.") from error
                changed()


def _read_job(source: Source, texts: TextIndex, job: Job) -> list[Reading]:
    with reading_units(source, texts, job) as readings:
        return readings


def _urgency(queue: Job) -> tuple[bool, int]:
    """A session that is being written, then the heaviest, so that the workers finish together."""
    return not any(stored.complete for stored, _ in queue), -unread_bytes(queue)


def _start_of(queue: Job, budget: int) -> Job:
    job = []
    for each in queue:
        job.append(each)
        if (budget := budget - unread_bytes([each])) <= 0:
            break
    return job


def _prepare_worker() -> None:
    """A worker yields to the screen, and does not outlive a parent that was killed."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    system.lower_priority()
    threading.Thread(target=follow_parent, daemon=True).start()
