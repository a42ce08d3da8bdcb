"""Carrying on in the agent: resuming, answering, forking and rewinding a session."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from codex_browser.base import clipboard, tmux
from codex_browser.base.display import first_few, one_line, plural, visible
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, with_tilde
from codex_browser.changes import rewind as rewinding
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline, open_timeline
from codex_browser.model import Session, Transcript
from codex_browser.service import attention, launching, moving, paste_reply
from codex_browser.service.paste_reply import Delivery
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.protocol import Ability
from codex_browser.ui import keys
from codex_browser.ui.base_screen import Handlers
from codex_browser.ui.controllers.base_controller import Controller, Target
from codex_browser.ui.controllers.handoff_controller import HandoffController
from codex_browser.ui.dialogs import ask, working

_FORK_IT = "Fork it"
_MOVED = "It moved there"
_ONCE = "Open there once"
_CODE_AND_CHAT = "code and chat"
_CODE_ONLY = "code only"
_LISTED_STEPS = 6


class LaunchController(Controller):
    def handlers(self) -> Handlers:
        return {
            keys.RESUME: self.on_session(self.resume, Ability.LAUNCHER),
            keys.REPLY: self.on_session(self.reply, Ability.LAUNCHER),
            keys.COPY_COMMAND: self.on_session(self.copy_command, Ability.LAUNCHER),
            keys.FORK: self.on_session(self.fork, Ability.LAUNCHER),
            keys.REWIND: self.on_session(self.rewind),
        }

    async def _can_open(self, target: Target) -> bool:
        """Check that the agent can open the session. If it cannot, offer a handoff."""
        try:
            launching.check_openable(self.browser, target.session)
        except launching.UnresumableError as error:
            title = "This session cannot be opened"
            if await ask(self.screen, title, [str(error)], ["Write a handoff"]):
                await HandoffController(self.screen).write(target)
            return False
        return True

    # Resuming

    async def resume(self, target: Target) -> None:
        browser = self.browser
        session = await asyncio.to_thread(attention.with_present_state, browser, target.session)
        if pane := await asyncio.to_thread(attention.pane_of, browser, session):
            await asyncio.to_thread(tmux.go_to, pane.id)
            self.screen.mark_seen(session)
            if not pane.certain:
                self.screen.tell("That was probably its pane.")
            return
        if await self._can_open(target):
            await self._reopen(target, session)

    async def _reopen(
        self, target: Target, session: Session, arguments: Sequence[str] = ()
    ) -> bool:
        """Resume a session, if the guards and the person agree. Return whether it was opened."""
        browser = self.browser
        if not await self._may_resume(target, session):
            return False
        whereabouts = await self._whereabouts(session)
        if whereabouts is None:
            return False
        session, directory = whereabouts
        if session.archived:
            await working(
                self.screen, "Unarchiving", lambda _: launching.unarchive(browser, session)
            )
        reopen = partial(launching.reopen, browser, session, arguments=arguments)
        return await self.open_agent(lambda other: reopen(other or directory)) is not None

    async def _whereabouts(self, session: Session) -> tuple[Session, str | None] | None:
        """Ask where to open a session whose directory is gone. Return None if that is cancelled.

        The answer is the session, moved if need be, and any directory that is for this once.
        """
        if not moving.is_lost(session):
            return session, None
        transcript = await self.transcript_of(session)
        if likely := await asyncio.to_thread(moving.likely_move, transcript):
            title = "Has the repository moved?"
            lines = [moving.evidence(likely)]
            buttons = [_MOVED, _ONCE]
        else:
            title = f"Open {transcript.agent.title} somewhere else?"
            lines = [f"The directory {session.cwd} is gone."]
            buttons = [_ONCE, _MOVED]
        fields = {"Directory": likely.new if likely else current_directory()}
        answer = await ask(self.screen, title, lines, buttons, fields)
        if answer is None:
            return None
        if answer.button == _ONCE:
            return session, answer.values["Directory"]
        return await self.remember_move(transcript, answer.values["Directory"]), None

    async def _may_resume(self, target: Target, session: Session) -> bool:
        """Run the guards, and ask about each that objects. Return whether to go on."""
        check = partial(launching.check_resume, self.browser, session)
        while True:
            try:
                await asyncio.to_thread(check)
            except launching.LiveError as error:
                button = await self._ask_about_open_session(session, error.certain)
                if button == _FORK_IT:
                    await self.fork(replace(target, reading=False))
                if button in (None, _FORK_IT):
                    return False
                check = partial(check, anyway=True)
            except launching.ArchivedError:
                title = "This session is archived"
                if not await ask(self.screen, title, (), ["Unarchive and resume"]):
                    return False
                check = partial(check, unarchiving=True)
            else:
                return True

    async def _ask_about_open_session(self, session: Session, is_certain: bool) -> str | None:
        agent = self.browser.agent_of(session).title
        has = "has" if is_certain else "probably has"
        title = f"{agent} {has} this session open"
        lines = [f"It follows here as it is written. A second {agent} may only get a locked view."]
        answer = await ask(self.screen, title, lines, [_FORK_IT, "Resume anyway"])
        return answer.button if answer else None

    def copy_command(self, target: Target) -> None:
        launch = launching.reopen(self.browser, target.session)
        self.screen.copy(launch.command, launch.command)
        if launch.warnings:
            self.screen.tell("\n".join(launch.warnings), "warning")

    # Answering

    async def reply(self, target: Target) -> None:
        from codex_browser.ui.fields import MessageField  # its editor is slow to load

        session = target.session
        agent = self.browser.agent_of(session).title
        fate = f"{agent} resumes the session with your message."
        if session.live:
            fate = f"It is pasted, unsent, if {agent} waits at its prompt in tmux, or else copied."
        title = f"Reply to “{one_line(session.title, 56)}”"
        fields = {"Message": MessageField(placeholder="Ctrl+J starts a new line.")}
        answer = await ask(self.screen, title, [fate], ["Reply"], fields)
        if answer and answer.values["Message"].strip():
            await self.say(session, answer.values["Message"])

    async def say(self, session: Session, message: str) -> Delivery | None:
        """Get a message to a session's agent, and tell the person how. None if they cancel."""
        try:
            return await self._deliver(session, message)
        except BrowserError as error:  # whatever stands in the way, the message is not lost
            await self._copy_instead(message, str(error))
            return Delivery.COPIED

    async def _deliver(self, session: Session, message: str) -> Delivery | None:
        browser = self.browser
        session = await asyncio.to_thread(attention.with_present_state, browser, session)
        if session.live:
            pane = await asyncio.to_thread(paste_reply.paste, browser, session, message)
            self.screen.mark_seen(session)
            self.screen.tell("Pasted at its prompt. Enter there sends it.")
            with suppress(BrowserError):
                await asyncio.to_thread(tmux.go_to, pane)
            return Delivery.PASTED
        arguments = await asyncio.to_thread(launching.prompt_arguments, browser, session, message)
        target = Target(session, marked=[], turn=None, reading=False, repository=None)
        return Delivery.RESUMED if await self._reopen(target, session, arguments) else None

    async def _copy_instead(self, message: str, reason: str) -> None:
        message = visible(message)
        self.screen.app.copy_to_clipboard(message)
        fate = "was copied instead."
        if not await asyncio.to_thread(clipboard.copy, message):
            fate = "went to the terminal's clipboard instead, if it allows that."
        self.screen.tell(f"{reason} The message {fate}", "warning")

    # Forking

    async def fork(self, target: Target) -> None:
        browser = self.browser
        if not await self._can_open(target):
            return
        whereabouts = await self._whereabouts(target.session)
        if whereabouts is None:
            return
        session, directory = whereabouts
        transcript = await self.transcript_of(session)
        turn = _earlier_turn(target, transcript)
        if not turn and await self._let_the_agent_fork(session, directory):
            return
        launching.check_fork(browser, transcript, turn)
        if turn and not await self._confirm_fork(transcript, turn):
            return
        fork_id = await working(
            self.screen, "Forking", lambda _: launching.fork(browser, transcript, turn, directory)
        )
        self.screen.select(fork_id)
        reopen = partial(launching.reopen_fork, browser, session, fork_id)
        await self.open_agent(lambda other: reopen(other or directory))

    async def _let_the_agent_fork(self, session: Session, directory: str | None) -> bool:
        """Open an agent that forks as it starts. Return False if this one does not."""
        first = await asyncio.to_thread(launching.fork_on_launch, self.browser, session, directory)
        if first is None:
            return False

        def launch(other: str | None) -> Launch:
            return launching.fork_on_launch(self.browser, session, other or directory) or first

        await self.open_new_session(launch)
        return True

    async def _confirm_fork(self, transcript: Transcript, turn: int) -> bool:
        key = self.state.keymap.hint(keys.REWIND)
        lines = [
            f"It keeps turns 1–{turn} of {len(transcript.turns)}. The last of those is:",
            f"  {one_line(transcript.turn(turn).caption, 66)}",
            f"The files stay as they are. To take them back too, press {key}.",
        ]
        return bool(await ask(self.screen, f"Fork from turn {turn}?", lines, ["Fork"]))

    # Rewinding

    async def rewind(self, target: Target) -> None:
        browser = self.browser
        session = target.session
        transcript = await self.transcript_of(session)
        timeline = await self._read_timeline(transcript, target.repository)
        turn = _earlier_turn(target, transcript)
        if turn is None:
            turn = await self._ask_for_turn(timeline)
        if turn is None:
            return
        fields = {
            "Worktree": with_tilde(rewinding.suggested_directory(timeline, turn)),
            "Rewind": [_CODE_AND_CHAT, _CODE_ONLY] if self._has_agent(session) else [_CODE_ONLY],
        }
        title = f"Rewind to after turn {turn}?" if turn else "Rewind to before the session?"
        answer = await ask(self.screen, title, _consequences(timeline, turn), ["Rewind"], fields)
        if answer is None:
            return
        directory = answer.values["Worktree"]
        with_chat = answer.values["Rewind"] == _CODE_AND_CHAT

        def make(_: object) -> rewinding.Rewound:
            return launching.rewind(
                browser,
                transcript,
                turn,
                directory,
                with_chat=with_chat,
                repository=target.repository,
            )

        rewound = await working(self.screen, "Rewinding", make)
        if rewound.fork:
            self.screen.select(rewound.fork)
        try:
            if with_chat:
                open_it = self.open_agent if rewound.fork else self.open_new_session
                await open_it(lambda _: launching.open_rewound(browser, session, rewound))
        finally:
            self.screen.tell(f"The code is in {rewound.worktree}, on branch {rewound.branch}.")

    def _has_agent(self, session: Session) -> bool:
        if self.browser.source_of(session).why_unable(Ability.LAUNCHER):
            return False
        return launching.has_program(self.browser, session)

    async def _read_timeline(self, transcript: Transcript, repository: str | None) -> Timeline:
        """Read the session's changes. Raise if its repository is not at hand."""

        def read(_: object) -> Timeline:
            with open_timeline(self.browser.library, transcript, repository) as timeline:
                return timeline

        timeline = await working(self.screen, "Reading the changes", read)
        if timeline.limitation:
            key = self.state.keymap.hint(keys.REPOSITORY)
            raise BrowserError(f"{timeline.limitation} If the repository has moved, press {key}.")
        return timeline

    async def _ask_for_turn(self, timeline: Timeline) -> int | None:
        """Ask for the last turn to keep. Suggest taking back the last one that changed files."""
        editing = [step.turn for step in timeline.turns if step.turn and step.files]
        lines = ["The latest turns that changed files:" if editing else "No turn changed a file."]
        for turn in editing[-_LISTED_STEPS:]:
            lines.append(f"{turn.number:>3}  {one_line(turn.caption, 60)}")
        lines += ["", "Turn 0 is the state before the session."]
        last = len(timeline.turns)
        suggested = editing[-1].number - 1 if editing else last
        fields = {"Last turn to keep": str(suggested)}
        title = "Rewind to which turn?"
        while answer := await ask(self.screen, title, lines, ["Next"], fields):
            typed = answer.values["Last turn to keep"].strip()
            if typed in map(str, range(last + 1)):
                return int(typed)
            title = f"A turn is a number from 0 to {last}. Rewind to which?"
        return None


def _earlier_turn(target: Target, transcript: Transcript) -> int | None:
    """Return the turn that is being read, unless it is the last."""
    if target.reading and target.turn != len(transcript.turns):
        return target.turn
    return None


def _consequences(timeline: Timeline, turn: int) -> list[str]:
    state = timeline.turns[turn - 1].after if turn else timeline.start
    later = rewinding.left_behind(timeline, turn)
    lines = ["Left behind:" if later else "No later change is left behind."]
    lines += first_few([_step_line(step) for step in later], _LISTED_STEPS)
    lines += rewinding.unseen_lines(rewinding.unseen_commands(timeline, turn))
    certainty = rewinding.certainty(state.exact, state.missing) if state else ""
    return [*lines, "", f"Your checkout and this session stay as they are. {certainty}"]


def _step_line(step: Step) -> str:
    changed = [file.path for file in step.files]
    if step.commits:
        changed.append(plural(len(step.commits), "commit"))
    return f"  {step.name.lower()}: {one_line(', '.join(changed), 56)}"
