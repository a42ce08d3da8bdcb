"""A worktree such as a job or a rewind makes."""

from pathlib import Path

from codex_browser.sources import own_worktrees
from tests.support.git import git


def our_worktree(checkout, name="work"):
    root = Path.home() / "worktrees" / name
    git(checkout, "worktree", "add", "--detach", str(root))
    return own_worktrees.register(str(root), str(checkout))
