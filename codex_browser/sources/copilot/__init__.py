"""GitHub Copilot CLI: a folder for each session, and the `copilot` program."""

import os

from codex_browser.model import Agent, Home
from codex_browser.sources.protocol import Driver, Source, has_any

HOME_VARIABLE = "COPILOT_HOME"
_SIGNS = ("session-state/*/workspace.yaml", "session-state/*/events.jsonl", "session-state/*.jsonl")

AGENT = Agent(
    name="copilot",
    title="Copilot CLI",
    program="copilot",
    how_to_install="Install it with: npm install -g @github/copilot",
    gauge_note="The window is the most that Copilot CLI lets a prompt take. "
    "For early releases it is taken from the list of prices.",
    window_from_price_list=True,
    records_commit=True,
)


def _usual_homes() -> list[str]:
    return [os.environ.get(HOME_VARIABLE) or "~/.copilot"]


def _recognises(path: str) -> bool:
    return has_any(path, _SIGNS)


def _open(home: Home) -> Source:
    from codex_browser.sources.copilot.source import CopilotSource

    return CopilotSource(home)


DRIVER = Driver(AGENT, _usual_homes, _recognises, _open, in_profile=".copilot")
