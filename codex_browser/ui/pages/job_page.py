"""One job: its plan, its report or its diff, and what can be done about it."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.jobs import control, store
from codex_browser.jobs.job import Job
from codex_browser.jobs.machine import CANCELLABLE, ENDED, RESUMABLE
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.base_screen import BaseScreen, Handler, Handlers
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.draw.blocks import Block, paragraphs, titled
from codex_browser.ui.draw.diff_blocks import diff_blocks
from codex_browser.ui.draw.markdown_blocks import markdown_blocks
from codex_browser.ui.line_view import View

# The states in which each action is open, and its word in the key bar.
_STEERING = {
    keys.APPROVE: (("waiting",), "approve"),
    keys.DENY: (("waiting",), "deny"),
    keys.RESUME_JOB: (RESUMABLE, "resume"),
    keys.CANCEL_JOB: (CANCELLABLE, "cancel"),
    keys.REMOVE_JOB: (ENDED, "remove"),
}
_READING = ((keys.JOB_PLAN, "plan"), (keys.JOB_REPORT, "report"), (keys.JOB_DIFF, "diff"))


class JobPage(BaseScreen):
    GROUPS = ("Anywhere", keys.JOB_GROUP)

    def __init__(self, state: AppState, job_id: str) -> None:
        state.offer_job_actions()
        super().__init__(state)
        self._job = control.status(job_id)
        self._shows_plan = True
        self._text = View().add_class("framed")
        self._is_removing = False

    def compose(self) -> ComposeResult:
        yield self._text
        yield self.key_bar

    def handlers(self) -> Handlers:
        def obstacle(action: keys.Action) -> str | None:
            is_open = self._job.state in _STEERING[action][0]
            return None if is_open else f"The job's state is {self._job.state}."

        def no_report() -> str | None:
            return None if self._job.report else "It has not been verified yet."

        steering: dict[keys.Action, Callable[[], object]] = {
            keys.APPROVE: self._approve,
            keys.DENY: self._deny,
            keys.RESUME_JOB: partial(self._steer, control.resume),
            keys.CANCEL_JOB: self._cancel,
            keys.REMOVE_JOB: self._remove,
        }
        handlers = super().handlers()
        for action, run in steering.items():
            handlers[action] = Handler(run, partial(obstacle, action))
        handlers[keys.JOB_PLAN] = Handler(self._show_plan)
        handlers[keys.JOB_REPORT] = Handler(self._show_report, no_report)
        handlers[keys.JOB_DIFF] = Handler(self._show_diff)
        return handlers

    def on_mount(self) -> None:
        self.app.clear_notifications()
        self._show(self._job)
        self._text.focus()
        self.set_interval(1, self._poll)

    async def _poll(self) -> None:
        try:
            self._update(await asyncio.to_thread(control.status, self._job.id))
        except BrowserError as error:
            if not self._is_removing:
                self.tell(str(error), "error")

    def _update(self, job: Job) -> None:
        """Show the job if it is newer. A poll may overtake the answer to an action."""
        if job.updated_at > self._job.updated_at:
            self._show(job)

    def _show(self, job: Job) -> None:
        self._job = job
        phase = "" if job.state in ENDED else f" · {job.phase}"
        self._text.border_title = Content(f"Job {job.id} · {job.state}{phase}")
        steering = [(key, word) for key, (states, word) in _STEERING.items() if job.state in states]
        reading = [(key, word) for key, word in _READING if job.report or key != keys.JOB_REPORT]
        self.show_hints([(keys.BACK, "back"), *steering, *reading])
        if self._shows_plan:
            self._show_plan()

    def _fill(self, blocks: Sequence[Block], is_plan: bool = False) -> None:
        self._shows_plan = is_plan
        self._text.fill(1, lambda _: blocks)

    def _show_plan(self) -> None:
        job = self._job
        steps = (f"{step.phase:15} {step.result or 'running'}" for step in job.steps)
        sections = {heading: "\n".join(names) for heading, names in job.warnings.items()}
        sections |= {
            "To take the work": control.merge_command(job) if job.has_work_to_merge else "",
            "Task": job.task,
            "Plan": job.plan_text,
            "Checks": "\n".join(job.checks) or "None: the verifier alone decides.",
            "Sandbox for the checks": job.sandbox or "",
            "Sessions": "\n".join(steps),
            f"Branch {job.branch}": store.worktree(job.id),
        }
        is_good = job.has_work_to_merge and not job.warnings
        blocks = paragraphs(job.reason, "good" if is_good else "warning")
        for title, text in sections.items():
            if text:
                blocks += [*titled(title, not blocks), *paragraphs(text, indent=2)]
        self._fill(blocks, is_plan=True)

    def _show_report(self) -> None:
        self._fill(markdown_blocks(control.report(self._job), None, indent=0))

    async def _show_diff(self) -> None:
        blocks: list[Block] = []
        for file in await asyncio.to_thread(control.changed_files, self._job):
            blocks += titled(one_line(file.title), not blocks)
            blocks += diff_blocks(file.hunks, file.path, None)
        self._fill(blocks or paragraphs("Nothing has been changed yet.", "muted"))

    async def _steer(self, change: Callable[..., Job], **details: str | None) -> None:
        self._update(await working(self, "One moment", lambda _: change(self._job.id, **details)))

    async def _approve(self) -> None:
        await self._steer(control.approve, approval=self._job.approval)

    async def _deny(self) -> None:
        approval = self._job.approval
        question = f"Send the {self._job.waiting_for} back?"
        lines = ["A new session tries again, and is told why."]
        if answer := await ask(self, question, lines, ["Deny"], {"Reason": ""}):
            await self._steer(control.deny, reason=answer.values["Reason"], approval=approval)

    async def _cancel(self) -> None:
        lines = [self._job.title, "It cannot be resumed. Its worktree and branch are kept."]
        if await ask(self, "End this job?", lines, ["End it"], danger=True):
            await self._steer(control.cancel)

    async def _remove(self) -> None:
        job = self._job
        lost = await working(self, "One moment", lambda _: control.left_out(job))
        details = control.removal_details(job, lost)
        if await ask(self, "Remove this job?", details, ["Remove"], danger=True):
            self._is_removing = True
            try:
                await working(self, "Removing the job", lambda _: control.remove(job.id, lost))
            except BrowserError:
                self._is_removing = False
                raise
            self.tell(control.removal_receipt(job))
            self.dismiss()
