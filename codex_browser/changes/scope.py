"""Which sessions belong to the directory, or the repository, that the person is in."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from codex_browser.base.paths import comparable_path
from codex_browser.base.repos import remote_name, repository_at
from codex_browser.changes.git import GitError, open_repository
from codex_browser.model import Session


@cache
def in_scope(scope: str, directory: str) -> Callable[[Session], bool]:
    """A "repository" takes in its worktrees, and its clones by their remote."""
    here, real = os.path.realpath(directory), cache(comparable_path)
    if scope == "directory":
        return lambda session: real(session.cwd or os.sep) == real(here)
    roots, remotes = [here], set()
    with suppress(GitError):
        git = open_repository(here).git
        listed = git.text("worktree", "list", "--porcelain").split("\n")
        roots += [line.removeprefix("worktree ") for line in listed if line.startswith("worktree ")]
        urls = git.text("config", "--get-regexp", r"^remote\..*\.url$", ok=(0, 1)).split("\n")
        places = [line.partition(" ")[2] for line in urls if line]
        roots += filter(os.path.isabs, places)
        remotes = set(map(remote_name, [*places, *roots]))
    prefixes = tuple(os.path.join(real(root), "") for root in roots)
    repository = repository_at(here)

    def belongs(session: Session) -> bool:
        if session.remote in remotes or (repository and session.repo_id == repository.id):
            return True
        return f"{real(session.cwd or os.sep)}{os.sep}".startswith(prefixes)

    return belongs
