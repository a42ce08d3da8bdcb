"""OpenCode: its database or JSON files, its snapshots, and the `opencode` program."""

import os

from codex_browser.model import Agent, Home
from codex_browser.sources.opencode.storage_layout import database_paths, usual_home
from codex_browser.sources.protocol import Driver, Source

AGENT = Agent(
    name="opencode",
    title="OpenCode",
    program="opencode",
    how_to_install="Install it with: npm install -g opencode-ai",
    fork_argument="--fork",
    usual_providers=("anthropic", "openai"),
    gauge_note="Like OpenCode, the gauge counts every token of the last reply. Sessions do not "
    "record their window, so it is the one that OpenCode's settings give the model today.",
)


def _recognises(path: str) -> bool:
    return bool(database_paths(path)) or os.path.isdir(os.path.join(path, "storage", "session"))


def _open(home: Home) -> Source:
    from codex_browser.sources.opencode.source import OpenCodeSource

    return OpenCodeSource(home)


DRIVER = Driver(
    AGENT, lambda: [usual_home()], _recognises, _open, in_profile=".local/share/opencode"
)
