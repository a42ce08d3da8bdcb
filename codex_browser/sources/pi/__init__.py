"""The Pi coding agent: a JSONL file for each session, and the `pi` program."""

import os
from contextlib import suppress
from pathlib import Path

from codex_browser.model import Agent, Home
from codex_browser.sources.json_values import mapping, parse_json, text
from codex_browser.sources.protocol import Driver, Source, has_any

HOME_VARIABLE = "PI_CODING_AGENT_DIR"
SESSIONS_VARIABLE = "PI_CODING_AGENT_SESSION_DIR"
_SIGNS = ("sessions/--*--", "????-??-??T*_*.jsonl")

AGENT = Agent(
    name="pi",
    title="Pi",
    program="pi",
    how_to_install="Install it with: npm install -g @earendil-works/pi-coding-agent",
    gauge_note="Pi does not record the window, so it is taken from the list of prices.",
    window_from_price_list=True,
    fork_argument="--fork",
    usual_providers=("anthropic", "openai"),
)


def own_folder() -> str:
    return os.environ.get(HOME_VARIABLE) or "~/.pi/agent"


def _usual_homes() -> list[str]:
    """Return Pi's own folder, and any to which the person has moved its sessions."""
    home = own_folder()
    moved = [os.environ.get(SESSIONS_VARIABLE, "")]
    with suppress(OSError):
        settings_file = Path(home, "settings.json").expanduser()
        settings = mapping(parse_json(settings_file.read_text("utf-8", "replace")))
        moved.append(text(settings.get("sessionDir")))
    return [home, *(path for path in moved if os.path.isabs(os.path.expanduser(path)))]


def _recognises(path: str) -> bool:
    return has_any(path, _SIGNS)


def _open(home: Home) -> Source:
    from codex_browser.sources.pi.source import PiSource

    return PiSource(home)


DRIVER = Driver(AGENT, _usual_homes, _recognises, _open, in_profile=".pi/agent")
