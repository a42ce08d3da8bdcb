"""Running the `claude` program on a home."""

import os
import re
from collections.abc import Sequence

import orjson

from codex_browser.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.claude import DEFAULT_HOME, HOME_VARIABLE
from codex_browser.sources.launch import Launch, output_of
from codex_browser.storage import full_path, same_file

# An errand runs none of a project's code, and never sets off the sweep of old transcripts.
_ERRAND_SETTINGS = orjson.dumps({"disableAllHooks": True, "cleanupPeriodDays": 36500}).decode()
_ERRAND = ("-p", "--strict-mcp-config", "--setting-sources", "user", "--settings", _ERRAND_SETTINGS)


def launch(home: Home, directory: str, arguments: Sequence[str]) -> Launch:
    """Setting the variable moves the file with the login, even if it names the default home."""
    given = os.environ.get(HOME_VARIABLE)
    is_given = given and same_file(home.path, full_path(given))
    is_default = same_file(home.path, full_path(DEFAULT_HOME)) and not is_given
    return Launch(home, directory, arguments, {HOME_VARIABLE: None if is_default else home.path})


def run_errand(home: Home, directory: str, arguments: Sequence[str], given: str = "") -> str:
    """Without a terminal, for what calls no model. Returns what it printed."""
    return output_of(launch(home, directory, [*_ERRAND, *arguments]), given)


def version_of(home: Home) -> tuple[int, ...] | None:
    """None if it is not installed, or does not run."""
    try:
        found = re.search(r"\d+(\.\d+)+", output_of(launch(home, home.path, ["--version"])))
    except BrowserError:
        return None
    return tuple(map(int, found[0].split("."))) if found else None
