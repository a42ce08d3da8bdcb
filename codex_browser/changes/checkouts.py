"""From the absolute paths in a session to paths in a repository that may have moved since."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from codex_browser.base.paths import comparable_path, pure_path, relative
from codex_browser.base.repos import remote_name, repository_at
from codex_browser.changes.git import Git, GitError, open_repository
from codex_browser.model import FileChange, Session

# Where agents and people keep worktrees within a repository. It tells even once they are removed.
_WORKTREE_FOLDER = re.compile(r"(?:(?:.*/)?\.[\w-]+/worktrees|\.worktrees)/[^/]+(?=/|$)")


def relative_change(change: FileChange, root: str | None) -> FileChange:
    old_path = change.old_path and relative(change.old_path, root)
    return change._replace(path=relative(change.path, root), old_path=old_path)


def is_in_tree(change: FileChange) -> bool:
    """Whether git can hold it. Nothing else is ever written to a worktree."""
    paths = [pure_path(path) for path in (change.path, change.old_path) if path is not None]
    parts = {part.lower() for path in paths for part in path.parts}
    inside = all(path.parts and not path.anchor and "\0" not in str(path) for path in paths)
    return inside and not parts & {"..", ".git"}


def is_within(path: str, folder: str) -> bool:
    return pure_path(path).is_relative_to(pure_path(folder))


def nested_checkout(path: str, root: str) -> str | None:
    """Return the worktree below `root` that a path is in, or was in until that was removed."""
    if not is_within(path, root):
        return None
    if found := _WORKTREE_FOLDER.match(relative(path, root)):
        return str(pure_path(root) / found[0])
    for folder in (pure_path(path), *pure_path(path).parents):
        if folder == pure_path(root):
            break
        if _is_linked_worktree(str(folder)):
            return str(folder)
    return None


def _is_linked_worktree(folder: str) -> bool:
    """A submodule has a `.git` file too, but that points into `modules`."""
    try:
        with open(os.path.join(folder, ".git"), "rb") as pointer:
            return b"/worktrees/" in pointer.readline()
    except (OSError, ValueError):
        return False


def path_in_worktree(path: str, root: str) -> str | None:
    """Return a path as the nested worktree that it is in knows it. It may be relative to `root`."""
    whole = str(pure_path(root) / pure_path(path))
    checkout = nested_checkout(whole, root)
    return relative(whole, checkout) if checkout else None


def is_visitor(cwd: str | None, root: str, changes: Iterable[FileChange]) -> bool:
    """Return whether a session that ran outside the repository, such as above it, worked on it."""
    if not cwd or is_within(cwd, root):
        return False
    if any(is_within(change.path, root) for change in changes):
        return True
    return is_within(root, cwd) and not nested_checkout(root, cwd)


def recorded_root(cwd: str, root: str, git: Git, tree: str, changes: Iterable[FileChange]) -> str:
    """Where the repository that is now at `root` was when the session ran in `cwd`."""
    candidates = [str(each) for each in (pure_path(cwd), *pure_path(cwd).parents)]
    for candidate in candidates:
        if comparable_path(candidate) == comparable_path(root):
            return nested_checkout(cwd, candidate) or candidate
    # It was moved: the right root is the one from which the edited files are found.
    edited = {change.old_path or change.path for change in changes if change.status != "A"}
    known = set(git.text("ls-tree", "-r", "-t", "-z", "--name-only", tree).split("\0"))
    possible = [
        each for each in candidates if relative(cwd, each) in known or each == candidates[0]
    ]
    return max(possible, key=lambda each: sum(relative(path, each) in known for path in edited))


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
