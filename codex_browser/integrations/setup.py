"""The optional hooks, MCP entry and copies, for every agent at once: seeing and changing them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from codex_browser.base import system
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.catalogue.kept import KeptCopies
from codex_browser.integrations import hooks, retention, servers
from codex_browser.integrations.plan import Change, plan_change, without_repeats
from codex_browser.model import Home
from codex_browser.sources import registry
from codex_browser.sources.abilities import Server
from codex_browser.sources.json_values import Json
from codex_browser.sources.protocol import Ability, Source

MCP = "mcp"
KEEP = "keep"
EVERY_EXTRA = "all"
EXTRAS = {
    "state": "Know for certain when a session waits for your approval.",
    "checkpoint": "Exact diffs and rewinds, with edits by shell commands. It stores a snapshot "
    "in the repository's git folder around each turn.",
    "journal": "After a compaction, remind the agent of your instructions and its work.",
    "lease": f"After {hooks.LEASE_TURNS} turns or {hooks.LEASE_COMPACTIONS} compactions, tell the "
    "agent to write a handoff and stop.",
    MCP: f"Let agents search the history. {servers.CONSEQUENCE}",
    KEEP: "Keep every session that an agent deletes by itself, compressed, so that search, why "
    "and stats stay whole.",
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


def chosen(words: Iterable[str]) -> list[str]:
    given = {word.removesuffix("s") for word in words}
    if unknown := sorted(given.difference(EXTRAS, [EVERY_EXTRA])):
        raise UsageError(
            f"There is no extra “{unknown[0]}”. There are {', '.join(EXTRAS)}, and all."
        )
    return [name for name in EXTRAS if given & {name, EVERY_EXTRA}]


def homes_in_use(homes: Sequence[Home]) -> list[Home]:
    """Keep each home once, if it exists or its agent is installed. Raise if none is left."""
    distinct = {home.cache: home for home in homes}.values()
    used = [home for home in distinct if os.path.isdir(home.path) or system.which(home.program)]
    if not used:
        raise servers.no_agent_found(homes)
    return used


def offer(home: Home) -> Offer:
    source = registry.open_source(home)
    extras = {}
    if mcp := _mcp_extra(source):
        extras[MCP] = mcp
    if source.sweeps:
        is_on = KeptCopies(source).keeps_everything()
        extras[KEEP] = Extra(is_on, "on" if is_on else "off, so only marked sessions are kept")
    if Ability.HOOKS not in source.abilities:
        return Offer(home, extras)
    try:
        ability = source.hooks()
        status = hooks.status(source).hooks
    except BrowserError as error:
        return Offer(home, extras, str(error))
    for name in ability.names:
        hook = status[name]
        extras[name] = Extra(hook.command is not None, hook.summary, ability.caveats.get(name))
    return Offer(home, extras)


def _mcp_extra(source: Source) -> Extra | None:
    """Return None where the entry is not there, and neither is an agent to use it."""
    status = servers.status(source)
    if status["installed"] or system.which(source.home.program):
        return Extra(status["installed"], status["summary"])
    return None


def plan_install(offers: Iterable[Offer], names: Sequence[str], server: Server) -> list[Change]:
    """Plan a change for each home's hooks, another for its MCP entry, and one for its copies."""
    changes: list[Change] = []
    for offered in offers:
        changes += _plan_hooks(offered, _hooks_among(names))
        if MCP in names and MCP in offered.extras:
            changes.append(replace(servers.plan_entry(offered.home, server), extras=[MCP]))
        if KEEP in names and KEEP in offered.extras:
            changes.append(_plan_keeping(registry.open_source(offered.home), everything=True))
    return without_repeats(changes)


def _hooks_among(names: Sequence[str]) -> list[str]:
    return [name for name in names if name not in (MCP, KEEP)]


def _plan_keeping(source: Source, everything: bool) -> Change:
    change = plan_change(source.home, lambda: [retention.plan_keeping(source, everything)])
    return replace(change, extras=[KEEP])


def _plan_hooks(offered: Offer, names: Sequence[str]) -> Iterator[Change]:
    home = offered.home
    if names and offered.error:
        yield Change(home, error=offered.error, extras=names)
        return
    possible = [name for name in names if name in offered.extras]
    wanted = list(possible)
    if "lease" in wanted and offered.extras["lease"].installed:
        wanted.remove("lease")  # it has limits of the user's own choosing
    if wanted:
        change = plan_change(home, lambda: [hooks.plan_install(registry.open_source(home), wanted)])
        yield replace(change, extras=possible)
    elif possible:
        yield Change(home, extras=possible)


def plan_removal(homes: Iterable[Home], names: Sequence[str]) -> list[Change]:
    changes: list[Change] = []
    for home in homes:
        changes += _plan_removal(registry.open_source(home), names)
    return without_repeats(changes)


def _plan_removal(source: Source, names: Sequence[str]) -> Iterator[Change]:
    hook_names = _hooks_among(names)
    if hook_names and Ability.HOOKS in source.abilities:
        change = plan_change(source.home, lambda: [hooks.plan_uninstall(source, hook_names)])
        yield replace(change, extras=hook_names)
    if MCP in names and _mcp_extra(source):
        yield replace(servers.plan_entry(source.home, None), extras=[MCP])
    if KEEP in names and source.sweeps:
        yield _plan_keeping(source, everything=False)
