"""Anthropic's Claude Code: transcripts, the files beside them, and the `claude` program."""

import os

from codex_browser.model import Agent, Home
from codex_browser.sources.protocol import Driver, Source

HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
DEFAULT_HOME = "~/.claude"
SETTINGS_FILE = "settings.json"

AGENT = Agent(
    name="claude-code",
    title="Claude Code",
    program="claude",
    how_to_install="Install it (npm install -g @anthropic-ai/claude-code).",
    fork_argument="--fork-session",
    usual_providers=("anthropic",),
    gauge_note="Claude Code does not record the window, so it is estimated from the model's name. "
    "The gauge is that of its status line; it compacts before the window is full.",
)


def _usual_homes() -> list[str]:
    return [os.environ.get(HOME_VARIABLE) or DEFAULT_HOME]


def _recognises(path: str) -> bool:
    """Return whether a folder is Claude Code's home. `projects` alone is too common a name."""
    projects = os.path.join(path, "projects")
    if not os.path.isdir(projects):
        return False
    signs = (SETTINGS_FILE, ".claude.json", "shell-snapshots", "todos", "file-history")
    if any(os.path.exists(os.path.join(path, sign)) for sign in signs):
        return True
    try:
        return any(name.startswith("-") or name[1:3] == "--" for name in os.listdir(projects))
    except OSError:
        return False


def _open(home: Home) -> Source:
    from codex_browser.sources.claude.source import ClaudeSource

    return ClaudeSource(home)


DRIVER = Driver(AGENT, _usual_homes, _recognises, _open, in_profile=".claude")
