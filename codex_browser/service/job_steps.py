"""One session of a job: what goes into it, and what is made of its answer."""

import os
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from codex_browser.changes import work_branch
from codex_browser.display import fenced, one_line, without_codes
from codex_browser.errors import BrowserError
from codex_browser.jobs import machine, processes, prompts, store
from codex_browser.jobs.job import Job, Result
from codex_browser.jobs.prompts import CheckResult
from codex_browser.jobs.settings import JobSettings
from codex_browser.masking.secrets import mask
from codex_browser.notes.record import Record
from codex_browser.service import job_agents, job_handoffs
from codex_browser.service.job_handoffs import Answer
from codex_browser.sources.headless import conclude
from codex_browser.sources.launch import Launch

_OUTPUT_TAIL = 4000  # characters of a check's output
_FAULT_CHARACTERS = 200
_WRAP_UP_SECONDS = 180
_CUT_SHORT = "The last session of this phase was cut short. Any changes of its are in the worktree."
_VERDICTS = {"pass": True, "passed": True, "fail": False, "failed": False}


class OutOfTimeError(BrowserError):
    pass


class Steps:
    """The runner's hold on a job. Each change is on disk before anything follows from it."""

    def __init__(self, job: Job, lease: JobSettings) -> None:
        self.job, self._lease = job, lease
        self._worktree = store.worktree(job.id)
        self._feedback = ""  # on the last session's answer

    def take(self) -> None:
        """Raises BrowserError if the job cannot go on."""
        fault = one_line(mask(self._feedback), _FAULT_CHARACTERS)
        self._change(lambda job: machine.begin_step(job, self._lease, fault))
        if self.job.state != "running":
            return
        if self.job.phase == "verification":
            self._verify()
        else:
            self._work()

    # Research and implementation

    def _work(self) -> None:
        job = self.job
        sections = self._notes()
        if job.handoff:
            sections["Handoff"] = fenced(store.read(job.id, job.handoff), "yaml")
        if job.report:
            sections[job.report] = store.read(job.id, job.report)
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
        record = job_handoffs.draft(self.job, answer, self._lease)
        if self.job.phase == "research":
            record["plan"] = answer.texts("plan") or answer.texts("next_action")
        return record, job_handoffs.problems(record, answer, self._lease.required_handoff_fields)

    def _wrap_up(self) -> None:
        """A headless session cannot be spoken to, so a read-only fork of it writes the handoff."""
        job = self.job
        if not (session := job.steps[-1].session):
            return
        try:
            with job_agents.on_fork(job.roles[job.phase], session, self._worktree) as launch:
                prompt = prompts.lease_expired(job, self._lease)
                record, problems = self._handoff(self._run(launch, prompt, _WRAP_UP_SECONDS))
        except BrowserError:
            return  # the last handoff stands
        if not problems:
            self._change(lambda job: job_handoffs.save(job, record))

    # Verification

    def _verify(self) -> None:
        job = self.job
        self._commit()  # what the person has changed while it was stopped
        try:
            checks = [self._check(command) for command in job.checks]
        finally:
            work_branch.discard_changes(self._worktree, job.branch)  # what the checks left
        diff = work_branch.diff(job.repo, job.base, job.branch)
        answer = self._ask(self._notes() | prompts.evidence(job, checks, diff))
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
        fields = job_handoffs.latest(job).fields | {
            "facts": job_handoffs.shortened([*objections, *findings]),
            "next_action": f"Repair what {report} finds" if objections else "Review the branch",
        }
        record = job_handoffs.draft(self.job, Answer(fields), self._lease)
        if problems := job_handoffs.problems(record, Answer(fields), ()):
            raise BrowserError(f"The verifier's handoff is not usable. {' '.join(problems)}")
        self._change(lambda job: replace(job, report=report))
        self._close("rejected" if objections else "passed", record, " ".join(objections))

    def _check(self, command: str) -> CheckResult:
        argv = ["/bin/sh", "-c", f"exec 2>&1\n{command}"]
        done = processes.run(self.job.id, argv, os.environ, self._lease.max_minutes * 60)
        # More is masked than is kept, so that the cut does not go through a secret.
        output = mask(without_codes((done.output + done.errors)[-4 * _OUTPUT_TAIL :]))
        return CheckResult(mask(command), done.exit_code, output[-_OUTPUT_TAIL:].strip())

    # Any phase

    def _notes(self) -> dict[str, str]:
        names = (prompts.BRIEF, *self.job.decisions)
        return {name: store.read(self.job.id, name) for name in names}

    def _ask(self, sections: Mapping[str, str]) -> Answer:
        job = self.job
        if self._feedback:
            sections = {**sections, "What was wrong with the last answer": self._feedback}
        is_read_only = job.phase != "implementation"
        launch = job_agents.headless(job.roles[job.phase]).start(self._worktree, is_read_only)
        prompt = prompts.prompt(job, self._lease, sections)
        return self._run(launch, prompt, self._lease.max_minutes * 60)

    def _run(self, launch: Launch, prompt: str, seconds: float) -> Answer:
        headless = job_agents.headless(self.job.roles[self.job.phase])

        def record_session(output: str) -> bool:
            if not self.job.steps[-1].session and (session := headless.read(output).session):
                self._change(lambda job: machine.name_session(job, session))
            return bool(self.job.steps[-1].session)

        done = processes.run(
            self.job.id, launch.argv, launch.environment, seconds, mask(prompt), record_session
        )
        record_session(done.output)
        if done.exit_code is None:
            limit = f"{self._lease.max_minutes:g} minutes (max_minutes)"
            raise OutOfTimeError(f"The lease ran out: {self.job.phase} took over {limit}.")
        outcome = conclude(headless, done.output, done.errors, done.exit_code)
        if failure := outcome.failure(launch.home.agent.title):
            raise BrowserError(failure)
        return job_handoffs.read_answer(outcome.answer)

    def _ask_again(self, problems: Sequence[str]) -> None:
        self._feedback = "\n".join(problems)
        self._change(lambda job: machine.end_step(job, "incomplete", self._lease))

    def _close(self, result: Result, record: Record, objection: str = "") -> None:
        def close(job: Job) -> Job:
            if job.phase == "research":
                job = replace(job, plan=tuple(record["plan"]))
            return machine.end_step(job_handoffs.save(job, record), result, self._lease, objection)

        self._feedback = ""
        self._change(close)

    def _commit(self) -> None:
        message = f"{mask(self.job.title)}\n\nJob {self.job.id}, session {len(self.job.steps)}.\n"
        work_branch.commit_all(self._worktree, self.job.branch, message)

    def _change(self, change: Callable[[Job], Job]) -> None:
        self.job = store.change_running(self.job.id, change)
