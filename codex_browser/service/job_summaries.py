"""What a list shows of jobs. For someone who has none, nothing more of jobs is loaded."""

import os
from collections.abc import Sequence

import platformdirs
from msgspec import Struct

from codex_browser.storage import APP_NAME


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


def job_summaries() -> Sequence[JobSummary]:
    if not os.path.isdir(os.path.join(platformdirs.user_data_dir(APP_NAME), "jobs")):
        return ()
    from codex_browser.service.jobs import list_jobs

    return tuple(
        JobSummary(
            job.id, job.title, os.path.basename(job.repo), job.state, job.phase, job.sessions,
            job.updated_at,
        )
        for job in list_jobs()
    )  # fmt: skip
