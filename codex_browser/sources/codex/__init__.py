"""OpenAI's Codex CLI: rollout files, the databases beside them, and the `codex` program."""

import os

from codex_browser.model import Agent, Home
from codex_browser.sources.base import Driver, Source

# Codex leaves the system prompt and tool definitions out of its gauge, as this many tokens.
BASELINE_TOKENS = 12_000


def _gauge(tokens: int, window: int) -> int:
    room, used = window - BASELINE_TOKENS, max(0, tokens - BASELINE_TOKENS)
    return int(100 * max(0, room - used) / room + 0.5) if room > 0 else 0


AGENT = Agent(
    name="codex",
    title="Codex",
    program="codex",
    how_to_install="Install it (npm install -g @openai/codex), or name it with --codex PATH.",
    records_commit=True,
    fork_argument="fork",
    usual_providers=("openai",),
    gauge=_gauge,
    gauge_note=f"Like Codex, the gauge takes a fixed {BASELINE_TOKENS:,} tokens off both sides. "
    "The window is what Codex lets a session use, normally 95% of the model's.",
)


def _usual_homes() -> list[str]:
    return [os.environ.get("CODEX_HOME") or "~/.codex"]


def _recognises(path: str) -> bool:
    signs = ("sessions", "archived_sessions", "config.toml", "session_index.jsonl")
    return any(os.path.exists(os.path.join(path, sign)) for sign in signs)


def _open(home: Home) -> Source:
    from codex_browser.sources.codex.source import CodexSource

    return CodexSource(home)


DRIVER = Driver(AGENT, _usual_homes, _recognises, _open, in_profile=".codex")
