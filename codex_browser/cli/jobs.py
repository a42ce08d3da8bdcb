"""The job command: start, follow, approve and cancel jobs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from codex_browser.base.display import age, first_few, one_line, short_id
from codex_browser.base.errors import UsageError
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import scope_of, unindexed_browser
from codex_browser.jobs import control, machine, store
from codex_browser.jobs.job import Job

_NO_JOBS = "There are no jobs. `job start TASK --repo DIR` starts one."


def add_commands(commands: arguments.Commands) -> None:
    verbs = commands.add_with_verbs("job", "have agents plan, do and verify a task in a worktree")
    verbs.add("list", list_jobs, "the jobs, latest first")

    parser = verbs.add("start", start, "start a job, which goes on without the terminal")
    parser.add_argument("task", metavar="TASK", help="what to do, in your own words")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--repo", metavar="DIR", help="the repository to branch from")
    where.add_argument("--project", metavar="NAME", help="a repository and checks in the settings")
    summary = "a shell command that must pass; repeatable"
    parser.add_argument("--check", metavar="COMMAND", action="append", default=[], help=summary)
    summary = "a shell command that installs the dependencies for the checks"
    parser.add_argument("--prepare", metavar="COMMAND", help=summary)
    parser.add_argument("--handoff", metavar="FILE", type=Path, help="earlier work to go on from")
    parser.add_argument("-y", "--yes", action="store_true", help="approve the plan in advance")
    parser.add_argument("--key", help="the same key again gives the same job")
    summary = "where the request came from, kept for a router; repeatable"
    parser.add_argument("--origin", metavar="NAME=TEXT", action="append", default=[], help=summary)
    _add_wait(parser)

    _add_wait(_add_verb(verbs, "status", status, "where a job stands"))
    _add_decision(
        _add_verb(verbs, "approve", approve, "let a job carry out its plan, or run its checks")
    )
    parser = _add_verb(verbs, "deny", deny, "send a plan or a diff back")
    parser.add_argument("reason", metavar="REASON", nargs="?", default="", help="for the next one")
    _add_decision(parser)
    _add_verb(verbs, "cancel", cancel, "end a job, and keep its worktree and branch")
    _add_wait(_add_verb(verbs, "resume", resume, "go on from the last handoff, with fresh limits"))
    parser = _add_verb(verbs, "remove", remove, "delete an ended job, and keep its branch")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    arguments.add_flag(parser, "--discard", "also delete work that is not on the branch")
    _add_verb(verbs, "report", report, "print the latest verification report")
    _add_verb(verbs, "diff", diff, "print what a job has changed")
    parser = _add_verb(verbs, "sent", sent, "for a router: record that a notice was delivered")
    parser.add_argument("notice", metavar="NOTICE")


def _add_verb(
    verbs: arguments.Commands, name: str, handler: arguments.Handler, summary: str
) -> ArgumentParser:
    parser = verbs.add(name, handler, summary)
    parser.add_argument("job", metavar="JOB", help="a job's id")
    parser.set_defaults(wait=False)
    return parser


def _add_wait(parser: ArgumentParser) -> None:
    arguments.add_flag(parser, "--wait", "stay until it ends or needs you")


def _add_decision(parser: ArgumentParser) -> None:
    parser.add_argument("--approval", metavar="NAME", help="only if this request is still open")
    _add_wait(parser)


def list_jobs(args: Namespace) -> None:
    listed = control.list_jobs(terminal.note)
    lines = [
        f"{job.id}  {job.state:9}  {job.phase:14}  {age(job.updated_at):>4}  {job.title}"
        for job in listed
    ]
    terminal.report(args, [control.job_json(job) for job in listed], lines or [_NO_JOBS])


def start(args: Namespace) -> int:
    if not all("=" in pair for pair in args.origin):
        raise UsageError("--origin takes NAME=TEXT.")
    request = control.JobRequest(
        args.task,
        project=args.project,
        repo=args.repo,
        checks=args.check,
        prepare=args.prepare,
        agent=args.agent,
        preapproved=args.yes,
        handoff=_current_handoff(args),
        key=args.key,
        origin=dict(pair.split("=", 1) for pair in args.origin),
    )
    job = control.start(request, scope_of(args).homes)
    if not job.checks:
        terminal.note("It has no --check, so the verifier alone will judge it.")
    return _show(args, job)


def _current_handoff(args: Namespace) -> Path | None:
    if not args.handoff:
        return None
    from codex_browser.cli.handoffs import brought_up_to_date  # no other verb reads sessions

    path, _ = brought_up_to_date(unindexed_browser(args), args.handoff)
    return path


def status(args: Namespace) -> int:
    return _show(args, control.status(args.job))


def approve(args: Namespace) -> int:
    return _show(args, control.approve(args.job, args.approval))


def deny(args: Namespace) -> int:
    return _show(args, control.deny(args.job, args.reason, args.approval))


def cancel(args: Namespace) -> int:
    return _show(args, control.cancel(args.job))


def resume(args: Namespace) -> int:
    return _show(args, control.resume(args.job))


def remove(args: Namespace) -> None:
    job = control.status(args.job)
    machine.require_ended(job)
    lost = control.left_out(job)
    terminal.confirm(args, f"Remove job {job.id}?", control.removal_details(job, lost))
    has_agreed_to_loss = args.discard or not args.yes
    control.remove(job.id, discard=lost if has_agreed_to_loss else ())
    terminal.report(args, control.job_json(job), [control.removal_receipt(job)])


def sent(args: Namespace) -> int:
    return _show(args, control.mark_sent(args.job, args.notice))


def report(args: Namespace) -> None:
    job = control.status(args.job)
    text = control.report(job)
    lines = [text.rstrip() or "It has not been verified yet."]
    terminal.report(args, control.job_json(job) | {"text": text}, lines)


def diff(args: Namespace) -> None:
    job = control.status(args.job)
    text = control.diff(job)
    terminal.report(args, control.job_json(job) | {"text": text}, text.split("\n")[:-1])


def _show(args: Namespace, job: Job) -> int:
    """Print a job. After waiting, the exit status tells a script whether the job went wrong."""
    if args.wait:
        terminal.note(f"Waiting for job {job.id}. It goes on if you press Ctrl+C.")
        job = control.wait(job.id, lambda job: terminal.status(job.reason or f"{job.phase}…"))
        terminal.status("")
    terminal.report(args, control.job_json(job), _lines(job))
    return 1 if args.wait and job.state not in ("waiting", "done") else 0


def _lines(job: Job) -> list[str]:
    lines = [control.receipt(job), ""]
    for heading, names in job.warnings.items():
        lines += [f"{heading}:", *first_few([f"  {name}" for name in names], 20), ""]
    if job.waiting_for == "plan":
        lines += [job.plan_text, ""]
    for step in job.steps:
        session = one_line(short_id(step.session or ""))
        lines.append(f"  {step.phase:14}  {session:8}  {step.result or 'running'}")
    lines.append(f"Branch {job.branch}, from {job.base[:7]}, in {store.worktree(job.id)}")
    if job.has_work_to_merge:
        lines.append(f"To take the work: {control.merge_command(job)}")
    following = {
        "running": ["status {}", "cancel {}"],
        "waiting": ["approve {}", "deny {} REASON"],
        "stopped": ["resume {}", "diff {}"],
        "failed": ["resume {}"],
        "cancelled": ["diff {}", "remove {}"],
        "done": ["report {}", "diff {}", "remove {}"],
    }[job.state]
    if job.waiting_for == "diff":
        following.insert(0, "diff {}")
    return [*lines, "Next: " + " or ".join(f"`job {later.format(job.id)}`" for later in following)]
