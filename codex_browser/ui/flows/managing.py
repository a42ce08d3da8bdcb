"""Renaming, pinning, archiving, deleting and undoing."""

import asyncio
from functools import partial

from codex_browser.display import plural
from codex_browser.manage import actions
from codex_browser.manage.plan import Action, make_plan
from codex_browser.ui.dialogs import ask
from codex_browser.ui.flows.shared import carry_through
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.target import Target

_WITH_FORKS = "Include the forks"
_WORDS = {
    "archive": ("Archive", "Archiving"),
    "unarchive": ("Unarchive", "Unarchiving"),
    "delete": ("Move to the trash", "Deleting"),
    "erase": ("Delete for ever", "Deleting"),
}


async def rename(screen: MainScreen, target: Target) -> None:
    sessions = target.sessions
    title = (
        "Rename this session"
        if len(sessions) == 1
        else f"Rename {plural(len(sessions), 'session')}"
    )
    if answer := await ask(screen, title, (), ["Rename"], {"Name": sessions[0].title}):
        names = [(session, answer.values["Name"]) for session in sessions]
        await carry_through(screen, "Renaming", partial(actions.rename, screen.library.home, names))


async def pin(screen: MainScreen, target: Target) -> None:
    pinned = not all(session.pinned for session in target.sessions)
    job = partial(actions.pin, screen.library.home, target.sessions, pinned)
    await carry_through(screen, "Pinning" if pinned else "Unpinning", job)


async def archive(screen: MainScreen, target: Target) -> None:
    if all(session.archived for session in target.sessions):
        await _act(screen, "unarchive", target)
    else:
        active = [session for session in target.marked if not session.archived]
        await _act(screen, "archive", target._replace(marked=active))


async def delete(screen: MainScreen, target: Target) -> None:
    await _act(screen, "delete", target)


async def erase(screen: MainScreen, target: Target) -> None:
    await _act(screen, "erase", target)


async def _act(
    screen: MainScreen, action: Action, target: Target, with_forks: bool = False
) -> None:
    plan = await asyncio.to_thread(
        make_plan, screen.library, action, target.sessions, with_forks, bulk=bool(target.marked)
    )
    (button, label), deleting = _WORDS[action], action in ("delete", "erase")
    buttons = [button] if plan.families else []
    if deleting and plan.forks:
        buttons.append(_WITH_FORKS)
    question = plan.question if plan.families else f"Cannot {button.lower()} yet"
    answer = await ask(screen, question, plan.details(), buttons, danger=deleting)
    if answer and answer.button == _WITH_FORKS:
        await _act(screen, action, target, with_forks=True)
    elif answer:
        agreed = plan._replace(refused=[], pinned=[])  # the dialog has named those
        job = partial(actions.carry_out, screen.library.home, agreed)
        await carry_through(screen, label, job)


async def undo(screen: MainScreen) -> None:
    if reverse := screen.last_outcome and screen.last_outcome.undo:
        outcome = await carry_through(screen, "Undoing", lambda p: reverse(p)._replace(undo=None))
        if outcome.done:
            screen.expect(outcome.done[0].id)
