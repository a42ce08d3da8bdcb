"""Every way in which a job's state changes. Nothing here reads, writes or runs anything.

research ─▶ waiting ─approve─▶ implementation ─▶ verification ─▶ done
   ▲───deny────┘                     ▲───── repair ────┘
"""

from msgspec.structs import replace

from codex_browser.display import plural
from codex_browser.errors import BrowserError
from codex_browser.jobs.job import Job, Result, State, Step
from codex_browser.jobs.settings import JobSettings

RESUMABLE: tuple[State, ...] = ("stopped", "failed")
CANCELLABLE: tuple[State, ...] = ("running", "waiting", *RESUMABLE)
ENDED: tuple[State, ...] = ("done", "cancelled")


class WrongStateError(BrowserError):
    """The job is past what was asked of it, and nothing has changed."""


def pause(job: Job, state: State, reason: str) -> Job:
    steps = tuple(replace(step, result=step.result or "cut short") for step in job.steps)
    return replace(job, state=state, reason=reason, steps=steps, pauses=job.pauses + 1)


# What the runner does


def begin_step(job: Job, lease: JobSettings, fault: str = "") -> Job:
    """`fault` is what was wrong with the last session's answer."""
    taken = sum(step.phase == job.phase for step in job.steps[job.lease_start :])
    if taken >= lease.max_phase_steps:
        limit = f"{plural(taken, 'session')} (max_phase_steps)"
        why = f" The last answer was not usable. {fault}" if fault else ""
        return pause(job, "stopped", f"The lease ran out: {job.phase} has had {limit}.{why}")
    return replace(job, reason="", steps=(*job.steps, Step(job.phase)))


def name_session(job: Job, session: str) -> Job:
    return replace(job, steps=(*job.steps[:-1], replace(job.steps[-1], session=session)))


def end_step(job: Job, result: Result, lease: JobSettings, objection: str = "") -> Job:
    """`objection` is why the work was rejected."""
    job = replace(job, steps=(*job.steps[:-1], replace(job.steps[-1], result=result)))
    match job.phase, result:
        case "research", "complete" if not job.preapproved:
            return pause(job, "waiting", "The plan needs your approval.")
        case "research", "complete":
            return replace(job, phase="implementation")
        case "implementation", "complete":
            return replace(job, phase="verification")
        case "verification", "passed":
            checked = "The checks passed" if job.checks else "No check was given"
            return pause(job, "done", f"{checked}, and the verifier agrees.")
        case "verification", "rejected" if job.repairs < lease.max_repair_cycles:
            return replace(job, phase="implementation", repairs=job.repairs + 1)
        case "verification", "rejected":
            limit = f"{plural(job.repairs, 'repair')} (max_repair_cycles)"
            return pause(job, "stopped", f"The lease ran out after {limit}. {objection}")
    return job  # the phase takes another session


# What the person does


def decide(job: Job, approved: bool, approval: str | None) -> Job:
    """`approval` names the request that is answered. None answers whichever is open."""
    if job.state != "waiting":
        raise WrongStateError(f"Job {job.id} is not waiting for approval: {_standing(job)}.")
    if approval not in (None, job.approval):
        raise WrongStateError(f"That request was already answered. Job {job.id} has a newer plan.")
    phase = "implementation" if approved else job.phase
    return replace(job, state="running", phase=phase, reason="")


def resume(job: Job) -> Job:
    """On a new lease."""
    if job.state not in RESUMABLE:
        raise WrongStateError(f"Job {job.id} cannot be resumed: {_standing(job)}.")
    return replace(job, state="running", reason="", lease_start=len(job.steps), repairs=0)


def cancel(job: Job) -> Job:
    if job.state not in CANCELLABLE:
        raise WrongStateError(f"Job {job.id} cannot be cancelled: {_standing(job)}.")
    return pause(job, "cancelled", "It was cancelled. Its worktree and branch are kept.")


def require_ended(job: Job) -> None:
    if job.state not in ENDED:
        raise WrongStateError(f"Job {job.id} cannot be removed: {_standing(job)}. Cancel it first.")


def _standing(job: Job) -> str:
    return "it has failed" if job.state == "failed" else f"it is {job.state}"
