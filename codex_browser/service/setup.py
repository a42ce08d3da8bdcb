"""The optional hooks and the MCP entry, for every agent at once: what there is, and changing it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from codex_browser import system
from codex_browser.errors import BrowserError, UsageError
from codex_browser.model import Home
from codex_browser.service import hooks, registration
from codex_browser.service.abilities import why_unable
from codex_browser.service.registration import Change
from codex_browser.service.scope import Request, Scope
from codex_browser.service.shapes import Json
from codex_browser.sources import registry
from codex_browser.sources.base import Source
from codex_browser.sources.hooks import Edit
from codex_browser.sources.mcp_servers import Step

MCP, EVERY_EXTRA = "mcp", "all"
EXTRAS = {
    "state": "Know for certain when a session waits for your approval.",
    "checkpoint": "Exact diffs and rewinds, with edits by shell commands. It stores a snapshot "
    "in the repository's git folder around each turn.",
    "journal": "After a compaction, remind the agent of your instructions and its work.",
    "lease": f"After {hooks.LEASE_TURNS} turns or {hooks.LEASE_COMPACTIONS} compactions, tell the "
    "agent to write a handoff and stop.",
    MCP: f"Let agents search the history. {registration.CONSEQUENCE}",
}


class Extra(Struct, frozen=True):
    installed: bool | None  # None where only the agent can tell
    summary: str
    caveat: str | None = None  # what it costs in this agent


class Offer(Struct, frozen=True):
    """The extras that one home can have."""

    home: Home
    extras: Mapping[str, Extra] = field(default_factory=dict)
    error: str | None = None  # why the hooks are not among them

    def as_json(self) -> Json:
        extras = {name: asdict(extra) for name, extra in self.extras.items()}
        where = {"agent": self.home.agent.name, "home": self.home.path}
        return {**where, "extras": extras, "error": self.error}


class Part(Struct, frozen=True):
    """A home's hooks, or its MCP entry. Each succeeds or fails alone."""

    names: Sequence[str]
    change: Change

    @property
    def remarks(self) -> list[str]:
        edits = [step for step in self.change.steps if isinstance(step, Edit)]
        return [edit.remark for edit in edits if edit.remark]

    def as_json(self) -> Json:
        return {**self.change.as_json(), "extras": list(self.names)}


def chosen(words: Iterable[str]) -> list[str]:
    given = {word.removesuffix("s") for word in words}
    if unknown := sorted(given.difference(EXTRAS, [EVERY_EXTRA])):
        raise UsageError(
            f"There is no extra “{unknown[0]}”. There are {', '.join(EXTRAS)}, and all."
        )
    return [name for name in EXTRAS if given & {name, EVERY_EXTRA}]


def homes_found(scope: Scope, request: Request, undoing: bool) -> list[Home]:
    """Undoing also covers the homes in the settings, where the screen may have put a hook."""
    homes = [*registration.candidates(scope, request), *(scope.homes if undoing else ())]
    if request.home and not os.path.isdir(homes[0].path):
        raise BrowserError(f"{homes[0].path} does not exist.")
    distinct = {home.cache: home for home in homes}.values()
    found = [home for home in distinct if os.path.isdir(home.path) or system.which(home.program)]
    if not found:
        raise registration.none_found(homes)
    return found


def offer(home: Home) -> Offer:
    source, extras = registry.open_source(home), {}
    if mcp := _mcp(source):
        extras[MCP] = mcp
    if why_unable(source.hooks):
        return Offer(home, extras)
    try:
        status = hooks.status(source).hooks
    except BrowserError as error:
        return Offer(home, extras, str(error))
    ability = source.hooks()
    for name in ability.names:
        hook = status[name]
        extras[name] = Extra(hook.command is not None, hook.summary, ability.caveats.get(name))
    return Offer(home, extras)


def _mcp(source: Source) -> Extra | None:
    """Registering takes the agent's own program."""
    status = registration.status(source)
    if status["installed"] or system.which(source.home.program):
        return Extra(status["installed"], status["summary"])
    return None


def plan_install(offers: Iterable[Offer], names: Sequence[str], request: Request) -> list[Part]:
    return _each_step_once(part for each in offers for part in _installing(each, names, request))


def _installing(found: Offer, names: Sequence[str], request: Request) -> Iterator[Part]:
    home, extras = found.home, found.extras
    wanted = [name for name in names if name != MCP]
    if wanted and found.error:
        yield Part(wanted, Change(home, error=found.error))
    elif possible := [name for name in wanted if name in extras]:
        # A lease that is there has limits of the person's own choosing.
        fresh = [name for name in possible if not (name == "lease" and extras[name].installed)]
        yield Part(possible, _hook_change(home, fresh, install=True) if fresh else Change(home))
    if MCP in names and MCP in extras:
        yield Part([MCP], registration.plan_for(home, registration.our_server(request)))


def plan_removal(homes: Iterable[Home], names: Sequence[str]) -> list[Part]:
    parts, hook_names = [], [name for name in names if name != MCP]
    for home in homes:
        source = registry.open_source(home)
        if hook_names and not why_unable(source.hooks):
            parts.append(Part(hook_names, _hook_change(home, hook_names, install=False)))
        if MCP in names and _mcp(source):
            parts.append(Part([MCP], registration.plan_for(home, None)))
    return _each_step_once(parts)


def _hook_change(home: Home, names: Sequence[str], install: bool) -> Change:
    plan = hooks.plan_install if install else hooks.plan_uninstall
    try:
        edit = plan(registry.open_source(home), names)
    except BrowserError as error:
        return Change(home, error=str(error))
    return Change(home, [edit] if edit.after != edit.before else [])


def _each_step_once(parts: Iterable[Part]) -> list[Part]:
    """Two homes of one agent may share its settings."""
    planned: list[Step] = []
    kept = []
    for part in parts:
        steps = [step for step in part.change.steps if step not in planned]
        planned += steps
        kept.append(replace(part, change=replace(part.change, steps=steps)))
    return kept


def carry_out(part: Part) -> Part:
    return replace(part, change=registration.carry_out(part.change))
