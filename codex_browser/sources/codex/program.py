"""The Codex executable: what its version can do."""

import os
import re
import subprocess

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.launch import find_program

# The oldest version that was seen to do each thing.
FEATURES = {
    "resume and fork": (0, 98),
    "archive": (0, 98),
    "delete": (0, 140),
    "rename and pin": (0, 147),
    "fork from a turn": (0, 147),
    "in-use locks": (0, 147),
    "hooks": (0, 147),
    "keep restrictions while read-only": (0, 147),
}


def environment(home: Home) -> dict[str, str]:
    return os.environ | {"CODEX_HOME": home.path}


def codex_version(home: Home) -> tuple[int, ...] | None:
    try:
        printed = subprocess.run(
            system.argv(find_program(home), ["--version"]),
            env=environment(home),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
        ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BrowserError(f"Codex at {home.program} does not run: {error}") from error
    found = re.search(rb"(\d+)\.(\d+)\.(\d+)", printed)
    return tuple(map(int, found.groups())) if found else None


def too_old(feature: str) -> BrowserError:
    needed = ".".join(map(str, FEATURES[feature]))
    return BrowserError(f"This Codex is too old to {feature}. Update it to {needed} or newer.")
