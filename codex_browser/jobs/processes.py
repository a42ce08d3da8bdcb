"""A job's processes: starting them, knowing whether its runner lives, and leaving none behind.

Each carries the job's folder in a variable. Unlike a process id or group, that is never reused,
and it follows a command that its agent has put in a session of its own.
"""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil
from msgspec import Struct

from codex_browser.base import system
from codex_browser.jobs import store

_MARK = "CODEX_BROWSER_JOB"
# Inherited from a git hook, these would lead a worker's git to the person's own checkout.
_GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_POLL_SECONDS = 0.25
_KILL_SECONDS = 5  # one that waits on a lost disk dies only later


class Finished(Struct, frozen=True):
    exit_code: int | None  # None if its time ran out
    output: str
    errors: str


def start_runner(job_id: str, argv: Sequence[str]) -> None:
    """Start the job's runner, detached. It inherits the job's lock, so never runs without it."""
    kill_all(job_id)
    with _lock_file(_runner_lock(job_id)) as lock:
        system.lock(lock, wait=True)
        runner = subprocess.Popen(
            argv,
            cwd=store.folder(job_id),
            env=_marked(job_id, os.environ),
            pass_fds=[lock],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    threading.Thread(target=runner.wait, daemon=True).start()  # or it would stay as a zombie


def has_runner(job_id: str) -> bool:
    with _lock_file(_runner_lock(job_id)) as lock:
        return not system.lock(lock)


@contextmanager
def slot(count: int, on_wait: Callable[[], object]) -> Iterator[None]:
    """Wait for and hold one of the `count` places of the jobs that run side by side."""
    is_first_try = True
    while True:
        for number in range(count):
            with _lock_file(store.root() / f"slot-{number}.lock") as lock:
                if system.lock(lock):
                    yield
                    return
        if is_first_try:
            on_wait()
            is_first_try = False
        time.sleep(_POLL_SECONDS)


def run(
    job_id: str,
    argv: Sequence[str],
    environment: Mapping[str, str],
    seconds: float,
    feed: str = "",
    watch: Callable[[str, str], object] | None = None,
    directory: str | None = None,
) -> Finished:
    """Run a command in `directory`, or else in the job's worktree, and kill what it leaves.

    `watch` is given the output and the errors so far whenever they grow, and may raise to end it.
    Files stand in for pipes, which a process left in the background would hold open.
    """
    deadline = time.monotonic() + seconds
    directory = directory or store.worktree(job_id)
    with _spool(feed) as given, _spool() as output, _spool() as errors:
        process = subprocess.Popen(
            argv,
            cwd=directory,
            env=_marked(job_id, {**environment, "PWD": directory}),
            stdin=given,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            watched_bytes = 0
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                size = os.fstat(output.fileno()).st_size + os.fstat(errors.fileno()).st_size
                if watch and size != watched_bytes:
                    watched_bytes = size
                    watch(_contents(output), _contents(errors))
            exit_code = process.returncode
        finally:
            kill_all(job_id)
            system.kill_group(process.pid)  # any that have dropped the variable
            process.wait()
        return Finished(exit_code, _contents(output), _contents(errors))


def kill_all(job_id: str) -> None:
    """Kill the job's processes until none is left, except this one and its parents."""
    deadline = time.monotonic() + _KILL_SECONDS
    while time.monotonic() < deadline and (remaining := _processes_of(job_id)):
        for process in remaining:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


def _processes_of(job_id: str) -> set[psutil.Process]:
    this = psutil.Process()
    mark = str(store.folder(job_id))
    spared = {this, *this.parents()}
    processes = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process not in spared and process.environ().get(_MARK) == mark:
                processes |= {process, *process.children(recursive=True)}
    return processes


def _marked(job_id: str, environment: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in environment.items() if name not in _GIT_LOCATIONS}
    return kept | {_MARK: str(store.folder(job_id))}


def _runner_lock(job_id: str) -> Path:
    return store.folder(job_id) / "runner.lock"


@contextmanager
def _lock_file(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _spool(text: str = "") -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        file.write(text.encode(errors="replace"))
        file.seek(0)
        yield file


def _contents(file: IO[bytes]) -> str:
    """Read the whole file without moving its position, which the writer shares."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")
