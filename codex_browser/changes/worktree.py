"""A new git worktree that holds one state of a timeline."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from codex_browser.changes.git import Git, GitError, Repository, in_work_tree, open_repository
from codex_browser.changes.steps import State
from codex_browser.changes.trees import changed_blobs


def free_branch(repository: Repository, name: str) -> str:
    listed = repository.git.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    taken = listed.split()
    names = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
    return next(each for each in names if each not in taken)


@contextmanager
def new_worktree(
    repository: Repository, scratch: Git, state: State, directory: str, branch: str
) -> Iterator[None]:
    """What was not committed then is not committed here. If the block fails, all is undone."""
    if os.path.lexists(directory) and (not os.path.isdir(directory) or os.listdir(directory)):
        raise GitError(f"{directory} already exists. Name a new or empty directory.")
    if not (head := state.head or repository.head()):
        raise GitError("The repository has no commit to start a worktree from.")
    git, outermost = repository.git, directory
    existed = os.path.isdir(directory)
    while not os.path.lexists(os.path.dirname(outermost)):
        outermost = os.path.dirname(outermost)
    git("branch", "--no-track", "--", branch, head)
    try:
        git("worktree", "add", "--quiet", "--no-checkout", "--", directory, branch)
        _keep_private(repository, directory)
        open_repository(directory).git("read-tree", "--reset", "-u", head)
        _write_differences(in_work_tree(scratch, directory), head, state)
        yield
    except BaseException:
        with suppress(GitError):
            git("worktree", "remove", "--force", "--", directory)
        with suppress(GitError):
            git("branch", "-D", "--", branch)
        shutil.rmtree(outermost, ignore_errors=True)
        if existed:
            os.makedirs(directory, exist_ok=True)
        raise


def _keep_private(repository: Repository, directory: str) -> None:
    """Checkpoints hold private files where others cannot read the repository."""
    mode = stat.S_IMODE(os.stat(directory).st_mode)
    for everything in (stat.S_IRWXG, stat.S_IRWXO):
        if not repository.readers & everything:
            mode &= ~everything
            os.chmod(directory, mode)


def _write_differences(git: Git, head: str, state: State) -> None:
    blobs = changed_blobs(git, head, state.tree)
    gone = [path for path, blob in blobs.items() if blob is None]
    for path in gone:
        full = os.path.join(git.directory, path)
        with suppress(OSError):  # a submodule's empty directory, or a folder with more in it
            os.unlink(full)
            os.removedirs(os.path.dirname(full))
    git("read-tree", state.tree)
    names = b"".join(os.fsencode(path) + b"\0" for path, blob in blobs.items() if blob)
    git("checkout-index", "--force", "-z", "--stdin", feed=names)
    if state.verbatim:
        git("read-tree", state.verbatim)
        git("checkout-index", "--force", "--all")
