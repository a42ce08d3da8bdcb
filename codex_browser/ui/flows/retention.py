"""Having an agent keep the sessions that it would delete by itself."""

import asyncio

from codex_browser.base.display import one_line, plural
from codex_browser.base.errors import BrowserError
from codex_browser.integrations import retention
from codex_browser.integrations.plan import diff_of
from codex_browser.integrations.retention import SUGGESTED_DAYS
from codex_browser.ui.dialogs import ask
from codex_browser.ui.main_screen import MainScreen

_MOST_NAMED = 3


async def keep(screen: MainScreen) -> None:
    outlooks = await asyncio.to_thread(retention.outlooks, screen.state.browser.library)
    short = [found for found in outlooks if found.days < SUGGESTED_DAYS]
    if not short:
        raise BrowserError("Sessions are already kept for ten years or more.")
    for found in short:
        edit = retention.plan_raise(found)
        titles = [f"  {one_line(session.title, 60)}" for session in found.expiring[:_MOST_NAMED]]
        if (more := len(found.expiring) - _MOST_NAMED) > 0:
            titles.append(f"  and {more:,} more")
        question = f"Keep sessions for {plural(SUGGESTED_DAYS, 'day')}?"
        lines = [found.summary, *titles, "", *diff_of(edit)[1:]]
        if await ask(screen, question, lines, ["Change the setting"]):
            edit.write()
            screen.tell(edit.remark)
    screen.feed.poll()
