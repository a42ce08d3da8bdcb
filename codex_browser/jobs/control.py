"""Starting, watching and steering jobs. Each call returns at once: a runner does the work."""

import os
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from codex_browser.base.display import first_few, iso
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.base.files import full_path, same_file
from codex_browser.base.system import WINDOWS, python_command
from codex_browser.changes import work_branch, worktrees
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.git import GitError, open_repository
from codex_browser.handoffs.vault import linked_notes, read_note
from codex_browser.jobs import agents, machine, processes, prompts, store
from codex_browser.jobs.job import PHASES, Job, Phase, Role
from codex_browser.jobs.settings import JobSettings, read_job_settings
from codex_browser.masking.secrets import mask
from codex_browser.model import Home
from codex_browser.model.public_json import Json
from codex_browser.service.scope import EVERY_AGENT

MAX_TEXT = 20_000  # characters of a task, or of a reason
_REMOVAL = (
    "Its worktree, plan and reports are deleted for ever. Its sessions stay, and so does its "
    "branch, to which any uncommitted work is committed first."
)
_POLL_SECONDS = 0.2


class JobRequest(Struct, frozen=True):
    task: str
    project: str | None = None  # a name in the settings, which gives the repository and checks
    repo: str | None = None
    checks: Sequence[str] = ()  # shell commands, besides the project's
    prepare: str | None = None  # a shell command that runs before them, in place of the project's
    agent: str | None = None  # for every phase, whatever the settings say
    preapproved: bool = False
    handoff: Path | None = None  # of earlier work, which goes into the brief
    key: str | None = None  # a request with the key of an earlier one gives that job
    origin: Mapping[str, str] = field(default_factory=dict)  # for a router, such as its chat


def start(request: JobRequest, homes: Sequence[Home]) -> Job:
    """Create a job and start its runner. The first home's agent does any phase left unassigned."""
    if WINDOWS:  # a runner forks, and is handed its lock
        raise BrowserError("Jobs do not run on Windows. Use WSL for them.")
    if earlier := _with_key(request.key):
        return status(earlier.id)
    job = _new_job(request, homes, read_job_settings())
    earlier_work = {}
    if request.handoff:
        earlier_work = linked_notes(request.handoff) | {"handoff": read_note(request.handoff)}
    with store.locked():
        if earlier := _with_key(request.key):
            return earlier
        store.require_room(job)
        store.write(job.id, prompts.BRIEF, prompts.brief(job, earlier_work))
        return _launch(job)


def status(job_id: str) -> Job:
    job = store.load(job_id)
    if job.state != "running":
        return job
    with store.locked():
        return _current(job_id)


def list_jobs(on_problem: Callable[[str], object] = lambda problem: None) -> list[Job]:
    """Return the jobs, latest first. Call `on_problem` for each that cannot be read."""
    jobs = []
    for job_id in store.ids():
        try:
            jobs.append(status(job_id))
        except BrowserError as error:
            on_problem(str(error))
    return sorted(jobs, key=lambda job: job.created_at, reverse=True)


def wait(job_id: str, on_poll: Callable[[Job], object] = lambda job: None) -> Job:
    """Block until the job ends or needs the person."""
    while (job := status(job_id)).state == "running":
        on_poll(job)
        time.sleep(_POLL_SECONDS)
    return job


def approve(job_id: str, approval: str | None = None) -> Job:
    """Approve a plan or a diff. Raise if `approval` names a request that is no longer open."""
    with store.locked():
        return _launch(machine.decide(_current(job_id), True, approval))


def deny(job_id: str, reason: str = "", approval: str | None = None) -> Job:
    """Send a plan back to research, or a diff back to implementation, with the reason."""
    _check_length(reason, "reason")
    with store.locked():
        waiting = _current(job_id)
        job = machine.decide(waiting, False, approval)
        note = prompts.denial(waiting, reason)
        return _launch(store.add_decision(job, f"{waiting.waiting_for}-denied", note))


