"""Having an agent say when it waits, where that is otherwise a guess."""

import asyncio

from codex_browser.base.errors import BrowserError
from codex_browser.integrations import hooks
from codex_browser.integrations.plan import diff_of
from codex_browser.ui.dialogs import ask
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.target import Target


async def install(screen: MainScreen, target: Target) -> None:
    source = screen.state.browser.source_of(target.session)
    agent = source.home.agent.title
    edit = await asyncio.to_thread(hooks.plan_install, source, ["state"])
    if not (diff := diff_of(edit)):
        raise BrowserError(f"The state hook is installed. {edit.remark}")
    lines = [f"The state hook lets {agent} say when it waits for approval.", "", *diff[1:]]
    if await ask(screen, "Install the state hook?", lines, ["Install"]):
        edit.write()
        screen.tell(f"Installed. {edit.remark}")
