"""The process that takes a job from `running` to its next pause, one session at a time."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from codex_browser.base import log
from codex_browser.base.display import fenced, one_line, plural
from codex_browser.base.errors import BrowserError
from codex_browser.changes import work_branch, worktrees
from codex_browser.changes.git import GitError
from codex_browser.handoffs.handoff_file import Record
from codex_browser.jobs import (
    agents,
    branch_diff,
    machine,
    phase_handoff,
    processes,
    prompts,
    store,
)
from codex_browser.jobs.checks import Checks
from codex_browser.jobs.job import Job, Result, State
from codex_browser.jobs.phase_handoff import Answer
from codex_browser.jobs.prompts import CheckResult
from codex_browser.jobs.settings import JobSettings, read_job_settings
from codex_browser.masking.secrets import mask
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.headless import conclude

_FAULT_CHARACTERS = 200
_WRAP_UP_SECONDS = 180
_CUT_SHORT = "The last session of this phase was cut short. Any changes of its are in the worktree."
_VERDICTS = {"pass": True, "passed": True, "fail": False, "failed": False}


class OutOfTimeError(BrowserError):
    pass


class Steps:
    """Runs a job's sessions. Each change of the job is saved before anything follows from it."""

    def __init__(self, job: Job, settings: JobSettings) -> None:
        self.job = job
        self._settings = settings
        self._worktree = store.worktree(job.id)
        self._feedback = ""  # on the last session's answer

    def take(self) -> None:
        """Run the job's next session, or pause it. Raise BrowserError if it cannot go on."""
        if self.job.phase == "verification":
            self._verify()
        elif self._begin_session():
            self._work()

    def _begin_session(self) -> bool:
        """Start a step. Return False if the limits allow no more."""
        fault = one_line(mask(self._feedback), _FAULT_CHARACTERS)
        self._change(lambda job: machine.begin_step(job, self._settings, fault))
        return self.job.state == "running"

    # Research and implementation

    def _work(self) -> None:
        job = self.job
        sections = self._notes()
        if job.handoff:
            sections["Handoff"] = fenced(mask(store.read(job.id, job.handoff)), "yaml")
        if job.report:
            sections[job.report] = mask(store.read(job.id, job.report))
        if len(job.steps) > 1 and job.steps[-2].result == "cut short":
            sections["Note"] = _CUT_SHORT
        try:
            answer = self._ask(sections)
        except OutOfTimeError:
            self._wrap_up()
            raise
        finally:
            if job.phase == "implementation":
                self._commit()
        record, problems = self._handoff(answer)
        if problems:
            self._ask_again(problems)
        elif job.phase == "implementation" and answer.text("finished").lower() in ("no", "false"):
            self._close("incomplete", record)
        else:
            self._close("complete", record)

    def _handoff(self, answer: Answer) -> tuple[Record, list[str]]:
        record = phase_handoff.draft(self.job, answer, self._settings)
        if self.job.phase == "research":
            record["plan"] = answer.texts("plan") or answer.texts("next_action")
        return record, phase_handoff.problems(
            record, answer, self._settings.required_handoff_fields
        )

    def _wrap_up(self) -> None:
        """Have a read-only fork of the session that ran out of time write its handoff."""
        job = self.job
        if not (session := job.steps[-1].session):
            return
        try:
            with (
                agents.checkout_settings(job, job.phase, self._commit),
                agents.on_fork(job.roles[job.phase], session, self._worktree) as launch,
            ):
                prompt = prompts.out_of_time(job, self._settings)
                answer = self._run(launch, prompt, _WRAP_UP_SECONDS, is_read_only=True)
            record, problems = self._handoff(answer)
        except BrowserError:
            return  # the last handoff stands
        if not problems:
            self._change(lambda job: phase_handoff.save(job, record))

    # Verification

    def _verify(self) -> None:
        left_out = self._commit()  # what the person has changed while it was stopped
        checks = Checks(self.job, self._settings)
        branch = branch_diff.Branch(self.job, checks.commands)
        facts = {
            "changed_files": len(branch.files),
            "changed_tests": branch.changed_tests(),
            "cut_from_diff": (),
            "sandbox": checks.sandbox_name,
        }
        self._change(lambda job: replace(job, **facts))
        if branch.commit != self.job.approved_commit:
            concerns = [mask(text) for text in branch.concerns(left_out) + checks.concerns()]
            if concerns:
                self._change(lambda job: machine.ask_about_diff(job, branch.commit, concerns))
                return
        if self._begin_session():
            self._judge(branch, checks.run(branch.commit))

    def _judge(self, branch: branch_diff.Branch, checks: Sequence[CheckResult]) -> None:
        """Ask the verifier, write the report, and close the phase."""
        diff = branch_diff.fit_diff(branch.files, first=self.job.changed_tests)
        self._change(lambda job: replace(job, cut_from_diff=diff.cut))
        job = self.job
        sections = self._notes() | prompts.warnings(job) | prompts.check_results(checks)
        answer = self._ask(sections | branch_diff.diff_sections(branch.files, diff, job.base))
        if work_branch.tip(job.repo, job.branch) != branch.commit:  # nothing has checked that one
            self._change(lambda job: machine.end_step(job, "incomplete", self._settings))
            return
        answer = answer.section("verification_report")
        agrees = _VERDICTS.get(answer.text("verdict").lower())
        if agrees is None:
            self._ask_again([answer.problem or "verdict: it must be `pass` or `fail`"])
            return
        findings = answer.texts("findings")
        text = prompts.report(job, checks, agrees, findings)
        report = store.write(job.id, f"reports/{len(job.steps):02}-verification_report.md", text)
        objections = [f"{check.summary}." for check in checks if not check.passed]
        if not agrees:
            objections.append("The verifier does not agree.")
        fields = phase_handoff.latest(job).fields | {
            "facts": phase_handoff.shortened([*objections, *findings]),
            "next_action": f"Repair what {report} finds" if objections else "Review the branch",
        }
        record = phase_handoff.draft(self.job, Answer(fields), self._settings)
        if problems := phase_handoff.problems(record, Answer(fields), ()):
            raise BrowserError(f"The verifier's handoff is not usable. {' '.join(problems)}")
        self._change(lambda job: replace(job, report=report))
        self._close("rejected" if objections else "passed", record, " ".join(objections))

    # Any phase

    def _notes(self) -> dict[str, str]:
        """Return the brief and the decisions. What the person typed in them is not masked."""
        job = self.job
        notes = {prompts.BRIEF: prompts.masked_brief(job, store.read(job.id, prompts.BRIEF))}
        for name in job.decisions:
            notes[name] = store.read(job.id, name)
        return notes

    def _ask(self, sections: Mapping[str, str]) -> Answer:
        job = self.job
        if self._feedback:
            sections = {**sections, "What was wrong with the last answer": mask(self._feedback)}
        is_read_only = job.phase != "implementation"
        prompt = prompts.prompt(job, self._settings, sections)
        with agents.checkout_settings(job, job.phase, self._commit):
            launch = agents.headless(job.roles[job.phase]).start(self._worktree, is_read_only)
            return self._run(launch, prompt, self._settings.max_minutes * 60, is_read_only)

    def _run(self, launch: Launch, prompt: str, seconds: float, is_read_only: bool) -> Answer:
        headless = agents.headless(self.job.roles[self.job.phase])

        def watch(output: str, errors: str) -> None:
            if not self.job.steps[-1].session and (session := headless.read(output).session):
                self._change(lambda job: machine.name_session(job, session))
            if not is_read_only and (denial := headless.denied_edit(output, errors)):
                raise BrowserError(f"{denial} A job adds no permission.")

        done = processes.run(self.job.id, launch.argv, launch.environment, seconds, prompt, watch)
        watch(done.output, done.errors)
        if done.exit_code is None:
            limit = f"{self._settings.max_minutes:g} minutes (max_minutes)"
            raise OutOfTimeError(f"It reached a limit: {self.job.phase} took over {limit}.")
        outcome = conclude(headless, done.output, done.errors, done.exit_code)
        if failure := outcome.failure(launch.home.agent.title):
            raise BrowserError(failure)
        return phase_handoff.read_answer(outcome.answer)

    def _ask_again(self, problems: Sequence[str]) -> None:
        self._feedback = "\n".join(problems)
        self._change(lambda job: machine.end_step(job, "incomplete", self._settings))

    def _close(self, result: Result, record: Record, objection: str = "") -> None:
        def close(job: Job) -> Job:
            if job.phase == "research":
                job = replace(job, plan=tuple(record["plan"]))
            return machine.end_step(
                phase_handoff.save(job, record), result, self._settings, objection
            )

        self._feedback = ""
        self._change(close)

    def _commit(self) -> list[work_branch.LeftOut]:
        """Commit the worktree's changes, and record and return what is left out."""
        job = self.job
        message = f"{mask(job.title)}\n\nJob {job.id}, session {len(job.steps)}.\n"
        work_branch.commit_all(self._worktree, job.base, job.branch, message)
        left_out = work_branch.left_out(job.repo, self._worktree, job.base, job.branch)
        summaries = tuple(mask(work.summary) for work in left_out)
        self._change(lambda job: replace(job, left_out=summaries))
        return left_out

    def _change(self, change: Callable[[Job], Job]) -> None:
        self.job = store.change_running(self.job.id, change)


