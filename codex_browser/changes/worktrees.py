"""Making and removing git worktrees, each on a branch of its own.

`new_worktree` is for a person, and leaves nothing behind if it fails. `ensure_worktree` is for a
job. Either can be run again after a kill.
"""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base import stored_file
from codex_browser.base.files import APP_NAME, exclusively, private_folder, replace_file, same_file
from codex_browser.base.processes import using_folder
from codex_browser.changes.git import (
    Git,
    GitError,
    Repository,
    changed_blobs,
    in_work_tree,
    open_repository,
    split_fields,
)
from codex_browser.changes.steps import State


def same_place_in(worktree: str, directory: str, repository: Repository) -> str:
    """Return a worktree's counterpart of a directory in the checkout, or else its top."""
    below = os.path.relpath(os.path.realpath(directory), repository.root)
    inside = os.path.normpath(os.path.join(worktree, below))
    if below.startswith("..") or not os.path.isdir(inside):
        return worktree
    return inside


def free_branch(repository: Repository, name: str) -> str:
    """Return the name, or the first of `name-2`, `name-3`… that no branch has."""
    listed = repository.git.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    taken = listed.split()
    branch = name
    attempt = 1
    while branch in taken:
        attempt += 1
        branch = f"{name}-{attempt}"
    return branch


class _Unfinished(Struct, frozen=True):
    """A worktree that is being made. If its note outlasts the command, that was killed."""

    branch: str
    head: str
    tree: str
    has_files: bool = False


def _note_path(directory: str) -> Path:
    name = hashlib.sha256(os.fsencode(directory)).hexdigest()[:16]
    return Path(platformdirs.user_state_dir(APP_NAME), "worktrees", f"{name}.json")


def _unfinished(repository: Repository, directory: str) -> _Unfinished | None:
    """Return the note of a worktree that a kill cut short, unless its branch has moved since."""
    try:
        note = stored_file.load(_note_path(directory), _Unfinished)
    except (OSError, ValueError):
        return None
    return note if _tip(repository.git, note.branch) == note.head else None


def unfinished_branch(repository: Repository, directory: str) -> str | None:
    """Return the branch of the worktree that `new_worktree` would finish in this directory."""
    note = _unfinished(repository, directory)
    return note.branch if note else None


@contextmanager
def new_worktree(
    repository: Repository, scratch: Git, state: State, directory: str, branch: str
) -> Iterator[None]:
    """Make a worktree in this state on a new branch, and undo it all if the block fails.

    What was not committed then is not committed here. If the same call was killed before, its
    worktree is finished, and is never undone: a person may have worked in it since.
    """
    if not (head := state.head or repository.head()):
        raise GitError("The repository has no commit to start a worktree from.")
    note = _Unfinished(branch, head, state.tree)
    path = _note_path(directory)
    with ExitStack() as stack:
        stack.enter_context(exclusively(os.path.join(private_folder(str(path.parent)), "lock")))
        earlier = _unfinished(repository, directory)
        is_retry = earlier in (note, replace(note, has_files=True))
        if earlier and is_retry and _is_begun(directory):
            note = earlier
            if not note.has_files:
                _require_no_work_at_risk(in_work_tree(scratch, directory), note, state)
        else:
            if is_retry:
                _discard_unbegun(repository.git, directory, branch)
            stack.enter_context(_added(repository, directory, note))
        if not note.has_files:
            _finish_checkout(git_on_branch(directory, branch))
            _write_differences(in_work_tree(scratch, directory), head, state)
            stored_file.save(path, replace(note, has_files=True))
        yield
        path.unlink()


def _is_begun(directory: str) -> bool:
    return os.path.isdir(directory) and any(name != ".git" for name in os.listdir(directory))


def _require_no_work_at_risk(git: Git, note: _Unfinished, state: State) -> None:
    """Raise if finishing the worktree would replace a file that someone has written since."""
    at_risk = set(changed_blobs(git, note.head, state.tree))
    if not _is_checked_out(git_on_branch(git.directory, note.branch)):
        at_risk |= _files_of(git, note.head)
    if state.verbatim:
        at_risk |= _files_of(git, state.verbatim)
    for tree in filter(None, (note.head, state.tree, state.verbatim)):
        git("read-tree", tree)
        changed = split_fields(git("ls-files", "--modified", "-z"))
        at_risk -= _files_of(git, tree).difference(changed)
    for name in sorted(at_risk):
        path = os.path.join(git.directory, name)
        if os.path.isfile(path) or os.path.islink(path):
            raise GitError(f"Finishing the worktree would replace {path}. Move that away first.")


def _files_of(git: Git, tree: str) -> set[str]:
    return set(split_fields(git("ls-tree", "-r", "--name-only", "-z", tree)))


