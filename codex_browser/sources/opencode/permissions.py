"""What a start adds to OpenCode's configuration. None of it allows more."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

import orjson
from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.sources.agent_command import guard_hook_error
from codex_browser.sources.json_values import Json, layered, mapping, objects, sequence, text
from codex_browser.sources.opencode.config import Level, levels, parse_settings, policy
from codex_browser.sources.own_worktrees import Worktree, worktree_at

_OUR_AGENT = "codex-browser-read-only"
_CONTENT = "OPENCODE_CONFIG_CONTENT"
# OpenCode's own rules for its reading tools.
_READING: dict[str, Json] = {
    "read": {"*": "allow", "*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"},
    "grep": {"*": "allow"},
    "glob": {"*": "allow"},
}
_FRONT_MATTER = re.compile(r"\ufeff?---\s*\n(.*?)\n---", re.DOTALL)
_GUARD = re.compile(
    rb"tool\.execute|permission\.ask\b|\b(tool|permission|agent)\??\.(hook|transform)"
)
# Version 2 lets the last rule that matches decide, and hides a tool that is denied outright. These
# match every permission but `read`, `grep` and `glob`, whose rules thus stay the user's own.
_NOT_READING = ("?", "??", "???", "?????*", "*_*", "edit")
_RESTRICTING_KEYS = {
    "permission", "permissions", "policies", "tools", "agent", "agents", "mode", "default_agent"
}  # fmt: skip


class Restrictions(Struct, frozen=True):
    options: list[str]
    variables: dict[str, str]


class _Config:
    """The configuration in a directory, merged as OpenCode merges it."""

    def __init__(self, directory: str, major: int = 1) -> None:
        problems: list[str] = []
        self.levels = list(levels(directory, problems, major))
        if problems:
            raise BrowserError(f"What OpenCode may do is unknown. {problems[0]}")
        self._major = major
        self._documents = [_values_of(level) for level in self.levels]
        self.values: Json = {}
        for values in self._documents:
            self.values = layered(self.values, values)
        self.agents = layered(mapping(self.values.get("agent")), mapping(self.values.get("mode")))

    @property
    def default_agent(self) -> str:
        name = text(self.values.get("default_agent")) or "build"
        agent = mapping(self.agents.get(name)) | mapping(
            mapping(self.values.get("agents")).get(name)
        )
        if agent.get("disable") or agent.get("disabled"):
            raise BrowserError(f"OpenCode's agent “{name}” is disabled. Set default_agent.")
        return name

    def rules(self, tool: str) -> list[tuple[str, object]]:
        """Return the default agent's patterns and actions for a tool. The last match counts."""
        if self._major == 1:
            places = [self.values, mapping(self.agents.get(self.default_agent))]
        else:  # it merges nothing, and puts each level's rules after those of the last
            places = list(self._documents)
            for document in self._documents:
                for table in ("agent", "mode", "agents"):
                    places.append(mapping(mapping(document.get(table)).get(self.default_agent)))
        rules: list[tuple[str, object]] = []
        for settings in places:
            permissions: Json = {}
            for name, is_on in mapping(settings.get("tools")).items():  # the older spelling
                permissions[name] = "allow" if is_on else "deny"
            permissions |= _by_pattern(settings.get("permission"))
            for name, patterns in permissions.items():
                is_alias = self._major == 2 and tool == "edit" and name in ("write", "patch")
                if is_alias or fnmatchcase(tool, name):
                    rules += _by_pattern(patterns).items()
            for rule in objects(settings.get("permissions")) if self._major == 2 else ():
                if fnmatchcase(tool, text(rule.get("action"))):
                    rules.append((text(rule.get("resource")), rule.get("effect")))
        return rules


def _by_pattern(rules: object) -> Json:
    return {"*": rules} if isinstance(rules, str) else mapping(rules)


def _values_of(level: Level) -> Json:
    return _agent_files(level.folder) if level.folder else level.values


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
        match = _FRONT_MATTER.match(path.read_text("utf-8"))
        # OpenCode lets a description hold a colon, which YAML does not.
        source = re.sub(r"(?m)^description: .*: .*$", "", match[1]) if match else ""
        return mapping(yaml.safe_load(source))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise BrowserError(f"Cannot read the agent in {path}: {error}") from error


def restrictions(
    directory: str,
    read_only: bool = False,
    *,
    headless: bool = False,
    is_fork: bool = False,
    major: int = 1,
) -> Restrictions:
    """Return what to add to a start in this directory, for a major version of OpenCode."""
    if major == 2:
        return _version_2_restrictions(directory, read_only)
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
        variables[_CONTENT] = orjson.dumps(layered(_given_content(), added)).decode()
    return Restrictions(options, variables)