def resume(job_id: str) -> Job:
    with store.locked():
        return _launch(machine.resume(_current(job_id)))


def cancel(job_id: str) -> Job:
    with store.locked():
        job = store.save(machine.cancel(store.load(job_id)))
        processes.kill_all(job_id)
        store.remove_folder(store.checks_folder(job_id))
        return job


def left_out(job: Job) -> list[str]:
    """Return the work that only an ended job's worktree holds, and that `remove` would destroy."""
    worktree = store.worktree(job.id)
    if not os.path.exists(worktree):
        return []
    with _suggesting_deletion(worktree):
        worktrees.ensure_worktree(job.repo, job.base, job.branch, worktree)
        left_out = work_branch.left_out(job.repo, worktree, job.base, job.branch)
    return [work.summary for work in left_out]


def remove(job_id: str, discard: Sequence[str] = ()) -> Job:
    """Delete an ended job's worktree and notes. Its sessions and its branch stay.

    Refuse if `left_out` lists any work that the person has not agreed to `discard`.
    """
    with store.locked():
        job = _current(job_id)
        machine.require_ended(job)
        worktree = store.worktree(job_id)
        if lost := [work for work in left_out(job) if work not in discard]:
            raise BrowserError(
                f"This work is in {worktree} and not on the branch: {machine.names(lost, 20)}. "
                "Move what you need, or add --discard to delete it."
            )
        if os.path.exists(worktree):
            message = f"{mask(job.title)}\n\nJob {job.id}, left uncommitted.\n"
            with _suggesting_deletion(worktree):
                work_branch.commit_all(worktree, job.base, job.branch, message)
                worktrees.remove_worktree(job.repo, worktree)
        else:
            with suppress(GitError):  # git may still have a record of it, which holds the branch
                worktrees.remove_worktree(job.repo, worktree)
        store.remove(job_id)
        return job


def removal_details(job: Job, lost: Sequence[str]) -> list[str]:
    """Return what the person is told before they agree to remove a job."""
    lines = [job.title, _REMOVAL]
    if lost:
        lines.append("This work is not on the branch, and is deleted too:")
        lines += first_few([f"  {work}" for work in lost], 20)
    return lines


@contextmanager
def _suggesting_deletion(worktree: str) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        remedy = f"If you need nothing in {worktree}, delete that folder and try again."
        raise BrowserError(f"{error} {remedy}") from error


def mark_sent(job_id: str, notice: str) -> Job:
    """Record that a router has delivered what was `job.notice`."""
    _check_length(notice, "notice")
    with store.locked():
        job = store.load(job_id)
        return store.save(replace(job, notices=tuple(dict.fromkeys([*job.notices, notice]))))


def report(job: Job) -> str:
    """Return the latest verification report in Markdown, or "" before the first."""
    return store.read(job.id, job.report) if job.report else ""


def diff(job: Job) -> str:
    """Return the patch of what the job has committed to its branch."""
    return work_branch.diff(job.repo, job.base, job.branch)


def changed_files(job: Job) -> list[FileDiff]:
    return work_branch.changed_files(job.repo, job.base, job.branch)


def merge_command(job: Job) -> str:
    return shlex.join(["git", "-C", job.repo, "merge", job.branch])


def project_at(directory: str) -> str | None:
    """Return the name that the settings give to the repository of a directory."""
    root = open_repository(full_path(directory)).root
    for name, project in read_job_settings().projects.items():
        if same_file(project.path, root):
            return name
    return None


