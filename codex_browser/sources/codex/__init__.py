"""OpenAI's Codex CLI: rollout files, the databases beside them, and the `codex` program."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from codex_browser.model import Agent, Home
from codex_browser.sources.protocol import Driver, Source

# Codex leaves the system prompt and tool definitions out of its gauge, as this many tokens.
BASELINE_TOKENS = 12_000
_OWN_SIGNS = ("archived_sessions", "session_index.jsonl")
_COMMON_SIGNS = ("sessions", "config.toml")
_FILES_LOOKED_AT = 200


def _gauge(tokens: int, window: int) -> int:
    room = window - BASELINE_TOKENS
    used = max(0, tokens - BASELINE_TOKENS)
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
    """Return True for a Codex home. Other agents have `sessions` or `config.toml` too."""
    if any(os.path.exists(os.path.join(path, sign)) for sign in _OWN_SIGNS):
        return True
    if not any(os.path.exists(os.path.join(path, sign)) for sign in _COMMON_SIGNS):
        return False
    is_empty = True
    for file in islice(_files_under(os.path.join(path, "sessions")), _FILES_LOOKED_AT):
        if _is_rollout(file):
            return True
        is_empty = False
    return is_empty


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders.sort()  # the years come first
        for name in names:
            if not name.startswith("."):
                yield os.path.join(parent, name)


def _is_rollout(path: str) -> bool:
    if "rollout-" in os.path.basename(path):
        return True
    from codex_browser.sources.codex.rollout.records import is_rollout  # most homes can spare it

    with suppress(OSError):
        if path.endswith(".jsonl") and os.path.isfile(path):
            with open(path, "rb") as stream:
                return is_rollout(stream, path)
    return False


def _open(home: Home) -> Source:
    from codex_browser.sources.codex.source import CodexSource

    return CodexSource(home)


def _sandbox_prefix(program: str, writable: Sequence[str], empty_home: str) -> list[str]:
    """Return the words that run a command in Codex's sandbox.

    An empty home keeps the user's Codex settings from widening the profile.
    """
    rules = ['":root"="read"']
    for path in writable:
        rules.append(f'{json.dumps(path, ensure_ascii=False)}="write"')
    profile = "permissions.checks={filesystem={" + ",".join(rules) + "},network={enabled=true}}"
    words = ["env", f"CODEX_HOME={empty_home}", program, "sandbox"]
    return [*words, "--config", profile, "--permission-profile", "checks", "--"]


DRIVER = Driver(
    AGENT, _usual_homes, _recognises, _open, in_profile=".codex", sandbox_prefix=_sandbox_prefix
)
