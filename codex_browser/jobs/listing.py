"""What a list shows of jobs. For someone who has none, nothing more of jobs is loaded."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.seen_marks import seen_marks
from codex_browser.service.attention_sections import FINISHED, NEEDS_YOU, WORKING
from codex_browser.sources.own_worktrees import jobs_folder

if TYPE_CHECKING:
    from codex_browser.jobs.job import Job

_MERGE_CHECK_SECONDS = 5


class JobSummary(Struct, frozen=True):
    id: str
    title: str
    repo: str
    state: str
    phase: str
    sessions: Sequence[str]
    updated_at: float
    pauses: int = 0
    seen: bool = False  # looked at, dismissed or merged, since it last paused
    has_work_to_merge: bool = False
    preview: Sequence[str] = ()  # a heading, and some paragraphs

    @property
    def needs_you(self) -> bool:
        return self.section == NEEDS_YOU

    @property
    def section(self) -> str | None:
        """The live section of the list that it is in, if any."""
        if self.state == "running":
            return WORKING
        if self.state == "waiting":
            return NEEDS_YOU
        if self.seen or self.state == "cancelled":
            return None
        return FINISHED if self.state == "done" else NEEDS_YOU

    @property
    def can_be_dismissed(self) -> bool:
        return self.section in (NEEDS_YOU, FINISHED) and self.state != "waiting"

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "cancelled")


class NewlyPaused:
    """Finds the jobs that have paused since the last look, or since `started_at`."""

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        self._seen: dict[str, JobSummary] = {}

    @property
    def waiting(self) -> int:
        return sum(job.section in (NEEDS_YOU, FINISHED) for job in self._seen.values())

    def among(self, jobs: Iterable[JobSummary]) -> list[JobSummary]:
        earlier = self._seen
        self._seen = {job.id: job for job in jobs}
        arrived = []
        for job in self._seen.values():
            before = earlier.get(job.id)
            is_news = job.updated_at > self._started_at
            if before:
                is_news = before.state != job.state
            if is_news and (job.needs_you or job.state == "done"):
                arrived.append(job)
        return arrived


def job_announcement(job: JobSummary) -> str:
    from codex_browser.masking.secrets import mask  # `status` can spare its patterns

    what = {"waiting": "needs approval", "done": "is done"}.get(job.state, f"has {job.state}")
    return f"A job {what}: {one_line(mask(job.title), 80)}"


def job_summaries() -> Sequence[JobSummary]:
    """Return a summary of each job that can be read, the latest first."""
    if not os.path.isdir(jobs_folder()):
        return ()
    seen = seen_marks(str(jobs_folder())).read()
    summaries = []
    for job in _load_jobs():
        is_seen = seen.get(job.id) == job.pauses
        if not is_seen and job.has_work_to_merge:
            is_seen = _is_merged(job)
        summary = JobSummary(
            id=job.id,
            title=job.title,
            repo=os.path.basename(job.repo),
            state=job.state,
            phase=job.phase,
            sessions=job.sessions,
            updated_at=job.updated_at,
            pauses=job.pauses,
            seen=is_seen,
            has_work_to_merge=job.has_work_to_merge,
            preview=_preview(job),
        )
        summaries.append(summary)
    return tuple(summaries)


def mark_job_seen(job: "JobSummary | Job") -> None:
    """Take a job out of the live sections until it next pauses."""
    seen_marks(str(jobs_folder())).add({job.id: job.pauses})


def _load_jobs() -> list["Job"]:
    from codex_browser.jobs import store

    jobs = []
    for job_id in store.ids():
        with suppress(BrowserError):
            job = store.load(job_id)
            if job.state == "running":  # its runner may have been killed
                from codex_browser.jobs.control import status

                job = status(job_id)
            jobs.append(job)
    return sorted(jobs, key=lambda job: job.created_at, reverse=True)


def _preview(job: "Job") -> list[str]:
    if job.waiting_for == "plan":
        return ["Approve this plan?", job.task, job.plan_text]
    if job.waiting_for == "diff":
        return ["Approve its diff?", job.reason, "\n".join(job.changed_tests)]
    return [job.state.capitalize(), job.reason, job.task]


def _is_merged(job: "Job") -> bool:
    """Return whether a done job's work was taken, and if so mark it, to spare asking again."""
    period = int(time.monotonic() / _MERGE_CHECK_SECONDS)
    if not _ask_git_if_merged(job.repo, job.branch, period):
        return False
    with suppress(BrowserError):
        mark_job_seen(job)
    return True


@lru_cache(100)
def _ask_git_if_merged(repo: str, branch: str, period: int) -> bool:
    """Return whether it was deleted, or another branch has its tip. Cached for one `period`."""
    from codex_browser.changes.git import open_repository

    ref = f"refs/heads/{branch}"
    try:
        git = open_repository(repo).git
        tip = git.text("rev-parse", "--quiet", "--verify", ref, ok=(0, 1))
        if not tip:
            return True
        having = git.text("for-each-ref", "--format=%(refname)", "--contains", tip, "refs/heads")
    except BrowserError:
        return False
    return any(name != ref for name in having.split())
