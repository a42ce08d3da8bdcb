"""A branch of our own, in a worktree of its own. No other branch or checkout is written to."""

import os
from contextlib import suppress

from codex_browser.changes.diffs import FileDiff, compare
from codex_browser.changes.git import Git, GitError, open_repository
from codex_browser.storage import same_file

_FALLBACK_IDENTITY = {"NAME": "codex-browser", "EMAIL": "codex-browser@localhost"}


def ensure_worktree(repo: str, base: str, branch: str, directory: str) -> None:
    """Makes it, or finishes what a kill cut short. Nothing else may be at work in it."""
    git = open_repository(repo).git
    if not _exists(git, branch):
        git("branch", "--no-track", "--", branch, base)
    if not os.path.exists(os.path.join(directory, ".git")):
        # Twice forced, for the record that git keeps of one whose folder was removed.
        git("worktree", "add", "--quiet", "--no-checkout", "-ff", "--", directory, branch)
    git = _git_in(directory, branch)
    index = git.text("rev-parse", "--path-format=absolute", "--git-path", "index")
    with suppress(FileNotFoundError):
        os.unlink(f"{index}.lock")
    if not os.path.exists(index):
        git("read-tree", "--reset", "-u", "HEAD")


def commit_all(directory: str, branch: str, message: str) -> None:
    """Does nothing if nothing has changed."""
    git = _git_in(directory, branch)
    git("add", "--all")
    if git("diff-index", "--cached", "--name-only", "HEAD"):
        _with_identity(git)("commit", "--quiet", "--no-gpg-sign", "--file=-", feed=message.encode())


def discard_changes(directory: str, branch: str) -> None:
    """Those since the last commit. Ignored files stay."""
    git = _git_in(directory, branch)
    git("reset", "--quiet", "--hard")
    git("clean", "--quiet", "--force", "-d")


def remove_worktree(repo: str, directory: str) -> None:
    """The branch stays. Git refuses if anything but ignored files would be lost."""
    open_repository(repo).git("worktree", "remove", "--", directory)


def changed_files(repo: str, base: str, branch: str) -> list[FileDiff]:
    git = open_repository(repo).git
    return compare(git, base, f"refs/heads/{branch}") if _exists(git, branch) else []


def diff(repo: str, base: str, branch: str) -> str:
    git = open_repository(repo).git
    if not _exists(git, branch):
        return ""
    patch = git("diff-tree", "--patch", "--find-renames", base, f"refs/heads/{branch}", "--")
    return patch.decode(errors="replace")


def _exists(git: Git, branch: str) -> bool:
    return bool(git("rev-parse", "--quiet", "--verify", f"refs/heads/{branch}", ok=(0, 1)))


def _git_in(directory: str, branch: str) -> Git:
    """An agent may have switched the branch, or removed what ties the folder to its repository."""
    repository = open_repository(directory)
    head = repository.git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
    if not same_file(repository.root, directory) or head != f"refs/heads/{branch}":
        raise GitError(f"{directory} is no longer on the branch {branch}. Switch it back.")
    return repository.git


def _with_identity(git: Git) -> Git:
    if all(git("config", f"user.{key}", ok=(0, 1)) for key in ("name", "email")):
        return git
    identity = {
        f"GIT_{who}_{key}": value
        for who in ("AUTHOR", "COMMITTER")
        for key, value in _FALLBACK_IDENTITY.items()
    }
    return Git(git.directory, {**git.env, **identity})
