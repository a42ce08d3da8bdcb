"""Maps the absolute paths in a session to a repository, which may have moved since."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from codex_browser.base.recorded_paths import comparable_path, is_within, pure_path, relative
from codex_browser.base.repos import remote_name, repository_at
from codex_browser.changes.git import Git, GitError, open_repository
from codex_browser.model import FileChange, Session

# Where agents and people keep worktrees within a repository. This still matches a removed one.
_WORKTREE_FOLDER = re.compile(r"(?:(?:.*/)?\.[\w-]+/worktrees|\.worktrees)/[^/]+(?=/|$)")


def relative_change(change: FileChange, root: str | None) -> FileChange:
    old_path = change.old_path and relative(change.old_path, root)
    return change._replace(path=relative(change.path, root), old_path=old_path)


def is_in_tree(change: FileChange) -> bool:
    """Return whether a git tree can hold the change's paths. Nothing else goes into a worktree."""
    paths = [pure_path(path) for path in (change.path, change.old_path) if path is not None]
    parts = {part.lower() for path in paths for part in path.parts}
    inside = all(path.parts and not path.anchor and "\0" not in str(path) for path in paths)
    return inside and not parts & {"..", ".git"}


def nested_checkout(path: str, root: str) -> str | None:
    """Return the worktree below `root` that a path is in, or was in until that was removed."""
    if not is_within(path, root):
        return None
    if match := _WORKTREE_FOLDER.match(relative(path, root)):
        return str(pure_path(root) / match[0])
    for folder in (pure_path(path), *pure_path(path).parents):
        if folder == pure_path(root):
            break
        if _is_linked_worktree(str(folder)):
            return str(folder)
    return None


def _is_linked_worktree(folder: str) -> bool:
    # A submodule has a `.git` file too, but that points into `modules`.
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
    """Return where the repository that is now at `root` was when the session ran in `cwd`."""
    folders = [str(folder) for folder in (pure_path(cwd), *pure_path(cwd).parents)]
    for folder in folders:
        if comparable_path(folder) == comparable_path(root):
            return nested_checkout(cwd, folder) or folder
    # It was moved: the right root is the one from which the edited files are found.
    edited = {change.old_path or change.path for change in changes if change.status != "A"}
    in_tree = set(git.text("ls-tree", "-r", "-t", "-z", "--name-only", tree).split("\0"))

    def count_edited_files(folder: str) -> int:
        return sum(relative(path, folder) in in_tree for path in edited)

    parents = [folder for folder in folders[1:] if relative(cwd, folder) in in_tree]
    return max([folders[0], *parents], key=count_edited_files)


@cache
def in_scope(scope: str, directory: str) -> Callable[[Session], bool]:
    """Return a test of whether a session ran in this "directory", or in its "repository".

    A repository includes its worktrees, and its clones, which are known by their remote.
    """
    here = os.path.realpath(directory)
    real = cache(comparable_path)
    if scope == "directory":
        return lambda session: real(session.cwd or os.sep) == real(here)
    roots, remotes = _roots_and_remotes(here)
    prefixes = tuple(os.path.join(real(root), "") for root in roots)
    repository = repository_at(here)

    def belongs(session: Session) -> bool:
        if session.remote in remotes or (repository and session.repo_id == repository.id):
            return True
        return f"{real(session.cwd or os.sep)}{os.sep}".startswith(prefixes)

    return belongs


def _roots_and_remotes(directory: str) -> tuple[list[str], set[str]]:
    """Return the local checkouts of a directory's repository, and the names its clones use."""
    roots = [directory]
    remotes: set[str] = set()
    with suppress(GitError):
        repository = open_repository(directory)
        roots += repository.worktrees()
        settings = repository.git.text("config", "--get-regexp", r"^remote\..*\.url$", ok=(0, 1))
        urls = [line.partition(" ")[2] for line in settings.split("\n") if line]
        roots += filter(os.path.isabs, urls)
        remotes = set(map(remote_name, [*urls, *roots]))
    return roots, remotes
