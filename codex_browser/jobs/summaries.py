"""What a list shows of jobs. For someone who has none, nothing more of jobs is loaded."""

import os
from collections.abc import Iterable, Sequence

import platformdirs
from msgspec import Struct

from codex_browser.base.display import one_line
from codex_browser.base.files import APP_NAME
from codex_browser.masking.secrets import mask


class JobSummary(Struct, frozen=True):
    id: str
    title: str
    repo: str
    state: str
    phase: str
    sessions: Sequence[str]
    updated_at: float

    @property
    def needs_you(self) -> bool:
        return self.state in ("waiting", "stopped", "failed")

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "cancelled")


class JobArrivals:
    """Finds the jobs that have paused since the last look, or since `started_at`."""

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        self._seen: dict[str, JobSummary] = {}

    @property
    def waiting(self) -> int:
        return sum(job.needs_you for job in self._seen.values())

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
    what = {"waiting": "needs approval", "done": "is done"}.get(job.state, f"has {job.state}")
    return f"A job {what}: {one_line(mask(job.title), 80)}"


def job_summaries() -> Sequence[JobSummary]:
    if not os.path.isdir(os.path.join(platformdirs.user_data_dir(APP_NAME), "jobs")):
        return ()
    from codex_browser.jobs.control import list_jobs

    summaries = []
    for job in list_jobs():
        summary = JobSummary(
            id=job.id,
            title=job.title,
            repo=os.path.basename(job.repo),
            state=job.state,
            phase=job.phase,
            sessions=job.sessions,
            updated_at=job.updated_at,
        )
        summaries.append(summary)
    return tuple(summaries)
