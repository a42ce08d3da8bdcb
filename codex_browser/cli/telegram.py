"""The telegram command: run our own bot, or install the plugin for an agent's bot."""

import asyncio
import os
import re
import sys
from argparse import Namespace
from functools import partial
from importlib.util import find_spec

from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import scope_of
from codex_browser.integrations import plan, servers
from codex_browser.jobs.settings import read_telegram_settings
from codex_browser.jobs.telegram.routing import open_routing, relay_answers

TOKEN_VARIABLE = "CODEX_BROWSER_TELEGRAM_TOKEN"
_CONSEQUENCE = "Those in telegram.users can then start and approve jobs through its Telegram bot."


def add_commands(commands: arguments.Commands) -> None:
    verbs = commands.add_with_verbs("telegram", "start, approve and follow jobs from Telegram")
    verbs.add("serve", serve, f"run the bot whose token is in {TOKEN_VARIABLE}")
    for parser in (
        verbs.add("install", partial(change, install=True), "use an agent's bot, by a plugin"),
        verbs.add("uninstall", partial(change, install=False), "take that back"),
    ):
        arguments.add_confirmation(parser)
    verbs.add("relay", relay, "for the plugin: answer it on standard input and output")


def serve(args: Namespace) -> None:
    if not find_spec("telegram"):
        raise BrowserError(
            "The bot needs python-telegram-bot. Install codex-browser again with its extra "
            "`telegram`, as in: pip install '.[telegram]'"
        )
    from codex_browser.jobs.telegram.bot import JobBot

    token = _take_token()
    api_url = read_telegram_settings().api_url
    with open_routing("bot", scope_of(args), terminal.note) as routing:
        asyncio.run(JobBot(token, api_url, routing, terminal.note).run())


def _take_token() -> str:
    """Return the token, and remove it from the environment that jobs inherit."""
    token = os.environ.pop(TOKEN_VARIABLE, "").strip()
    if not token:
        raise UsageError(f"Set {TOKEN_VARIABLE} to the token that @BotFather gave your bot.")
    if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
        raise UsageError(f"{TOKEN_VARIABLE} is no bot's token, which is digits, a colon and a key.")
    return token


def relay(args: Namespace) -> None:
    with open_routing("plugin", scope_of(args), terminal.note) as routing:
        for answer in relay_answers(routing, sys.stdin.buffer):
            terminal.write([answer])


def change(args: Namespace, install: bool) -> None:
    planned = servers.plan_chat_plugin(scope_of(args).homes, install)
    place = f"{planned.home.agent.title} in {planned.home.path}"
    if not planned.steps:
        lines = [f"{place} does not have the plugin."]
    elif args.dry_run:
        lines = planned.preview
    else:
        terminal.note(*planned.preview)
        terminal.confirm(args, f"{_CONSEQUENCE} Go ahead?" if install else "Go ahead?")
        if error := plan.apply(planned).error:
            raise BrowserError(error)
        lines = [f"The plugin was {'installed for' if install else 'removed from'} {place}."]
    terminal.report(args, {"dry_run": args.dry_run, **planned.as_json()}, lines)
