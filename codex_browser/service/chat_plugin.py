"""Installing the plugin that routes jobs through an agent's own Telegram bot."""

import os

from codex_browser import system
from codex_browser.errors import BrowserError
from codex_browser.service import registration
from codex_browser.service.abilities import why_unable
from codex_browser.service.registration import Change
from codex_browser.service.scope import Request, Scope
from codex_browser.sources.launch import find_program
from codex_browser.sources.mcp_servers import Server
from codex_browser.sources.registry import open_source
from codex_browser.storage import private_folder


def plan(scope: Scope, install: bool) -> Change:
    """For the first home whose agent can have a bot."""
    for source in map(open_source, scope.homes):
        if os.path.isdir(source.home.path) and not why_unable(source.chat_plugin):
            if not install:
                return Change(source.home, source.chat_plugin().plan_remove())
            find_program(source.home)
            return Change(source.home, source.chat_plugin().plan_add(_relay()))
    raise BrowserError(
        "No home was found of an agent that has a Telegram bot. Name one with --home, or run "
        "`codex-browser telegram`, which needs no plugin."
    )


def carry_out(change: Change) -> None:
    private_folder(change.home.data)  # where the plugin is put together
    if error := registration.carry_out(change).error:
        raise BrowserError(error)


def _relay() -> Server:
    """A daemon starts it, and it must find the same settings, agents and checks as this shell."""
    variables = {
        **registration.our_server(Request()).variables,
        "PATH": os.pathsep.join(os.get_exec_path()),
    }
    return Server(system.python_command("codex_browser", "telegram", "relay"), variables)
