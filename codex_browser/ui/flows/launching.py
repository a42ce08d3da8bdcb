"""Resuming and forking."""

import asyncio
from functools import partial

from msgspec.structs import replace

from codex_browser.base import tmux
from codex_browser.base.display import one_line
from codex_browser.service import attention, launching
from codex_browser.sources.launch import Launch
from codex_browser.ui import keys
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.flows import handoffs
from codex_browser.ui.flows.starting import open_new
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.steps import open_agent, transcript_of
from codex_browser.ui.target import Target


async def _can_open(screen: MainScreen, target: Target) -> bool:
    try:
        launching.check_openable(screen.state.browser, target.session)
    except launching.UnresumableError as error:
        if await ask(screen, "This session cannot be opened", [str(error)], ["Write a handoff"]):
            await handoffs.write(screen, target)
        return False
    return True


async def resume(screen: MainScreen, target: Target) -> None:
    browser = screen.state.browser
    session = await asyncio.to_thread(attention.with_present_state, browser, target.session)
    if pane := await asyncio.to_thread(attention.pane_of, browser, session):
        await asyncio.to_thread(tmux.go_to, pane.id)
        if not pane.certain:
            screen.tell("That was probably its pane.")
        return
    if not await _can_open(screen, target):
        return
    if session.presence:
        agent = browser.agent_of(session).title
        lines = [f"It follows here as it is written. A second {agent} may only get a locked view."]
        has = "has" if session.presence.certain else "probably has"
        title = f"{agent} {has} this session open"
        buttons = ["Fork it", "Resume anyway"]
        if not (answer := await ask(screen, title, lines, buttons)):
            return
        if answer.button == "Fork it":
            await fork(screen, replace(target, reading=False))
            return
    if session.archived:
        if not await ask(screen, "This session is archived", (), ["Unarchive and resume"]):
            return
        await working(screen, "Unarchiving", lambda _: launching.unarchive(browser, session))
    await open_agent(screen, partial(launching.reopen, browser, session))


async def fork(screen: MainScreen, target: Target) -> None:
    browser, session = screen.state.browser, target.session
    if not await _can_open(screen, target):
        return
    transcript = await transcript_of(screen, session)
    turn = target.turn if target.reading and target.turn != len(transcript.turns) else None
    if not turn and (first := await asyncio.to_thread(launching.fork_on_launch, browser, session)):

        def launch(directory: str | None) -> Launch:
            return launching.fork_on_launch(browser, session, directory) or first

        await open_new(screen, launch)
        return
    launching.check_fork(browser, transcript, turn)
    if turn:
        key = screen.state.keymap.hint(keys.REWIND)
        lines = [
            f"It keeps turns 1–{turn} of {len(transcript.turns)}. The last of those is:",
            f"  {one_line(transcript.turn(turn).caption, 66)}",
            f"The files stay as they are. To take them back too, press {key}.",
        ]
        if not await ask(screen, f"Fork from turn {turn}?", lines, ["Fork"]):
            return
    made = await working(screen, "Forking", lambda _: launching.fork(browser, transcript, turn))
    screen.select(made)
    await open_agent(screen, partial(launching.reopen_fork, browser, session, made))


def copy_command(screen: MainScreen, target: Target) -> None:
    command = launching.reopen(screen.state.browser, target.session).command
    screen.copy(command, command)
