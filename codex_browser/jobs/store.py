"""Jobs on disk, with the person's data. A job's folder is laid out like a project of the vault.

jobs/<id>/job.json
          brief.md  decisions/  handoffs/  reports/
          worktree/
          checks/  (only while they run)
          reserve  (only while the job runs)
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from codex_browser.base import stored_file
from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import exclusively, private_folder, read_text, replace_file
from codex_browser.base.moves import known_moves
from codex_browser.jobs.job import Job
from codex_browser.sources.own_worktrees import jobs_folder

_STATE_FILE = "job.json"
_RESERVE_FILE = "reserve"
_RESERVE_BYTES = 256 * 1024  # more than the state of a job with the longest task
_FULL_BYTES = 2**20  # a disk with less counts as full, since a failed write frees what it took


class DiskFullError(BrowserError):
    pass


def root() -> Path:
    return jobs_folder()


def folder(job_id: str) -> Path:
    return root() / job_id


def worktree(job_id: str) -> str:
    return str(folder(job_id) / "worktree")


def checks_folder(job_id: str) -> Path:
    return folder(job_id) / "checks"


def ids() -> list[str]:
    return sorted(path.parent.name for path in root().glob(f"*/{_STATE_FILE}"))


def locked() -> AbstractContextManager[None]:
    """Return the lock to hold from loading a job to saving it."""
    return exclusively(str(Path(private_folder(str(root())), "state.lock")))


def load(job_id: str) -> Job:
    path = folder(job_id) / _STATE_FILE
    if not re.fullmatch(r"[0-9a-f]{8}", job_id) or not path.exists():
        raise BrowserError(f"There is no job “{one_line(job_id, 40)}”. `job list` shows them.")
    try:
        return _after_moves(stored_file.load(path, Job))
    except OSError as error:
        raise BrowserError(f"Cannot read {path}: {error.strerror}.") from error
    except stored_file.OtherFormatError as error:
        raise BrowserError(stored_file.other_format(path)) from error
    except ValueError as error:
        raise BrowserError(f"{path} is damaged: {error}") from error


def _after_moves(job: Job) -> Job:
    """Return a job with its repository and its agents where they have moved since it was saved."""
    follow = partial(known_moves().follow, since=job.updated_at)
    roles = {
        phase: replace(role, home=follow(role.home), program=follow(role.program))
        for phase, role in job.roles.items()
    }
    return replace(job, repo=follow(job.repo), roles=roles)


def save(job: Job) -> Job:
    job = replace(job, updated_at=time.time())
    private_folder(str(folder(job.id)))
    if job.state != "running":
        (folder(job.id) / _RESERVE_FILE).unlink(missing_ok=True)
    stored_file.save(folder(job.id) / _STATE_FILE, job)
    return job


def reserve_room(job: Job) -> None:
    """Set room aside for saving the job's next pause, in case the disk is full by then."""
    path = Path(private_folder(str(folder(job.id))), _RESERVE_FILE)
    replace_file(str(path), os.urandom(_RESERVE_BYTES))  # which no file system can compress


def require_room(job: Job) -> None:
    """Raise if a disk that the job or its agents write to is full."""
    places = [str(root()), job.repo, *(role.home for role in job.roles.values())]
    with suppress(OSError):
        places.append(tempfile.gettempdir())
    for place in filter(os.path.exists, places):
        usage = shutil.disk_usage(place)
        if usage.total and usage.free < _FULL_BYTES:  # some file systems report no size
            raise DiskFullError(f"The disk that holds {place} is full. Free some space first.")


def remove(job_id: str) -> None:
    remove_folder(folder(job_id))


def remove_folder(path: Path) -> None:
    """Delete a folder if it exists, with any that a check has made read-only."""
    if not path.exists():
        return
    try:
        for parent, names, _ in os.walk(path):
            for name in names:
                inner = Path(parent, name)
                if not inner.is_symlink():
                    inner.chmod(0o700)
        shutil.rmtree(path)
    except OSError as error:
        raise BrowserError(f"Cannot remove {error.filename}: {error.strerror}.") from error


def change_running(job_id: str, change: Callable[[Job], Job]) -> Job:
    """Apply and save a change if the job is still running, and return the stored job."""
    with locked():
        job = load(job_id)
        return save(change(job)) if job.state == "running" else job


def write(job_id: str, name: str, text: str) -> str:
    """Write a file in the job's folder, and return its `name`."""
    path = folder(job_id) / name
    private_folder(str(path.parent))
    replace_file(str(path), text.encode(errors="replace"))
    return name


def read(job_id: str, name: str) -> str:
    return read_text(folder(job_id) / name, errors="replace")


def add_decision(job: Job, name: str, text: str) -> Job:
    """Save a note that every later session is given."""
    note = write(job.id, f"decisions/{len(job.decisions) + 1:02}-{name}.md", f"{text.strip()}\n")
    return replace(job, decisions=(*job.decisions, note))
