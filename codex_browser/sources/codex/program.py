"""The Codex executable: finding it, and what its version can do."""

import re
import shutil
import subprocess

from codex_browser.errors import BrowserError
from codex_browser.model import Home

# The oldest version that was seen to do each thing.
FEATURES = {
    "resume and fork": (0, 98),
    "archive": (0, 98),
    "delete": (0, 140),
    "rename and pin": (0, 147),
    "fork from a turn": (0, 147),
    "in-use locks": (0, 147),
    "hooks": (0, 147),
}


def find_codex(home: Home) -> str:
    if found := shutil.which(home.program):
        return found
    where = "on PATH" if home.program == "codex" else f"at {home.program}"
    raise BrowserError(
        f"Codex was not found {where}. Install it (npm install -g @openai/codex), "
        "or name it with --codex PATH."
    )


def codex_version(home: Home) -> tuple[int, ...] | None:
    try:
        printed = subprocess.run(
            [find_codex(home), "--version"],
            env=home.environment,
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
