"""What a start adds to OpenCode's configuration. None of it allows more."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

import orjson
from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.sources.launch import guard_hook_error
from codex_browser.sources.opencode.config import Level, levels, parse_settings
from codex_browser.sources.records import Json, layered, mapping, sequence, text
from codex_browser.sources.worktrees import worktree_at

_OUR_AGENT = "codex-browser-read-only"
_CONTENT = "OPENCODE_CONFIG_CONTENT"
# OpenCode's own rules for its reading tools.
_READING: dict[str, Json] = {
    "read": {"*": "allow", "*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"},
    "grep": {"*": "allow"},
    "glob": {"*": "allow"},
}
_FRONT_MATTER = re.compile(r"\ufeff?---\s*\n(.*?)\n---", re.DOTALL)
_GUARD = re.compile(rb"tool\.execute|permission\.ask\b")


class Restrictions(Struct, frozen=True):
    options: list[str]
    variables: dict[str, str]


class _Config:
    """The configuration in a directory, merged as OpenCode merges it."""

    def __init__(self, directory: str) -> None:
        problems: list[str] = []
        self.levels = list(levels(directory, problems))
        if problems:
            raise BrowserError(f"What OpenCode may do is unknown. {problems[0]}")
        self.values: Json = {}
        for level in self.levels:
            values = _agent_files(level.folder) if level.folder else level.values
            self.values = layered(self.values, values)
        self.agents = layered(mapping(self.values.get("agent")), mapping(self.values.get("mode")))

    @property
    def default_agent(self) -> str:
        name = text(self.values.get("default_agent")) or "build"
        if mapping(self.agents.get(name)).get("disable"):
            raise BrowserError(f"OpenCode's agent “{name}” is disabled. Set default_agent.")
        return name

    def rules(self, tool: str) -> list[tuple[str, object]]:
        """Return the default agent's patterns and actions for a tool. The last match counts."""
        rules: list[tuple[str, object]] = []
        for settings in (self.values, mapping(self.agents.get(self.default_agent))):
            permissions: Json = {}
            for name, is_on in mapping(settings.get("tools")).items():  # the older spelling
                permissions[name] = "allow" if is_on else "deny"
            permissions |= _by_pattern(settings.get("permission"))
            for name, patterns in permissions.items():
                if fnmatchcase(tool, name):
                    rules += _by_pattern(patterns).items()
        return rules


def _by_pattern(rules: object) -> Json:
    return {"*": rules} if isinstance(rules, str) else mapping(rules)


def _agent_files(folder: Path) -> Json:
    """Return the agents that Markdown files define, as configuration."""
    agents = {}
    for kind in ("agent", "agents", "mode", "modes"):
        if os.path.isdir(folder / kind):
            for path in (folder / kind).glob("**/*.md"):
                name = path.relative_to(folder / kind).as_posix().removesuffix(".md")
                settings = _front_matter(path)
                agents[text(settings.get("name")) or name] = settings
    return {"agent": agents}


def _front_matter(path: Path) -> Json:
    import yaml  # slow to import, and most people have no such file

    try:
        found = _FRONT_MATTER.match(path.read_text("utf-8"))
        # OpenCode lets a description hold a colon, which YAML does not.
        source = re.sub(r"(?m)^description: .*: .*$", "", found[1]) if found else ""
        return mapping(yaml.safe_load(source))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise BrowserError(f"Cannot read the agent in {path}: {error}") from error


def restrictions(
    directory: str, read_only: bool = False, *, headless: bool = False, is_fork: bool = False
) -> Restrictions:
    """Return what to add to a start in this directory."""
    options = []
    variables = {}
    added: Json = {}
    if headless:  # a run refuses what it would have asked, and would then end with no answer
        added["experimental"] = {"continue_loop_on_deny": True}
    if read_only:
        config = _Config(directory)
        name = _OUR_AGENT
        while name in config.agents:  # one of the same name would lend ours its tools
            name += "-"
        options = ["--agent", name]
        added["agent"] = {name: _reading_agent(config, is_fork)}
        if servers := mapping(config.values.get("mcp")):
            added["mcp"] = {server: {"enabled": False} for server in servers}
        variables = _without_project_plugins(config)
    elif worktree := worktree_at(directory):
        # Rules are relative to the project, so from here none of them covers the checkout.
        config = _Config(directory)
        added |= _kept_out_of(worktree.checkout, config.values)
        agent = mapping(config.agents.get(config.default_agent))
        added["agent"] = {config.default_agent: _kept_out_of(worktree.checkout, agent)}
    if added:
        given = parse_settings(os.fsencode(os.environ.get(_CONTENT, "{}")))
        variables[_CONTENT] = orjson.dumps(layered(given, added)).decode()
    return Restrictions(options, variables)


def _kept_out_of(checkout: Path, settings: Json) -> Json:
    """Return the rules of one agent or of all, with one more that denies them the checkout."""
    # They are repeated, since a table would replace a rule that is a single word.
    permission = _by_pattern(settings.get("permission"))
    outside = _by_pattern(permission.get("external_directory")) | {f"{checkout}/*": "deny"}
    return {"permission": permission | {"external_directory": outside}}


def _reading_agent(config: _Config, is_fork: bool) -> Json:
    """Return an agent that may read what the default agent may, and do nothing else.

    OpenCode's `plan` agent still lets a command write, and an agent's rules outrank all others.
    """
    permission: Json = {"*": "deny"}
    for tool, usual in _READING.items():
        rules = dict(usual)
        for pattern, action in config.rules(tool):
            rules.pop(pattern, None)
            rules[pattern] = action
        permission[tool] = rules
    agent = {"mode": "primary", "description": "Reads, and changes nothing"}
    model = text(mapping(config.agents.get(config.default_agent)).get("model"))
    if model and not is_fork:  # a fork keeps its session's model
        agent["model"] = model
    return agent | {"permission": permission}


def _without_project_plugins(config: _Config) -> dict[str, str]:
    """There is only a switch for all plugins, and one that guards tools is a restriction."""
    with_plugins = [level for level in config.levels if sequence(level.values.get("plugin"))]
    project = [level for level in with_plugins if level.origin.startswith("project ")]
    if not project:
        return {}
    for level in with_plugins:
        if _may_guard(level):
            guard = f"a plugin from {level.origin}"
            raise guard_hook_error("OpenCode", guard, f"plugin in {project[0].origin}")
    return {"OPENCODE_PURE": "true"}


def _may_guard(level: Level) -> bool:
    if not level.folder:  # a package, of which nothing is known
        return True
    try:
        files = level.folder.glob("plugin*/*.[jt]s")
        return any(_GUARD.search(path.read_bytes()) for path in files)
    except OSError:
        return True


def never_edits(directory: str) -> bool:
    """Whether the rules are certain to deny every edit, or to ask about it."""
    may_edit = True
    for pattern, action in _Config(directory).rules("edit"):
        if pattern == "*" or action == "allow":
            may_edit = action == "allow"
    return not may_edit
