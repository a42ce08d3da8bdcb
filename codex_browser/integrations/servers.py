"""Having an agent start one of our programs: the MCP server, or the chat plugin's relay."""

import os
import shlex
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import full_path
from codex_browser.integrations.plan import Change, plan_change, without_repeats
from codex_browser.model import Home
from codex_browser.sources import registry
from codex_browser.sources.abilities import Server, Step
from codex_browser.sources.agent_command import find_program
from codex_browser.sources.json_values import Json
from codex_browser.sources.protocol import Ability, Source

CONSEQUENCE = (
    "Each agent, and so its model's provider, can then read the sessions of all your agents, with "
    "secrets masked. The setting `mcp_exclude` keeps repositories out."
)
_FOLDER_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


def mcp_server(only_home: str | None, added_homes: Sequence[str]) -> Server:
    """Return how an agent starts our MCP server, for the homes that were given as options."""
    command = system.python_command("codex_browser", "mcp")
    if only_home:
        command += ["--home", full_path(only_home)]
    for path in added_homes:
        command += ["--add-home", full_path(path)]
    return Server(command, _variables())


def plan_entries(
    homes: Sequence[Home], agents: Sequence[str], wanted: Server | None
) -> list[Change]:
    """Plan for the agents that are named, or else for each that is installed."""
    for name in agents:
        title = registry.driver_named(name).agent.title
        if not any(home.agent.name == name for home in homes):
            raise BrowserError(f"No home of {title} is among those that were asked for.")
    if agents:
        chosen = [home for home in homes if home.agent.name in agents]
    else:
        chosen = [home for home in homes if system.which(home.program)]
    if not chosen:
        raise no_agent_found(homes)
    return without_repeats(plan_entry(home, wanted) for home in chosen)


def plan_entry(home: Home, wanted: Server | None) -> Change:
    """Plan to register the server in one home, or to remove it if none is `wanted`."""
    return plan_change(home, partial(_entry_steps, home, wanted))


def _entry_steps(home: Home, wanted: Server | None) -> Sequence[Step]:
    servers = registry.open_source(home).mcp_servers()
    if wanted is None:
        return servers.plan_remove() if servers.registered() else []
    find_program(home)
    registered = servers.registered()
    if registered:  # variables that the user added to our entry stay
        ours = _variable_names()
        theirs = {name: value for name, value in registered.variables.items() if name not in ours}
        wanted = replace(wanted, variables={**wanted.variables, **theirs})
    return [] if wanted == registered else servers.plan_add(wanted)


def no_agent_found(homes: Sequence[Home]) -> BrowserError:
    programs = ", ".join(dict.fromkeys(home.program for home in homes))
    return BrowserError(f"No agent was found. These were looked for: {programs}.")


def status(source: Source) -> Json:
    """Say whether the MCP server is registered. `installed` is None where that is not known."""
    try:
        servers = source.mcp_servers()
        if servers.listed_by:
            return _unknown(f"`{servers.listed_by}` tells.")
        server = servers.registered()
        reason = servers.why_unused() if server else None
    except BrowserError as error:
        return _unknown(str(error))
    if server is None:
        return {"installed": False, "command": None, "summary": "not installed"}
    if reason:
        return {"installed": False, "command": None, "summary": f"not in effect: {reason}"}
    program = "".join(server.command[:1])
    summary = "installed"
    if not system.which(program):
        summary += f", but {program} is gone: run `mcp install` again"
    return {"installed": True, "command": shlex.join(server.command), "summary": summary}


def _unknown(why: str) -> Json:
    return {"installed": None, "command": None, "summary": f"unknown: {why}"}


def plan_chat_plugin(homes: Sequence[Home], install: bool) -> Change:
    """Plan for the first home whose agent can have a Telegram bot."""
    for home in homes:
        if not os.path.isdir(home.path):
            continue
        source = registry.open_source(home)
        if Ability.CHAT_PLUGIN not in source.abilities:
            continue
        plugin = source.chat_plugin()
        if not install:
            return Change(home, plugin.plan_remove())
        find_program(home)
        return Change(home, plugin.plan_add(_relay()))
    raise BrowserError(
        "No home was found of an agent that has a Telegram bot. Name one with --home, or run "
        "`codex-browser telegram`, which needs no plugin."
    )


def _relay() -> Server:
    """Return how a daemon starts the relay, with the same agents and checks as this shell."""
    variables = {**_variables(), "PATH": os.pathsep.join(os.get_exec_path())}
    return Server(system.python_command("codex_browser", "telegram", "relay"), variables)


def _variables() -> dict[str, str]:
    """Return those that say where homes and our folders are. An agent may not pass them on."""
    return {name: os.environ[name] for name in _variable_names() if os.environ.get(name)}


def _variable_names() -> list[str]:
    names = list(_FOLDER_VARIABLES)
    for driver in registry.DRIVERS:
        source = driver.open(registry.usual_home(driver))
        if Ability.MCP_SERVERS in source.abilities:
            names += source.mcp_servers().home_variables
    return names
