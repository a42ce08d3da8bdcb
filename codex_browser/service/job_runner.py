"""The process that takes a job from `running` to its next pause."""

import os
import sys

from msgspec.structs import replace

from codex_browser.base import log
from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.changes import work_branch
from codex_browser.changes.git import GitError
from codex_browser.jobs import machine, processes, store
from codex_browser.jobs.job import State
from codex_browser.jobs.settings import JobSettings, read_job_settings
from codex_browser.masking.secrets import mask
from codex_browser.service import job_agents
from codex_browser.service.job_steps import Steps


def run(job_id: str) -> None:
    try:
        _run(job_id, read_job_settings())
    except Exception as error:
        is_foreseen = isinstance(error, BrowserError) and not isinstance(error, GitError)
        state: State = "stopped" if is_foreseen else "failed"
        reason = mask(log.report(error))
        store.change_running(job_id, lambda job: machine.pause(job, state, reason))


def _run(job_id: str, lease: JobSettings) -> None:
    def queue() -> None:
        reason = f"It is queued behind {plural(lease.max_running, 'job')} (max_running)."
        store.change_running(job_id, lambda job: replace(job, reason=reason))

    with processes.slot(lease.max_running, queue):
        job, worktree = store.load(job_id), store.worktree(job_id)
        work_branch.ensure_worktree(job.repo, job.base, job.branch, worktree)
        if not job.steps:  # a rule may allow edits by the checkout's path, and so not here
            with job_agents.checkout_settings(job, "implementation"):
                if refusal := job_agents.why_cannot_write(job.roles["implementation"], worktree):
                    raise BrowserError(refusal)
        steps = Steps(job, lease)
        while steps.job.state == "running":
            steps.take()


def main(job_id: str) -> None:
    """The parent only stays to clear up, so that no agent works on after its runner is killed."""
    if child := os.fork():
        os.waitpid(child, 0)
        processes.kill_all(job_id)
    else:
        run(job_id)


if __name__ == "__main__":
    main(sys.argv[1])