def run(job_id: str) -> None:
    """Run the job until it pauses. An error becomes the reason for which it stopped."""
    try:
        _run(job_id, read_job_settings())
    except Exception as error:
        store.change_running(job_id, partial(_pause_for, error))


def _pause_for(error: Exception, job: Job) -> Job:
    try:
        store.require_room(job)
    except store.DiskFullError as full:  # an agent that cannot write cannot say so either
        error = full
    is_fault = isinstance(error, GitError | store.DiskFullError)
    state: State = "stopped" if isinstance(error, BrowserError) and not is_fault else "failed"
    return machine.pause(job, state, mask(log.report(error)))


def _run(job_id: str, settings: JobSettings) -> None:
    def queue() -> None:
        reason = f"It is queued behind {plural(settings.max_running, 'job')} (max_running)."
        store.change_running(job_id, lambda job: replace(job, reason=reason))

    with processes.slot(settings.max_running, queue):
        job = store.load(job_id)
        worktree = store.worktree(job_id)
        worktrees.ensure_worktree(job.repo, job.base, job.branch, worktree)
        if not job.steps:  # a rule may allow edits by the checkout's path, and so not here
            with agents.checkout_settings(job, "implementation"):
                if refusal := agents.why_cannot_write(job.roles["implementation"], worktree):
                    raise BrowserError(refusal)
        steps = Steps(job, settings)
        while steps.job.state == "running":
            steps.take()


def main(job_id: str) -> None:
    """Run the job in a child process, and then kill whatever that leaves, even if it is killed."""
    if child := os.fork():
        os.waitpid(child, 0)
        processes.kill_all(job_id)
    else:
        run(job_id)


if __name__ == "__main__":
    main(sys.argv[1])
