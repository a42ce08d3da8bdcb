"""OpenClaw: each of its agents' transcripts, in files or a database, and its Gateway."""

import os
from glob import glob

from codex_browser.model import Agent, Home
from codex_browser.sources.protocol import Driver, Source, has_any

_SIGNS = ("openclaw.json", "agents/*/sessions", "agents/*/agent/openclaw-agent.sqlite")
AGENT = Agent(
    name="openclaw",
    title="OpenClaw",
    program="openclaw",
    how_to_install="Install it with: npm install -g openclaw",
    usual_providers=("anthropic", "openai"),
    gauge_note="The gauge counts every token of the last reply, against the window that OpenClaw "
    "recorded for the session's last run.",
)


def driver(harness: Driver) -> Driver:
    """Return OpenClaw's driver. `harness` is that of the agent in which it can run its turns."""

    def open_home(home: Home) -> Source:
        from codex_browser.sources.openclaw.source import OpenClawSource

        return OpenClawSource(home, harness)

    return Driver(AGENT, _usual_homes, _is_home, open_home, in_profile=".openclaw")


def chosen_home() -> str:
    """Return the state folder that `openclaw` uses in this environment."""
    profile = os.environ.get("OPENCLAW_PROFILE") or "default"
    name = ".openclaw" if profile == "default" else f".openclaw-{profile}"
    return os.environ.get("OPENCLAW_STATE_DIR") or os.path.join(_base_folder(), name)


def _usual_homes() -> list[str]:
    """Return the chosen state folder, and then those of the other profiles."""
    homes = [chosen_home()]
    for name in [".openclaw", *sorted(glob(".openclaw-*", root_dir=_base_folder()))]:
        path = os.path.join(_base_folder(), name)
        if path not in homes and _is_home(path):
            homes.append(path)
    return homes


def _is_home(path: str) -> bool:
    return has_any(path, _SIGNS)


def _base_folder() -> str:
    return os.path.expanduser(os.environ.get("OPENCLAW_HOME") or "~")
