"""Renaming, pinning, archiving, deleting and undoing."""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from codex_browser.base.display import plural
from codex_browser.manage.plan import Action
from codex_browser.manage.tally import Progress
from codex_browser.service import managing
from codex_browser.service.managing import Outcome
from codex_browser.ui.dialogs import ask
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.steps import carry_through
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
    what = "this session" if len(sessions) == 1 else plural(len(sessions), "session")
    if answer := await ask(screen, f"Rename {what}", (), ["Rename"], {"Name": sessions[0].title}):
        job = partial(managing.rename, screen.state.browser, sessions, answer.values["Name"])
        await _change(screen, "Renaming", job)


async def pin(screen: MainScreen, target: Target) -> None:
    pinned = not all(session.pinned for session in target.sessions)
    job = partial(managing.pin, screen.state.browser, target.sessions, pinned)
    await _change(screen, "Pinning" if pinned else "Unpinning", job)


async def archive(screen: MainScreen, target: Target) -> None:
    are_archived = all(session.archived for session in target.sessions)
    await _confirm(screen, "unarchive" if are_archived else "archive", target)


async def delete(screen: MainScreen, target: Target) -> None:
    await _confirm(screen, "delete", target)


async def erase(screen: MainScreen, target: Target) -> None:
    await _confirm(screen, "erase", target)


async def undo(screen: MainScreen) -> None:
    if reverse := screen.state.undo:
        outcome = await _change(screen, "Undoing", lambda told: replace(reverse(told), undo=None))
        if outcome.done:
            screen.expect(outcome.done[0].id)


async def _confirm(
    screen: MainScreen, action: Action, target: Target, with_forks: bool = False
) -> None:
    browser = screen.state.browser
    plan = await asyncio.to_thread(
        managing.plan, browser, action, target.sessions, with_forks, bulk=bool(target.marked)
    )
    (button, label), deleting = _WORDS[action], action in ("delete", "erase")
    buttons = [button] if plan.families else []
    if deleting and plan.forks:
        buttons.append(_WITH_FORKS)
    question = plan.question if plan.families else f"Cannot {button.lower()} yet"
    answer = await ask(screen, question, plan.details(), buttons, danger=deleting)
    if answer and answer.button == _WITH_FORKS:
        await _confirm(screen, action, target, with_forks=True)
    elif answer:
        agreed = replace(plan, refused=[], pinned=[])  # the dialog has named those
        await _change(screen, label, partial(managing.carry_out, browser, agreed))


async def _change(screen: MainScreen, label: str, job: Callable[[Progress], Outcome]) -> Outcome:
    outcome = await carry_through(screen, label, job)
    screen.sessions.mark(screen.sessions.marked - {session.id for session in outcome.done})
    screen.feed.poll()
    return outcome
