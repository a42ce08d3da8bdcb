"""Resuming and forking."""

import asyncio
from functools import partial

from codex_browser.changes.forks import check_fork, fork_session, forks_on_launch
from codex_browser.display import one_line
from codex_browser.manage.actions import carry_out
from codex_browser.manage.plan import make_plan
from codex_browser.sources.codex.launch import reopen
from codex_browser.sources.codex.program import find_codex
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.flows import handoffs
from codex_browser.ui.flows.shared import carry_through, open_codex, transcript_of
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.target import Target


async def _can_open(screen: MainScreen, target: Target) -> bool:
    if target.session.resumable:
        find_codex(screen.library.home)
        return True
    lines = ["It is from before Codex 0.42. A handoff carries its state to a new session."]
    if await ask(screen, "Codex no longer opens this session", lines, ["Write a handoff"]):
        await handoffs.write(screen, target)
    return False


async def resume(screen: MainScreen, target: Target) -> None:
    session, home = target.session, screen.library.home
    if not await _can_open(screen, target):
        return
    if session.live:
        lines = ["It follows here as it is written. A second Codex may only get a locked view."]
        answer = await ask(
            screen, "Codex has this session open", lines, ["Fork it", "Resume anyway"]
        )
        if not answer:
            return
        if answer.button == "Fork it":
            await fork(screen, target._replace(reading=False))
            return
    if session.archived:
        if not await ask(screen, "This session is archived", (), ["Unarchive and resume"]):
            return
        plan = make_plan(screen.library, "unarchive", [session])
        if (await carry_through(screen, "Unarchiving", partial(carry_out, home, plan))).failed:
            return
    await open_codex(screen, partial(reopen, home, "resume", session))


async def fork(screen: MainScreen, target: Target) -> None:
    session, home = target.session, screen.library.home
    if not await _can_open(screen, target):
        return
    transcript = await transcript_of(screen, session)
    turn = target.turn if target.reading and target.turn != len(transcript.turns) else None
    if await asyncio.to_thread(forks_on_launch, transcript, turn):
        await open_codex(screen, partial(reopen, home, "fork", session))
        return
    check_fork(transcript, turn)
    if turn:
        lines = [
            f"It keeps turns 1–{turn} of {len(transcript.turns)}. The last of those is:",
            f"  {one_line(transcript.turn(turn).caption, 66)}",
            f"The files stay as they are. To take them back too, press {screen.key_for('rewind')}.",
        ]
        if not await ask(screen, f"Fork from turn {turn}?", lines, ["Fork"]):
            return
    made = await working(screen, "Forking", lambda _: fork_session(transcript, turn))
    screen.select(made)
    await open_codex(screen, partial(reopen, home, "resume", session._replace(id=made)))


def copy_command(screen: MainScreen, target: Target) -> None:
    command = reopen(screen.library.home, "resume", target.session).command
    screen.copy(command, command)
