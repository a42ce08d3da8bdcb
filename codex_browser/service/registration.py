"""Registering our MCP server with the agents, and taking that back."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from codex_browser import system
from codex_browser.errors import BrowserError
from codex_browser.model import Home
from codex_browser.service.hooks import diff_of
from codex_browser.service.scope import EVERY_AGENT, Request, Scope
from codex_browser.service.shapes import Json
from codex_browser.sources import registry
from codex_browser.sources.base import Source, UnableError
from codex_browser.sources.hooks import Edit
from codex_browser.sources.launch import find_program, output_of
from codex_browser.sources.mcp_servers import Server, Step
from codex_browser.storage import full_path, private_folder

CONSEQUENCE = (
    "Each agent, and so its model's provider, can then read the sessions of all your agents, with "
    "secrets masked. The setting `mcp_exclude` keeps repositories out."
)
_FOLDER_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


class Change(Struct, frozen=True):
    """For one home. It has no steps if all is as wanted already."""

    home: Home
    steps: Sequence[Step] = ()
    error: str | None = None

    @property
    def titled_preview(self) -> list[str]:
        lines = [f"  {line}" for step in self.steps for line in _preview(step)]
        return [f"{self.home.agent.title}:", *lines] if lines else []

    @property
    def titled_outline(self) -> list[str]:
        """As the preview, with a line for each file in place of its diff."""
        return [f"{self.home.agent.title}: {_outline(step)}" for step in self.steps]

    def outcome(self, install: bool, dry_run: bool) -> str:
        if self.error:
            return self.error
        if not self.steps:
            return "installed already." if install else "not installed."
        return f"{'would be ' if dry_run else ''}{'installed' if install else 'removed'}."

    def as_json(self) -> Json:
        return {
            "agent": self.home.agent.name,
            "home": self.home.path,
            "changed": bool(self.steps) and not self.error,
            "steps": ["\n".join(_preview(step)) for step in self.steps],
            "error": self.error,
        }


def _preview(step: Step) -> list[str]:
    return diff_of(step) if isinstance(step, Edit) else [step.command]


def _outline(step: Step) -> str:
    if not isinstance(step, Edit):
        return f"run {step.command}"
    if not step.before:
        return f"create {step.path}"
    return f"{'edit' if step.after else 'delete'} {step.path}"


def our_server(request: Request) -> Server:
    """An agent may start it with few variables, and it must still find the same settings."""
    names = list(_FOLDER_VARIABLES)
    for driver in registry.DRIVERS:
        with suppress(UnableError):
            source = driver.open(registry.usual_home(driver))
            names += source.mcp_servers().home_variables
    command = system.python_command("codex_browser", "mcp")
    if request.home:
        command += ["--home", full_path(request.home)]
    for path in request.added:
        command += ["--add-home", full_path(path)]
    return Server(command, {name: os.environ[name] for name in names if os.environ.get(name)})


def plan(scope: Scope, request: Request, agents: Sequence[str], install: bool) -> list[Change]:
    """For the agents that are named, or else for each that is installed."""
    homes = list(candidates(scope, request))
    for name in agents:
        title = registry.driver_named(name).agent.title
        if not any(home.agent.name == name for home in homes):
            raise BrowserError(f"No home of {title} is among those that were asked for.")
    if agents:
        chosen = [home for home in homes if home.agent.name in agents]
    elif not (chosen := [home for home in homes if system.which(home.program)]):
        raise none_found(homes)
    wanted = our_server(request) if install else None
    return [plan_for(home, wanted) for home in chosen]


def none_found(homes: Sequence[Home]) -> BrowserError:
    programs = ", ".join(dict.fromkeys(home.program for home in homes))
    return BrowserError(f"No agent was found. These were looked for: {programs}.")


def candidates(scope: Scope, request: Request) -> Iterator[Home]:
    """One home of each agent, and those given as options. An agent need not have run yet."""
    if request.home:
        yield from scope.homes
        return
    added = set(map(full_path, request.added))
    for driver in registry.DRIVERS:
        if request.agent in (None, EVERY_AGENT, driver.agent.name):
            program = request.program if driver is registry.DRIVERS[0] else None
            usual = registry.usual_home(driver, program)
            added.discard(usual.path)
            yield usual
    yield from (home for home in scope.homes if home.path in added)


def plan_for(home: Home, wanted: Server | None) -> Change:
    try:
        servers = registry.open_source(home).mcp_servers()
        if wanted:
            find_program(home)
        if wanted == servers.registered():
            return Change(home)
        return Change(home, servers.plan_add(wanted) if wanted else servers.plan_remove())
    except BrowserError as error:
        return Change(home, error=str(error))


def carry_out(change: Change) -> Change:
    """One agent's failure is noted, and keeps no other from its turn."""
    try:
        for step in change.steps:
            if isinstance(step, Edit):
                step.write()
            else:
                private_folder(step.directory)
                output_of(step)
    except BrowserError as error:
        return replace(change, error=str(error))
    return change


def status(source: Source) -> Json:
    """For `doctor`. `installed` is None where that is not known."""
    try:
        servers = source.mcp_servers()
        if servers.listed_by:
            return _unknown(f"`{servers.listed_by}` tells.")
        server = servers.registered()
    except BrowserError as error:
        return _unknown(str(error))
    if server is None:
        return {"installed": False, "command": None, "summary": "not installed"}
    program = "".join(server.command[:1])
    gone = "" if system.which(program) else f", but {program} is gone: run `mcp install` again"
    return {"installed": True, "command": shlex.join(server.command), "summary": f"installed{gone}"}


def _unknown(why: str) -> Json:
    return {"installed": None, "command": None, "summary": f"unknown: {why}"}
