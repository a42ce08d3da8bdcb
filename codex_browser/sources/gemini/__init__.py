"""Gemini CLI: a folder of session files for each project, and the `gemini` program."""

import os

from codex_browser.model import Agent, Home
from codex_browser.sources.protocol import Driver, Source, has_any

HOME_VARIABLE = "GEMINI_CLI_HOME"  # names the folder above `.gemini`
_SIGNS = ("tmp/*/.project_root", "tmp/*/chats/session-*")

AGENT = Agent(
    name="gemini",
    title="Gemini CLI",
    program="gemini",
    how_to_install="Install it with: npm install -g @google/gemini-cli",
    gauge_note="Gemini CLI does not record the window, so it is taken from the list of prices.",
    window_from_price_list=True,
    fork_argument="--session-file",
)


def _usual_homes() -> list[str]:
    return [os.path.join(os.environ.get(HOME_VARIABLE) or "~", ".gemini")]


def _recognises(path: str) -> bool:
    return has_any(path, _SIGNS)


def _open(home: Home) -> Source:
    from codex_browser.sources.gemini.source import GeminiSource

    return GeminiSource(home)


DRIVER = Driver(AGENT, _usual_homes, _recognises, _open, in_profile=".gemini")
