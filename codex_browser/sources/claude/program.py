"""Running the `claude` program on a home."""

import os
import re
from collections.abc import Sequence

import orjson

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import full_path, same_file
from codex_browser.model import Home
from codex_browser.sources.agent_command import Launch, output_of
from codex_browser.sources.claude import DEFAULT_HOME, HOME_VARIABLE
from codex_browser.sources.claude.permissions import (
    NO_HOOKS,
    READ_ONLY,
    hook_settings,
    worktree_settings,
)
from codex_browser.sources.claude.settings import NO_SWEEP, ClaudeRetention
from codex_browser.sources.json_values import Json, mapping, parse_json, sequence

# A run for our own purposes executes none of a project's code.
_WITHOUT_MODEL = ("-p", "--strict-mcp-config", "--setting-sources", "user")
# Claude Code otherwise replaces each `@path` in a prompt with that file, and asks nobody.
NO_ATTACHMENTS = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}


def launch(home: Home, directory: str, arguments: Sequence[str]) -> Launch:
    """Return a launch in this home, with the home's variable unset where it is not needed.

    Setting the variable moves the file with the login, even if it names the default home.
    """
    given = os.environ.get(HOME_VARIABLE)
    is_given = given and same_file(home.path, full_path(given))
    is_default = same_file(home.path, full_path(DEFAULT_HOME)) and not is_given
    return Launch(home, directory, arguments, {HOME_VARIABLE: None if is_default else home.path})


def start_session(
    home: Home,
    directory: str,
    arguments: Sequence[str],
    settings: Json | None = None,
    read_only: bool = False,
) -> Launch:
    """Return a launch that has our restrictions, and `settings`, on top of the user's."""
    settings = (settings or {}) | worktree_settings(home, directory)
    if ClaudeRetention(home).sweeps_early(directory):
        settings |= NO_SWEEP
    if read_only:
        settings |= hook_settings(home, directory)
        arguments = [*READ_ONLY, *arguments]
    if settings:
        given, arguments = _take_settings(directory, arguments)
        merged = orjson.dumps(_added_to(given, settings)).decode()
        arguments = [f"--settings={merged}", *arguments]
    return launch(home, directory, arguments)


def _take_settings(directory: str, arguments: Sequence[str]) -> tuple[Json, list[str]]:
    """Split off the user's own `--settings`, since Claude Code takes only the last."""
    given = None
    others = []
    words = iter(arguments)
    for word in words:
        if word == "--":
            others += [word, *words]
        elif word == "--settings":
            given = next(words, "")
        elif word.startswith("--settings="):
            given = word.removeprefix("--settings=")
        else:
            others.append(word)
    if given is None:
        return {}, others
    settings = parse_json(given)
    if not isinstance(settings, dict):
        # Its content would have to go on the command line, where any user could read a key in it.
        raise BrowserError(
            f"This start in {directory} needs settings of its own, which the file {given} would "
            "replace. Give --settings as JSON, or move it into .claude/settings.local.json."
        )
    return settings, others


def _added_to(given: Json, ours: Json) -> Json:
    merged = given | ours
    for name, value in ours.items():
        if isinstance(value, dict):
            merged[name] = _added_to(mapping(given.get(name)), value)
        elif isinstance(value, list):
            merged[name] = [*sequence(given.get(name)), *value]
    return merged


def run_without_model(home: Home, directory: str, arguments: Sequence[str], given: str = "") -> str:
    """Run a command that calls no model, without a terminal, and return what it printed."""
    launch = start_session(home, directory, [*_WITHOUT_MODEL, *arguments], NO_HOOKS | NO_SWEEP)
    return output_of(launch.with_variables(NO_ATTACHMENTS), given)


def version_of(home: Home) -> tuple[int, ...] | None:
    """Return the installed version, or None if the program is missing or does not run."""
    try:
        match = re.search(r"\d+(\.\d+)+", output_of(launch(home, home.path, ["--version"])))
    except BrowserError:
        return None
    return tuple(map(int, match[0].split("."))) if match else None
