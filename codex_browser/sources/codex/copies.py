"""Keeping the copies of a rollout apart when they are moved into or out of the archive."""

import os
from collections.abc import Sequence
from itertools import count

from codex_browser.model import Home


def on_side(home: Home, paths: Sequence[str], archived: bool) -> list[str]:
    archive = os.path.join(home / "archived_sessions", "")
    return [path for path in paths if path.startswith(archive) == archived]


def make_way(home: Home, paths: Sequence[str], archived: bool) -> list[str]:
    """Number each twin that the move would overwrite, and return their new paths."""
    arriving = {os.path.basename(path) for path in on_side(home, paths, not archived)}
    taken = set(map(os.path.basename, paths))
    renamed = []
    for twin in on_side(home, paths, archived):
        folder, name = os.path.split(twin)
        if name in arriving:
            numbered = (name.replace(".jsonl", f" ({n}).jsonl", 1) for n in count(1))
            free = next(each for each in numbered if each not in taken)
            taken.add(free)
            renamed.append(os.path.join(folder, free))
            os.rename(twin, renamed[-1])
    return renamed
