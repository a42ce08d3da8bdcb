"""Removing the handoffs, checkpoints and temporary files that erased sessions leave."""

import os
import time
from contextlib import suppress
from pathlib import Path

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import drafts_in
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.changes.checkpoints import drop_checkpoints, read_checkpoints, repositories
from codex_browser.handoffs.vault import open_vault, own_vault, remove_handoff
from codex_browser.model import Home

_SAVE_SECONDS = 3  # a save that is under way has moved its temporary file by then


def remove_handoffs(home: Home, ids: set[str]) -> list[str]:
    own = own_vault(home)
    in_use = open_vault(home)
    for path in [path for session_id in ids for path in own.handoffs(session_id)]:
        with suppress(OSError):  # then it is named below
            remove_handoff(path)
    left = {
        path for vault in {own, in_use} for session_id in ids for path in vault.handoffs(session_id)
    }
    return [f"Left in your vault: {path}" for path in sorted(left)]


def remove_killed_saves(home: Home) -> None:
    """Remove the temporary files that killed saves left, since any may quote a session."""
    data = Path(home.data)
    folders = (data.parent, data, data / "states", *own_vault(home).path.glob("*/handoffs"))
    drafts = [draft for folder in folders for draft in drafts_in(folder)]
    deadline = time.monotonic() + _SAVE_SECONDS
    for draft in drafts:
        with suppress(OSError):
            while time.time() - os.lstat(draft).st_mtime < _SAVE_SECONDS:
                if time.monotonic() > deadline:  # its time is in the future
                    break
                time.sleep(0.05)
            os.unlink(draft)


def remove_checkpoints(home: IndexedHome, ids: set[str], directories: set[str]) -> list[str]:
    notes = []
    searched = set(directories)
    gone = sorted(directory for directory in directories if not os.path.isdir(directory))
    if gone:  # a removed worktree leaves its checkpoints in the repository
        searched |= {session.cwd for session in home.sessions.values() if session.cwd}
        more = f" and {plural(len(gone) - 1, 'other folder')}" if gone[1:] else ""
        notes.append(
            f"Cannot find {gone[0]}{more}. Any checkpoints made there were dropped only from "
            "repositories that other sessions ran in."
        )
    for repository in repositories(searched):
        try:
            theirs = [
                checkpoint
                for checkpoint in read_checkpoints(repository)
                if checkpoint.session in ids
            ]
            drop_checkpoints(repository, theirs)
        except BrowserError as error:
            notes.append(f"Checkpoints may be left in {repository.root}: {error}")
    return notes
