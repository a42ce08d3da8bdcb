"""From the absolute paths in a session to paths in a repository that may have moved since."""

from collections.abc import Iterable

from codex_browser.changes.git import Git
from codex_browser.model import FileChange
from codex_browser.paths import comparable_path, pure_path, relative


def relative_change(change: FileChange, root: str | None) -> FileChange:
    old_path = change.old_path and relative(change.old_path, root)
    return change._replace(path=relative(change.path, root), old_path=old_path)


def is_in_tree(change: FileChange) -> bool:
    """Whether git can hold it. Nothing else is ever written to a worktree."""
    paths = [pure_path(path) for path in (change.path, change.old_path) if path is not None]
    parts = {part.lower() for path in paths for part in path.parts}
    inside = all(path.parts and not path.anchor and "\0" not in str(path) for path in paths)
    return inside and not parts & {"..", ".git"}


def recorded_root(cwd: str, root: str, git: Git, tree: str, changes: Iterable[FileChange]) -> str:
    """Where the repository that is now at `root` was when the session ran in `cwd`."""
    candidates = [str(each) for each in (pure_path(cwd), *pure_path(cwd).parents)]
    for candidate in candidates:
        if comparable_path(candidate) == comparable_path(root):
            return candidate
    # It was moved: the right root is the one from which the edited files are found.
    edited = {change.old_path or change.path for change in changes if change.status != "A"}
    known = set(git.text("ls-tree", "-r", "-t", "-z", "--name-only", tree).split("\0"))
    possible = [
        each for each in candidates if relative(cwd, each) in known or each == candidates[0]
    ]
    return max(possible, key=lambda each: sum(relative(path, each) in known for path in edited))
