"""Every way in which a job's state changes. Nothing here reads, writes or runs anything.

research ─▶ waiting ─approve─▶ implementation ─▶ (waiting ─approve─▶) verification ─▶ done
   ▲───deny────┘                  ▲    ▲─────deny─────┘                    │
                                  └──────────────── repair ────────────────┘

The second wait is only for a diff that a person must see before the checks run.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from codex_browser.base.display import one_line, plural
from codex_browser.base.errors import BrowserError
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


def begin_step(job: Job, settings: JobSettings, fault: str = "") -> Job:
    """Add a session, or stop if the limit is reached. `fault` was wrong with the last answer."""
    taken = sum(step.phase == job.phase for step in job.steps[job.resumed_at_step :])
    if taken >= settings.max_phase_steps:
        limit = f"{plural(taken, 'session')} (max_phase_steps)"
        why = f" The last answer was not usable. {fault}" if fault else ""
        return pause(job, "stopped", f"It reached a limit: {job.phase} has had {limit}.{why}")
    return replace(job, reason="", steps=(*job.steps, Step(job.phase)))


def ask_about_diff(job: Job, commit: str, concerns: Sequence[str]) -> Job:
    reason = " ".join([*concerns, "Read the diff, then approve to run the checks, or deny."])
    return pause(replace(job, shown_commit=commit), "waiting", reason)


def name_session(job: Job, session: str) -> Job:
    return replace(job, steps=(*job.steps[:-1], replace(job.steps[-1], session=session)))


def end_step(job: Job, result: Result, settings: JobSettings, objection: str = "") -> Job:
    """Record how a session ended, and move on. `objection` is why the work was rejected."""
    job = replace(job, steps=(*job.steps[:-1], replace(job.steps[-1], result=result)))
    match job.phase, result:
        case "research", "complete" if not job.preapproved:
            return pause(job, "waiting", "The plan needs your approval.")
        case "research", "complete":
            return replace(job, phase="implementation")
        case "implementation", "complete":
            return replace(job, phase="verification")
        case "verification", "passed":
            return pause(job, "done", _why_done(job))
        case "verification", "rejected" if job.repairs < settings.max_repair_cycles:
            return replace(job, phase="implementation", repairs=job.repairs + 1)
        case "verification", "rejected":
            limit = f"{plural(job.repairs, 'repair')} (max_repair_cycles)"
            return pause(job, "stopped", f"It reached a limit after {limit}. {objection}")
    return job  # the phase takes another session


def _why_done(job: Job) -> str:
    sentences = []
    if job.changed_files == 0:
        sentences.append("Nothing was changed on the branch.")
    if job.changed_tests:
        sentences.append(f"Tests or check scripts were changed: {names(job.changed_tests)}.")
    if job.left_out:
        sentences.append(f"Some work is not on the branch: {names(job.left_out)}.")
    checked = "The checks passed" if job.checks else "No check was given"
    sentences.append(f"{checked}, and the verifier agrees.")
    if job.cut_from_diff:
        sentences.append(f"Its diff was cut short in {plural(len(job.cut_from_diff), 'file')}.")
    return " ".join(sentences)


def names(paths: Sequence[str], most: int = 3) -> str:
    """Return the first few paths, for use in a reason."""
    shown = ", ".join(one_line(path) for path in paths[:most])
    if len(paths) > most:
        return f"{shown} and {len(paths) - most:,} more"
    return shown


# What the person does


def require_open_request(job: Job, approval: str | None) -> None:
    """Raise unless the job waits on the request named `approval`. None means whichever is open."""
    if job.state != "waiting":
        raise WrongStateError(f"Job {job.id} is not waiting for approval: {_describe_state(job)}.")
    if approval not in (None, job.approval):
        newer = f"Job {job.id} has a newer {job.waiting_for}."
        raise WrongStateError(f"That request was already answered. {newer}")


def decide(job: Job, approved: bool, approval: str | None) -> Job:
    require_open_request(job, approval)
    running = replace(job, state="running", reason="")
    match job.waiting_for, approved:
        case "diff", True:
            return replace(running, approved_commit=job.shown_commit)
        case ("diff", False) | ("plan", True):
            return replace(running, phase="implementation")
    return running  # research makes another plan


def resume(job: Job) -> Job:
    """Set a stopped or failed job running again, with its limits counted afresh."""
    if job.state not in RESUMABLE:
        raise WrongStateError(f"Job {job.id} cannot be resumed: {_describe_state(job)}.")
    return replace(job, state="running", reason="", resumed_at_step=len(job.steps), repairs=0)


def cancel(job: Job) -> Job:
    if job.state not in CANCELLABLE:
        raise WrongStateError(f"Job {job.id} cannot be cancelled: {_describe_state(job)}.")
    return pause(job, "cancelled", "It was cancelled. Its worktree and branch are kept.")


def require_ended(job: Job) -> None:
    if job.state not in ENDED:
        state = _describe_state(job)
        raise WrongStateError(f"Job {job.id} cannot be removed: {state}. Cancel it first.")


def _describe_state(job: Job) -> str:
    return "it has failed" if job.state == "failed" else f"it is {job.state}"