def _new_job(request: JobRequest, homes: Sequence[Home], settings: JobSettings) -> Job:
    if not request.task.strip():
        raise UsageError("A job needs a task.")
    _check_length(request.task, "task")
    if not all(check.strip() for check in request.checks):
        raise UsageError("A check is empty, and so would always pass.")
    if request.project and not request.repo:
        project = settings.project(request.project)
        directory = project.path
        checks = (*project.checks, *request.checks)
    elif request.repo and not request.project:
        directory = request.repo
        checks = tuple(request.checks)
    else:
        raise UsageError("A job needs either a repository or the name of a project.")
    repository = open_repository(full_path(directory))
    if not (base := repository.head()):
        raise BrowserError(f"{repository.root} has no commit to start a worktree from.")
    chosen = None if request.agent == EVERY_AGENT else request.agent
    roles: dict[Phase, Role] = {
        phase: agents.role(chosen or settings.agents.get(phase), homes) for phase in PHASES
    }
    if refusal := agents.why_cannot_write(roles["implementation"], repository.root):
        raise BrowserError(refusal)
    job_id = secrets.token_hex(4)
    now = time.time()
    return Job(
        id=job_id,
        task=request.task.strip(),
        repo=repository.root,
        base=base,
        branch=f"job-{job_id}",
        checks=checks,
        roles=roles,
        created_at=now,
        updated_at=now,
        project=request.project,
        preapproved=request.preapproved,
        prepare=request.prepare,
        key=request.key,
        origin=dict(request.origin),
    )


def _check_length(text: str, name: str) -> None:
    if len(text) > MAX_TEXT:
        raise UsageError(f"The {name} is over the limit of {MAX_TEXT:,} characters.")


def _with_key(key: str | None) -> Job | None:
    if not key:
        return None
    for job_id in store.ids():
        try:
            job = store.load(job_id)
        except BrowserError:
            continue
        if job.key == key:
            return job
    return None


def _current(job_id: str) -> Job:
    """Load a job, and mark it stopped if its runner has died. The caller holds the lock."""
    job = store.load(job_id)
    if job.state != "running" or processes.has_runner(job_id):
        return job
    processes.kill_all(job_id)
    job = machine.pause(job, "stopped", f"Its runner was killed during {job.phase}.")
    try:
        return store.save(job)
    except OSError:
        store.require_room(job)
        raise


def _launch(job: Job) -> Job:
    """Save a job and start its runner. The caller holds the lock, so both happen as one."""
    store.require_room(job)
    store.reserve_room(job)
    job = store.save(job)
    processes.start_runner(job.id, python_command("codex_browser.jobs.runner", job.id))
    return job


def receipt(job: Job) -> str:
    where = job.project or os.path.basename(job.repo)
    state = f"running: {job.phase}" if job.state == "running" else job.state
    return f"Job {job.id} in {where}, {state}\n{job.title}\n{job.reason}".strip()


def removal_receipt(job: Job) -> str:
    return f"Removed job {job.id}. `git branch -d {job.branch}` deletes its branch."


def job_json(job: Job) -> Json:
    folder = store.folder(job.id)
    return {
        "job_id": job.id,
        "state": job.state,
        "phase": job.phase,
        "sessions": job.sessions,
        "handoff": job.handoff and str(folder / job.handoff),
        "report": job.report and str(folder / job.report),
        "branch": job.branch,
        "task": job.task,
        "reason": job.reason or None,
        "receipt": receipt(job),
        "plan": job.plan_text or None,
        "approval": job.approval,
        "waiting_for": job.waiting_for,
        "changed_files": job.changed_files,
        "changed_tests": list(job.changed_tests),
        "left_out": list(job.left_out),
        "cut_from_diff": list(job.cut_from_diff),
        "sandbox": job.sandbox,
        "project": job.project,
        "repo": job.repo,
        "worktree": store.worktree(job.id),
        "checks": list(job.checks),
        "repairs": job.repairs,
        "steps": [
            {
                "phase": step.phase,
                "agent": job.roles[step.phase].agent,
                "session": step.session,
                "result": step.result,
            }
            for step in job.steps
        ],
        "origin": dict(job.origin),
        "notice": job.notice,
        "created_at": iso(job.created_at),
        "updated_at": iso(job.updated_at),
    }