def _given_content() -> Json:
    return parse_settings(os.fsencode(os.environ.get(_CONTENT, "{}")))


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
    """Return the variable that turns plugins off, if the project has any.

    There is only a switch for all plugins, so raise if one of them may guard tools.
    """
    with_plugins = [level for level in config.levels if level.plugins]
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
        files = [*level.folder.glob("plugin*/*.[jt]s"), *level.folder.glob("plugin*/*/*.[jt]s")]
        return any(_GUARD.search(path.read_bytes()) for path in files)
    except OSError:
        return True


def never_edits(directory: str, major: int = 1) -> bool:
    """Return whether the rules are certain to deny every edit, or to ask about it."""
    may_edit = True
    for pattern, action in _Config(directory, major).rules("edit"):
        if pattern == "*" or action == "allow":
            may_edit = action == "allow"
    return not may_edit


# Version 2


def _version_2_restrictions(directory: str, read_only: bool) -> Restrictions:
    """Add policies, which bind every agent and session, and can allow nothing by themselves."""
    worktree = worktree_at(directory)
    if not (read_only or worktree):
        return Restrictions([], {})
    config = _Config(directory, major=2)
    _refuse_allowing_policy(config, "tool.use")
    given = _given_content()
    policies = []
    if read_only:
        policies.append(policy("tool.use", "*", "deny"))
        policies += [policy("tool.use", f"{tool}:*", "allow") for tool in _READING]
        policies.append(policy("mcp.use", "*", "deny"))
        policies += _denied_project_plugins(config)
        given = _with_tools_hidden(given, config.default_agent)
    if worktree:
        _refuse_lost_levels(worktree, config)
        for action in ("external_directory", "read", "edit"):
            policies.append(policy("tool.use", f"{action}:{worktree.checkout}/*", "deny"))
    given["policies"] = [*policies, *sequence(given.get("policies"))]  # a later one wins
    return Restrictions([], {_CONTENT: orjson.dumps(given).decode()})


def _refuse_allowing_policy(config: _Config, action: str) -> None:
    """Raise if a policy would outrank ours, which are of the lowest level."""
    for level in config.levels:
        if any(rule.get("effect") == "allow" for rule in level.policies(action)):
            raise BrowserError(
                f"A policy in {level.origin} allows `{action}`, and would outrank the limits that "
                "this start needs. Keep only policies that deny, or use another agent."
            )


def _with_tools_hidden(settings: Json, name: str) -> Json:
    """Return settings that end an agent's rules with denials, in the spelling that they use."""
    for table in ("mode", "agent"):
        agent = mapping(settings.get(table)).get(name)
        if agent and name not in mapping(settings.get("agents")):
            rules = _by_pattern(mapping(agent).get("permission"))
            rules = {action: rule for action, rule in rules.items() if action not in _NOT_READING}
            agent["permission"] = rules | dict.fromkeys(_NOT_READING, "deny")
            return settings
    own = sequence(mapping(mapping(settings.get("agents")).get(name)).get("permissions"))
    denials = [policy(action, "*", "deny") for action in _NOT_READING]
    return layered(settings, {"agents": {name: {"permissions": [*own, *denials]}}})


def _denied_project_plugins(config: _Config) -> list[Json]:
    """Return policies that keep a project's plugins from loading. Raise if one guards tools."""
    policies = []
    for level in config.levels:
        if not level.origin.startswith("project "):
            continue
        if (level.folder or level.plugins) and _may_guard(level):
            plugin = f"a plugin from {level.origin}"
            raise guard_hook_error("OpenCode", plugin, f"plugin in {level.origin}")
        if level.folder and os.path.isdir(level.folder):
            policies.append(policy("plugin.use", f"{level.folder}/*", "deny"))
    if policies:
        _refuse_allowing_policy(config, "plugin.use")
    return policies


def _refuse_lost_levels(worktree: Worktree, config: _Config) -> None:
    """Raise if settings in a folder above the checkout restrict it, and not the worktree."""
    applied = {level.origin for level in config.levels}
    for level in _Config(str(worktree.checkout.parent), major=2).levels:
        if level.origin in applied:
            continue
        values = _values_of(level)
        has_rules = any(values.get(key) for key in _RESTRICTING_KEYS)
        if has_rules or (level.plugins and _may_guard(level)):
            raise BrowserError(
                f"OpenCode's settings in {level.origin.removeprefix('project ')} hold for your "
                f"checkout, but not in {worktree.root}. Move them into the project, or into your "
                "own settings."
            )
