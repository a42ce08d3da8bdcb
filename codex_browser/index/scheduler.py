"""Reading what the inventory marked, newest first, on several cores when there is enough of it."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack

from codex_browser.codex.home import Home
from codex_browser.errors import BrowserError
from codex_browser.index.catalogue import Rollout, open_catalogue
from codex_browser.index.inventory import take_inventory
from codex_browser.index.outlines import summarise_sessions
from codex_browser.index.reading import Job, Task, read_tasks
from codex_browser.sources.codex.rollout.late import LATE_RESULT_REACH

MAX_WORKERS = 4
# Less than this is read sooner than a worker starts.
SMALL_JOB_BYTES = 12 * 2**20
# Jobs grow to this. Fewer, larger segments repeat fewer words, so they are searched faster.
LARGE_JOB_BYTES = 320 * 2**20
_COMPRESSION_RATIO = 5


def _unread(rollout: Rollout) -> int:
    size = rollout.file.size * (_COMPRESSION_RATIO if rollout.file.compressed else 1)
    return max(1, size - rollout.read_to)


class Scheduler:
    def __init__(self, home: Home, changed: Callable[[], object], stirred: threading.Event) -> None:
        """`changed` is called after each write. Set `stirred` when the home may have changed."""
        self._home, self._changed, self._stirred = home, changed, stirred
        self._workers = min(MAX_WORKERS, os.cpu_count() or 1)
        self._running: dict[Future[Job], list[Rollout]] = {}
        self._budget = SMALL_JOB_BYTES * 2

    def run(self) -> None:
        with ExitStack() as stack:
            pool = None
            while (waiting := self._waiting()) or self._running:
                unread = sum(map(_unread, waiting))
                if unread <= SMALL_JOB_BYTES and not self._running:
                    self._read_here(waiting)
                    continue
                pool = pool or stack.enter_context(self._pool())
                self._hand_out(pool, waiting, unread)
                self._collect()

    def _pool(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(self._workers, context, initializer=_prepare_worker)

    def _waiting(self) -> deque[Rollout]:
        busy = {rollout.id for job in self._running.values() for rollout in job}
        with open_catalogue(self._home.cache) as catalogue:
            waiting = [r for r in catalogue.rollouts(done=False) if r.id not in busy]
        return deque(sorted(waiting, key=lambda rollout: -rollout.file.modified_ns))

    def _hand_out(self, pool: ProcessPoolExecutor, waiting: deque[Rollout], unread: int) -> None:
        idle = self._workers - len(self._running)
        # Jobs shrink again towards the end, so that the workers finish together.
        budget = max(SMALL_JOB_BYTES * 2, min(self._budget, unread // self._workers))
        # One file is read by one worker, so a large one must not be left to the end.
        largest = max(waiting, key=_unread, default=None)
        if largest and _unread(largest) > unread / (2 * self._workers):
            waiting.remove(largest)
            waiting.appendleft(largest)
        for _ in range(idle):
            job, size = [], 0
            while waiting and size < budget:
                job.append(waiting.popleft())
                size += _unread(job[-1])
            if job:
                work = self._tasks(job), self._home.cache, LARGE_JOB_BYTES
                future = pool.submit(read_tasks, *work)
                self._running[future] = job
        self._budget = min(self._budget * 4, LARGE_JOB_BYTES)

    def _collect(self) -> None:
        while not (finished := wait(self._running, 0.05, FIRST_COMPLETED).done):
            if self._stirred.is_set():
                self._catch_up()
        for future in finished:
            del self._running[future]
            try:
                self._store(future.result())
            except BrokenProcessPool as error:
                raise BrowserError("An indexing process was killed. Run this again.") from error

    def _catch_up(self) -> None:
        """A session that is being written does not wait behind the backlog."""
        self._stirred.clear()
        before = {rollout.file for rollout in self._waiting()}
        take_inventory(self._home, self._changed)
        fresh = [r for r in self._waiting() if r.file not in before]
        if fresh and sum(map(_unread, fresh)) <= SMALL_JOB_BYTES:
            self._read_here(deque(fresh))

    def _read_here(self, rollouts: deque[Rollout]) -> None:
        self._store(read_tasks(self._tasks(list(rollouts)), self._home.cache, LARGE_JOB_BYTES))

    def _tasks(self, rollouts: list[Rollout]) -> list[Task]:
        tasks = []
        with open_catalogue(self._home.cache) as catalogue:
            for rollout in rollouts:
                first = max(0, catalogue.passage_count(rollout.id) - LATE_RESULT_REACH - 1)
                header, _ = catalogue.head(rollout.id)
                tasks.append(Task(rollout, header, first, catalogue.passages(rollout.id, first)))
        return tasks

    def _store(self, job: Job) -> None:
        segment, readings = job
        with open_catalogue(self._home.cache, writing=True) as catalogue:
            segments, read = set(), []
            if segment:
                catalogue.add_segment(segment)
                segments.add(segment.name)
            for reading in readings:
                # The file may have grown, or been replaced, while it was read.
                for rollout in catalogue.rollouts(id=reading.rollout.id):
                    if segment:
                        segments |= catalogue.put_passages(
                            rollout.id, segment.name, reading.passages
                        )
                    catalogue.update_rollout(
                        rollout.id,
                        done=reading.finished and rollout.file == reading.rollout.file,
                        read_to=reading.read_to,
                        fingerprint=reading.fingerprint,
                        problem=reading.problem,
                    )
                    read.append(rollout)
            catalogue.recount(segments)
            summarise_sessions(self._home, catalogue, read)
        self._changed()


def _prepare_worker() -> None:
    """A worker yields to the screen, and does not outlive a parent that was killed."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.nice(10)
    gc.set_threshold(10_000, 100, 10**6)  # parsing makes millions of objects, and few cycles
    threading.Thread(target=follow_parent, daemon=True).start()
