"""Handing work on: reading and editing a handoff, and giving it to a new session or a job."""

import asyncio
import textwrap
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from textual.content import Content

from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, with_tilde
from codex_browser.handoffs import workflow
from codex_browser.handoffs.handoff_file import gaps_in, parse, texts_of
from codex_browser.handoffs.vault import edited
from codex_browser.model import Session
from codex_browser.sources.protocol import Ability
from codex_browser.ui import keys
from codex_browser.ui.base_screen import Handler, Handlers
from codex_browser.ui.controllers.base_controller import Controller, Target
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.list_rows import job_key

_CONTINUE = "Continue"
_VERIFY = "Verify"
_JOB = "Job"
_SAVE = "Save"
_ASK = "Ask its agent"
_NEXT_STEPS = [_CONTINUE, _VERIFY, _JOB, _SAVE, _ASK]
_EDIT = "Edit"
_BOOKKEEPING = ("format", "task", "updated_at", "source", "more")
_WIDEST_TEXT = 70
_DIALOG_MARGINS = 8
_JOB_HELP = (
    "New sessions plan it, do it in a new worktree from the last commit, and verify it. "
    "You approve the plan first. The check is a command that must pass, besides any that "
    "the settings give this repository."
)


class HandoffController(Controller):
    def handlers(self) -> Handlers:
        return {
            keys.HANDOFF: self.on_session(self.write),
            keys.FRESH: self.on_session(
                partial(self.start_from_latest, _CONTINUE), Ability.LAUNCHER
            ),
            keys.VERIFY: self.on_session(
                partial(self.start_from_latest, _VERIFY), Ability.LAUNCHER
            ),
            keys.START_JOB: Handler(lambda: self.start_job(self.screen.session)),
        }

    async def write(self, target: Target) -> None:
        """Draft a handoff and show it. Nothing is saved until the person says what it is for."""
        screen = self.screen
        transcript = await self.transcript_of(target.session)
        draft = await working(
            screen,
            "Drafting the handoff",
            lambda _: workflow.current(self.browser, transcript, target.repository),
        )
        text = draft.text

        def save() -> Path:
            return workflow.keep(self.browser, target.session, workflow.Handoff(text, draft.origin))

        while True:
            step = await self._show(text)
            try:
                if step is None:
                    if text == draft.text or await self._may_discard():
                        return
                elif step == _EDIT:
                    text = self._edit(text)
                elif step == _ASK:
                    text = await self._ask_agent(target, workflow.Handoff(text, draft.origin))
                elif step == _SAVE:
                    screen.tell(f"Saved as {save()}")
                    return
                elif step == _JOB:
                    if await self.start_job(target.session, save()):
                        return
                elif agent := await self._choose_agent(target, step):
                    await self._start(target, save(), step, agent)
                    return
            except BrowserError as error:  # the text is not lost over it
                await ask(screen, "That did not work", [str(error)], danger=True)

    async def _show(self, text: str) -> str | None:
        """Show the handoff. Return what is to be done with it, or None if that is cancelled."""
        width = min(_WIDEST_TEXT, self.screen.size.width - _DIALOG_MARGINS)
        lines = _lines(text, width)
        fields = {"Then": _NEXT_STEPS}
        answer = await ask(self.screen, "Hand off this work?", lines, ["Go", _EDIT], fields)
        if answer is None:
            return None
        return _EDIT if answer.button == _EDIT else answer.values["Then"]

    async def _may_discard(self) -> bool:
        return bool(await ask(self.screen, "Discard the changes?", (), ["Discard"]))

    def _edit(self, text: str) -> str:
        result = self.in_terminal(partial(edited, text, ".yaml"))
        return text if result is None else result

    async def _ask_agent(self, target: Target, shown: workflow.Handoff) -> str:
        """Return the handoff with what the session's agent adds. The person's edits stay."""
        transcript = await self.transcript_of(target.session)
        parse(shown.text, "The handoff")  # before a model is paid for
        lines = [workflow.cost_of_asking(self.browser, target.session)]
        agent = transcript.agent.title
        title = f"Have {agent} fill in decisions and next action?"
        if not await ask(self.screen, title, lines, ["Ask"]):
            return shown.text

        def filled_in(_: object) -> str:
            record = workflow.ask(self.browser, transcript, shown.text, target.repository)
            return workflow.with_edits(self.browser, transcript, shown, record)

        return await working(self.screen, f"Asking {agent}", filled_in)

    # A new session

    async def start_from_latest(self, purpose: str, target: Target) -> None:
        """Start from the latest handoff, as of now. Without one, show a new one first."""
        session = target.session
        saved = workflow.vault_of(self.browser, session).handoffs(session.id)
        if not saved:
            await self.write(target)
        elif agent := await self._choose_agent(target, purpose):
            latest = saved[-1]
            path = await working(
                self.screen,
                "Bringing the handoff up to date",
                lambda _: workflow.to_start_from(self.browser, session, latest, target.repository),
            )
            await self._start(target, path, purpose, agent)

    async def _choose_agent(self, target: Target, purpose: str) -> str | None:
        """Ask which agent takes over, unless there is only the session's own."""
        agents = await asyncio.to_thread(workflow.successors, self.browser, target.session)
        names = {agent.title: agent.name for agent in agents}
        if set(names.values()) <= {target.session.agent}:
            return target.session.agent
        question = "Who verifies it, read-only?" if purpose == _VERIFY else "Who continues?"
        lines = ["The handoff goes to that agent's model."]
        answer = await ask(self.screen, question, lines, [purpose], {"Agent": list(names)})
        return names[answer.values["Agent"]] if answer else None

    async def _start(self, target: Target, path: Path, purpose: str, agent: str) -> None:
        session = target.session
        withheld = workflow.withheld_notes(self.browser, session)
        title = "Start without these notes?"
        if withheld and not await ask(self.screen, title, withheld, [purpose]):
            return
        verifying = purpose == _VERIFY
        make = partial(workflow.fresh_session, self.browser, session, path, verifying, agent=agent)
        await self.open_agent(make)

    # A job

    async def start_job(self, session: Session | None, handoff: Path | None = None) -> bool:
        """Ask for a job's task and start it. Return whether one was started."""
        source = session if handoff else None
        directory = session and session.cwd
        if session and not handoff:  # its worktree may be another job's, and go when that does
            directory = session.repo_root or session.cwd
        fields = {
            "Task": source.title if source else "",
            "Repository": with_tilde(directory or current_directory()),
            "Check": "",
        }
        lines = [_JOB_HELP]
        while answer := await ask(self.screen, "Start a job", lines, ["Start"], fields):
            fields.update(answer.values)
            try:
                job_id = await working(
                    self.screen, "Starting the job", lambda _: self._begin(fields, source, handoff)
                )
            except BrowserError as error:  # what was typed is not lost over it
                lines = [str(error)]
                continue
            self._show_job(job_id)
            return True
        return False

    def _begin(self, fields: dict[str, str], source: Session | None, handoff: Path | None) -> str:
        """Start the job and return its id. A handoff stays with its session's agent."""
        from codex_browser.jobs import control  # it loads all of jobs

        project = control.project_at(fields["Repository"])
        check = fields["Check"].strip()
        request = control.JobRequest(
            fields["Task"],
            project=project,
            repo=None if project else fields["Repository"],
            checks=[check] if check else [],
            agent=source.agent if source else None,
            handoff=handoff,
        )
        homes = [self.browser.home_of(source).home] if source else self.browser.scope.homes
        return control.start(request, homes).id

    def _show_job(self, job_id: str) -> None:
        screen = self.screen
        screen.ask(replace(screen.feed.request, query="", sort="activity"))  # where jobs are listed
        screen.expect(job_key(job_id))
        screen.go_to(screen.sessions)
        screen.tell(f"Job {job_id} has started. It goes on if you quit.")


def _lines(text: str, width: int) -> list[Content]:
    """Lay a handoff out for reading: what it still lacks, and then each field under its name."""
    try:
        record = parse(text, "The handoff")
    except BrowserError as error:
        return [_styled(str(error), "$error"), _styled(""), _styled(text)]
    lines = []
    for fields, advice in gaps_in(record):
        lines.append(_styled(f"No {' or '.join(fields).replace('_', ' ')}: {advice}.", "$warning"))
    for field, value in record.items():
        texts = texts_of(record, field)
        if field in _BOOKKEEPING or not texts:
            continue
        if lines:
            lines.append(_styled(""))
        lines.append(_styled(field.replace("_", " ").capitalize(), "bold $primary"))
        if isinstance(value, list):
            lines += [_bullet(item, width) for item in texts]
        else:
            lines.append(_styled(texts[0].rstrip()))
    return lines


def _bullet(text: str, width: int) -> Content:
    indented = textwrap.fill(text, width, initial_indent="  ", subsequent_indent="  ")
    return _styled("• ", "$text-muted") + _styled(indented[2:])


def _styled(text: str, style: str = "") -> Content:
    return Content.assemble((visible(text), style))
