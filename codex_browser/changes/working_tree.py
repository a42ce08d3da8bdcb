"""The working tree as it is now, against HEAD or a base branch. Nothing is written to git."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.changes.blame import Arrival, find_commit
from codex_browser.changes.diffs import FileDiff, compare
from codex_browser.changes.git import (
    Git,
    GitError,
    Repository,
    changed_blobs,
    open_repository,
    scratch,
    write_tree,
)
from codex_browser.changes.snapshots import Snapshot, take_snapshot
from codex_browser.changes.steps import State
from codex_browser.model import ChangeStatus

_USUAL_BASES = ("main", "master", "trunk", "develop")
_SUBMODULE = "160000"


class WorkingTree(Struct, frozen=True):
    repository: Repository
    head: str | None
    start: Arrival | None  # the commit that it is compared with; None before the first commit
    diffs: Sequence[FileDiff]
    not_compared: Mapping[str, str]  # why, for the diffs that have only a name
    old_texts: Mapping[str, str]  # of the files with hunks, by the path that they had
    new_texts: Mapping[str, str]


def read_working_tree(repository: Repository, base: str | None = None) -> WorkingTree:
    """Compare what is on disk, staged or not, with HEAD or with where it branched from `base`."""
    head = find_commit(repository, "HEAD")
    start = head if base is None else branch_point(repository, base)
    with scratch(repository) as git:
        before = start.commit if start and start.commit else git.text("mktree")
        snapshot = _snapshot_into(git, repository, head.commit if head else None)
        diffs = {diff.path: diff for diff in compare(git, before, snapshot.tree)}
        with_lines = {path for diff in diffs.values() if diff.hunks for path in diff.paths}
        old_texts = _texts(git, before, snapshot.tree, with_lines)
        new_texts = _texts(git, snapshot.tree, before, with_lines)
    not_compared = {}
    for path, status in _changed_but_skipped(repository, snapshot).items():
        # A diff that it has is of what was staged, and the file or submodule has changed since.
        staged = diffs.get(path.removesuffix("/")) or FileDiff(path, status, "")
        diffs[staged.path] = replace(staged, hunks="")
        not_compared[staged.path] = snapshot.skipped[path].reason
    ordered = [diffs[path] for path in sorted(diffs)]
    head_id = head.commit if head else None
    return WorkingTree(repository, head_id, start, ordered, not_compared, old_texts, new_texts)


def with_untouched_files(git: Git, repository: Repository, state: State, moment: float) -> State:
    """Correct a reconstructed state from the disk, where nothing has touched a file since.

    That adds edits by shell commands, and what was uncommitted before. `git` is a scratch one.
    """
    if state.exact:
        return state
    snapshot = _snapshot_into(git, repository, repository.head())
    now = State(snapshot.tree, None, skipped=snapshot.skipped)
    blobs = {}
    for path, blob in changed_blobs(git, state.tree, now.tree).items():
        if not now.skips(path) and _last_touched(os.path.join(repository.root, path)) <= moment:
            blobs[path] = blob
    rejected = tuple(path for path in state.rejected if path not in blobs)
    return replace(state, tree=write_tree(git, state.tree, blobs), rejected=rejected)


def _last_touched(path: str) -> float:
    """Return when a file last changed or moved. For one that is gone, its folder tells."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    status = os.lstat(path)
    return max(status.st_mtime, status.st_ctime)


def usual_base(repository: Repository) -> str:
    """Return the branch that work is most likely merged into, or nothing."""
    refs = ["refs/remotes/origin/HEAD", *(f"refs/heads/{name}" for name in _USUAL_BASES)]
    form = "--format=%(if)%(symref)%(then)%(symref:short)%(else)%(refname:short)%(end)"
    existing = repository.git.text("for-each-ref", form, *refs).split()
    preferred = [name for name in _USUAL_BASES if name in existing]
    return next(iter([*preferred, *existing]), "")


def branch_point(repository: Repository, base: str) -> Arrival:
    """Return the last commit that HEAD shares with `base`, so that its later work is left out."""
    tip = None if "\0" in base else find_commit(repository, base)
    if tip is None:
        raise BrowserError(f"There is no branch or commit “{base}” in {repository.root}.")
    if repository.head() is None:
        return tip
    shared = repository.git.text("merge-base", str(tip.commit), "HEAD", ok=(0, 1))
    point = find_commit(repository, shared) if shared else None
    if point is None:
        raise BrowserError(f"“{base}” has no commit in common with what is checked out.")
    return point


def _snapshot_into(git: Git, repository: Repository, head: str | None) -> Snapshot:
    """Take a snapshot whose objects go to a scratch folder, which only its owner can read."""
    env = {**repository.git.env, "GIT_OBJECT_DIRECTORY": os.path.join(git.directory, "objects")}
    return take_snapshot(replace(repository, git=Git(repository.root, env), readers=0), head)


def _texts(git: Git, tree: str, other: str, paths: set[str]) -> dict[str, str]:
    """Return the contents in `tree` of those of the paths that differ in `other`."""
    ids = {}
    for path, blob in changed_blobs(git, other, tree).items() if paths else ():
        if blob and path in paths and blob.mode != _SUBMODULE:
            ids[path] = str(blob.content)
    return dict(zip(ids, _read_objects(git, ids.values()), strict=True))


def _read_objects(git: Git, ids: Iterable[str]) -> list[str]:
    feed = "".join(f"{sha}\n" for sha in ids).encode()
    output = git("cat-file", "--batch", feed=feed) if feed else b""
    texts = []
    position = 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        end = start + int(output[position:start].split()[2])
        texts.append(output[start:end].decode(errors="replace"))
        position = end + 1
    return texts


def _changed_but_skipped(repository: Repository, snapshot: Snapshot) -> dict[str, ChangeStatus]:
    """Return what the snapshot left out and git takes for changed, unlike a clean submodule."""
    if not snapshot.skipped:
        return {}
    asked = "-z", "-t", "--modified", "--others", "--exclude-standard"
    listed = repository.git.text("ls-files", *asked).split("\0")[:-1]
    folders = tuple(path for path in snapshot.skipped if path.endswith("/"))
    changed: dict[str, ChangeStatus] = {}
    for entry in listed:
        tag, _, path = entry.partition(" ")
        name = next((folder for folder in folders if f"{path}/".startswith(folder)), path)
        if name in snapshot.skipped:
            changed[name] = "A" if tag == "?" else "M"
    for folder in folders:
        if folder not in changed and _has_uncommitted_work(os.path.join(repository.root, folder)):
            changed[folder] = "M"
    return changed


def _has_uncommitted_work(submodule: str) -> bool:
    with suppress(GitError):
        nested = open_repository(submodule)
        if same_file(nested.root, submodule):  # a broken one leads to the one around it
            # Looking into its own submodules would run their filters.
            return bool(nested.git("status", "--porcelain", "--ignore-submodules=dirty"))
    return False