def _discard_unbegun(git: Git, directory: str, branch: str) -> None:
    """Remove a worktree that has no file yet, and its branch. Git may have been killed too."""
    with suppress(OSError):
        Path(directory, ".git").unlink(missing_ok=True)
        os.rmdir(directory)
    with suppress(GitError):  # twice forced, since git locks one while it adds it
        git("worktree", "remove", "--force", "--force", "--", directory)
    git("branch", "-D", "--", branch)


@contextmanager
def _added(repository: Repository, directory: str, note: _Unfinished) -> Iterator[None]:
    """Add a branch and its worktree, still without files. Remove both if the block fails."""
    if os.path.lexists(directory) and (not os.path.isdir(directory) or os.listdir(directory)):
        raise GitError(f"{directory} already exists. Name a new or empty directory.")
    if has_branch(repository.git, note.branch):
        raise GitError(f"There is a branch {note.branch} already.")
    git = repository.git
    outermost = directory
    existed = os.path.isdir(directory)
    while not os.path.lexists(os.path.dirname(outermost)):
        outermost = os.path.dirname(outermost)
    stored_file.save(_note_path(directory), note)
    _add_branch(git, note.branch, note.head)
    try:
        _add_worktree(git, directory, note.branch)
        _keep_private(repository, directory)
        yield
    except BaseException:
        with suppress(GitError):
            remove_worktree(repository.root, directory)
        with suppress(GitError):
            git("branch", "-D", "--", note.branch)
        _note_path(directory).unlink(missing_ok=True)
        shutil.rmtree(outermost, ignore_errors=True)
        if existed:
            os.makedirs(directory, exist_ok=True)
        raise


def _keep_private(repository: Repository, directory: str) -> None:
    """Close a worktree to those who cannot read the repository: it may hold private files."""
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


def ensure_worktree(repo: str, base: str, branch: str, directory: str) -> None:
    """Make the worktree, or finish what a kill cut short. Nothing else may be at work in it."""
    git = open_repository(repo).git
    if not has_branch(git, branch):
        _add_branch(git, branch, base)
    if not os.path.exists(os.path.join(directory, ".git")):
        # Twice forced, for the record that git keeps of one whose folder was removed.
        _add_worktree(git, directory, branch, "-ff")
    else:
        _reconnect(git, directory)
    _finish_checkout(git_on_branch(directory, branch))


def _finish_checkout(git: Git) -> None:
    if not _is_checked_out(git):
        git("read-tree", "--reset", "-u", "HEAD")


def _is_checked_out(git: Git) -> bool:
    """Return whether a worktree has an index, which git writes after the last of its files."""
    index = git.text("rev-parse", "--path-format=absolute", "--git-path", "index")
    lock = Path(f"{index}.lock")
    # The git of a killed command goes on by itself, unless it was killed too.
    while lock.exists() and using_folder("git", os.path.realpath(lock.parent)):
        time.sleep(0.1)
    lock.unlink(missing_ok=True)
    return os.path.exists(index)


def _reconnect(git: Git, directory: str) -> None:
    """Point a worktree and its repository at each other again, after either has moved.

    `git worktree repair` would go to the old repository, if that was copied and is still there.
    """
    common = git.text("rev-parse", "--path-format=absolute", "--git-common-dir")
    pointer = Path(directory).resolve() / ".git"
    if not pointer.is_file():
        return
    for backlink in Path(common).glob("worktrees/*/gitdir"):
        record = backlink.parent
        known = record / os.fsdecode(backlink.read_bytes()).strip()
        if known.parts[-3:] != pointer.parts[-3:]:  # which include the job's id
            continue
        for path, line in ((pointer, f"gitdir: {record}\n"), (backlink, f"{pointer}\n")):
            if path.read_bytes() != os.fsencode(line):
                replace_file(str(path), os.fsencode(line))


def remove_worktree(repo: str, directory: str) -> None:
    """Delete the worktree with all that is in it. The branch stays."""
    open_repository(repo).git("worktree", "remove", "--force", "--", directory)


def _add_branch(git: Git, branch: str, commit: str) -> None:
    git("branch", "--no-track", "--", branch, commit)


def _add_worktree(git: Git, directory: str, branch: str, *options: str) -> None:
    """Register a worktree, without its files. The caller checks them out."""
    git("worktree", "add", "--quiet", "--no-checkout", *options, "--", directory, branch)


def has_branch(git: Git, branch: str) -> bool:
    return bool(_tip(git, branch))


def _tip(git: Git, branch: str) -> str:
    return git.text("rev-parse", "--quiet", "--verify", f"refs/heads/{branch}", ok=(0, 1))


def git_on_branch(directory: str, branch: str) -> Git:
    """Return a runner for the worktree. Raise if an agent has switched or detached it."""
    repository = open_repository(directory)
    head = repository.git.text("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
    if not same_file(repository.root, directory) or head != f"refs/heads/{branch}":
        raise GitError(f"{directory} is no longer on the branch {branch}. Switch it back.")
    return repository.git
