"""Running the `claude` program on a home."""

import os
import re
from collections.abc import Sequence

import orjson

from codex_browser.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.claude import DEFAULT_HOME, HOME_VARIABLE
from codex_browser.sources.claude.retention import NO_SWEEP, ClaudeRetention
from codex_browser.sources.launch import Launch, output_of
from codex_browser.sources.records import Json
from codex_browser.storage import full_path, same_file

# An errand runs none of a project's code.
_ERRAND = ("-p", "--strict-mcp-config", "--setting-sources", "user")
NO_HOOKS = {"disableAllHooks": True}


def launch(home: Home, directory: str, arguments: Sequence[str]) -> Launch:
    """Setting the variable moves the file with the login, even if it names the default home."""
    given = os.environ.get(HOME_VARIABLE)
    is_given = given and same_file(home.path, full_path(given))
    is_default = same_file(home.path, full_path(DEFAULT_HOME)) and not is_given
    return Launch(home, directory, arguments, {HOME_VARIABLE: None if is_default else home.path})


def start_session(
    home: Home, directory: str, arguments: Sequence[str], settings: Json | None = None
) -> Launch:
    """Return a launch that has `settings` on top of the user's, and sweeps no session early."""
    settings = settings or {}
    if ClaudeRetention(home).sweeps_early(directory):
        settings = settings | NO_SWEEP
    if settings:
        arguments = [f"--settings={orjson.dumps(settings).decode()}", *arguments]
    return launch(home, directory, arguments)


def run_errand(home: Home, directory: str, arguments: Sequence[str], given: str = "") -> str:
    """Without a terminal, for what calls no model. Returns what it printed."""
    errand = start_session(home, directory, [*_ERRAND, *arguments], NO_HOOKS | NO_SWEEP)
    return output_of(errand, given)


def version_of(home: Home) -> tuple[int, ...] | None:
    """None if it is not installed, or does not run."""
    try:
        found = re.search(r"\d+(\.\d+)+", output_of(launch(home, home.path, ["--version"])))
    except BrowserError:
        return None
    return tuple(map(int, found[0].split("."))) if found else None
