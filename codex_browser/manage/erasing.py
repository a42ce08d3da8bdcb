"""Removing every trace of sessions from our files, and naming those that are not ours to remove."""

import os
from collections.abc import Sequence

from codex_browser.changes.checkpoints import drop_checkpoints, read_checkpoints, repositories
from codex_browser.codex.home import Home
from codex_browser.index.sync import update
from codex_browser.model import Session
from codex_browser.notes.vault import open_vault, own_vault

_KEPT_BY_CODEX = {
    "history.jsonl": "prompts typed in its terminal",
    "session_index.jsonl": "names",
    "memories": "until its next consolidation, or longer",
    "shell_snapshots": "after a crash",
}


def erase_traces(home: Home, sessions: Sequence[Session]) -> list[str]:
    """For sessions whose rollouts are gone. Returns where their text may still be."""
    ids = {session.id for session in sessions}
    update(home, erase=True)
    for repository in repositories(session.cwd for session in sessions):
        drop_checkpoints(repository, [c for c in read_checkpoints(repository) if c.session in ids])
    for path in own_vault(home).handoffs():
        if any(each in path.name for each in ids):
            path.unlink()
    kept = [
        f"{name} ({what})" for name, what in _KEPT_BY_CODEX.items() if os.path.exists(home / name)
    ]
    places = ", ".join([*kept, "its logs and the free pages of its databases"])
    notes = [
        f"Codex itself may still keep text in {home.path}: {places}; and in forks that copied it."
    ]
    theirs = [
        path for path in open_vault(home).handoffs() if any(each in path.name for each in ids)
    ]
    return notes + [f"Left in your vault: {path}" for path in theirs]
