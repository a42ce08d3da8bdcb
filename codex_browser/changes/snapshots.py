"""Stores a working tree as a git tree, without touching the person's index or branches."""

import hashlib
import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from msgspec import Struct

from codex_browser.base.display import size
from codex_browser.changes.git import (
    Git,
    GitError,
    Repository,
    changed_blobs,
    filtered_paths,
    join_fields,
    open_repository,
    quoted,
    split_fields,
)

MAX_FILE_BYTES = 10 * 10**6
MAX_UNTRACKED_BYTES = 50 * 10**6
# Even the smallest object takes a block of the disk, so the cap limits their number too.
_BLOCK_BYTES = 4096
_SUBMODULE = "160000"
_ATTEMPTS = 4


class Omission(Struct, frozen=True):
    """Why a snapshot left a file out."""

    reason: str
    stamp: str  # differs once the file has changed, and gives away none of its contents


class Snapshot(Struct, frozen=True):
    tree: str
    # The tree has these as the index did, or not at all. A folder's path ends in a slash.
    skipped: Mapping[str, Omission]
    # A tree of the uncommitted files that git converted, such as by their line endings, as they
    # were on disk.
    verbatim: str | None


class _Listing(Struct, frozen=True):
    index: dict[str, str]  # the mode and object id of each path
    to_check: list[str]  # the paths that may differ from the index


def take_snapshot(repository: Repository, head: str | None) -> Snapshot:
    """Store the working tree in the repository's objects, but for what must be skipped."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(GitError, FileNotFoundError):  # a build may remove a file as it is read
            return _try_snapshot(repository, head)
    return _try_snapshot(repository, head)


def _try_snapshot(repository: Repository, head: str | None) -> Snapshot:
    listing = _read_listing(repository)
    gone, present, skipped = _classify(repository, listing)
    with _temporary_index(repository.git, listing.index) as git:
        if gone:
            git("update-index", "--force-remove", "-z", "--stdin", feed=join_fields(gone))
        if present:
            how = "--add", "--remove", "--replace"
            git("update-index", *how, "-z", "--stdin", feed=join_fields(present))
        tree = git.text("write-tree", "--missing-ok")
    return Snapshot(tree, skipped, _verbatim_tree(repository, head, tree, skipped))


def _read_listing(repository: Repository) -> _Listing:
    """Read the index, and find the paths that may differ from it."""
    index = {}
    to_check = []
    for entry in split_fields(repository.git("ls-files", "-z", "-v", "--stage")):
        facts, _, path = entry.partition("\t")
        tag, mode, sha, stage = facts.split()
        if stage in ("0", "2"):  # of a conflict, our side
            index[path] = f"{mode} {sha}"
        # Git does not look at files marked skip-worktree (S) or assume-unchanged (lower case).
        if tag in "Ss":
            if os.path.lexists(os.path.join(repository.root, path)):  # else a sparse checkout
                to_check.append(path)
        elif tag.islower() or stage != "0" or mode == _SUBMODULE:
            to_check.append(path)
    differing = repository.git("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    to_check += [path.removesuffix("/") for path in split_fields(differing)]
    return _Listing(index, list(dict.fromkeys(to_check)))


def _classify(
    repository: Repository, listing: _Listing
) -> tuple[list[str], list[str], dict[str, Omission]]:
    """Return the paths to remove, those to store, and those to leave as the index has them."""
    gone = []
    sizes = {}
    skipped = {}
    filtered = filtered_paths(repository.git, listing.to_check)
    for path in listing.to_check:
        full = os.path.join(repository.root, path)
        try:
            status = os.lstat(full)
        except PermissionError:
            skipped[path] = Omission("unreadable", "")
            continue
        except OSError:
            gone.append(path)
            continue
        if stat.S_ISDIR(status.st_mode):
            if os.path.exists(os.path.join(full, ".git")):
                skipped[f"{path}/"] = Omission("a repository of its own", _stamp(full))
            elif not listing.index.get(path, "").startswith(_SUBMODULE):
                gone.append(path)
        elif reason := _reason_to_skip(repository, path, status, path in filtered):
            skipped[path] = Omission(reason, _stamp(full))
        else:
            sizes[path] = status.st_size
    for name, paths in _over_the_cap(sizes, listing.index).items():
        stamp = _joint_stamp(repository.root, paths)
        skipped[name] = Omission(f"past {size(MAX_UNTRACKED_BYTES)} of untracked files", stamp)
        for path in paths:
            del sizes[path]
    return gone, list(sizes), skipped


def _reason_to_skip(
    repository: Repository, path: str, status: os.stat_result, filtered: bool
) -> str | None:
    if stat.S_ISLNK(status.st_mode):
        return None
    if filtered:  # git-crypt or LFS: the repository is not meant to hold what is on disk
        return "has a git filter"
    if not stat.S_ISREG(status.st_mode) or not os.access(f"{repository.root}/{path}", os.R_OK):
        return "unreadable"
    if status.st_size > MAX_FILE_BYTES:
        return f"over {size(MAX_FILE_BYTES)}"
    # Giving its object a narrow mode would not do: `git gc` packs it with all the others.
    readers = (status.st_mode & (stat.S_IRGRP | stat.S_IROTH)) >> 2  # as bits to enter a folder
    folder = path
    while folder := os.path.dirname(folder):
        readers &= os.stat(f"{repository.root}/{folder}").st_mode
    return "private" if repository.readers & ~readers else None


def _over_the_cap(sizes: Mapping[str, int], index: Mapping[str, str]) -> dict[str, list[str]]:
    """Choose the largest untracked files and folders, each with its files, until the rest fit."""
    costs = {path: max(sizes[path], _BLOCK_BYTES) for path in sizes if path not in index}
    excess = sum(costs.values()) - MAX_UNTRACKED_BYTES
    if excess <= 0:
        return {}
    tracked = {folder for path in index for folder in PurePosixPath(path).parents}
    groups: dict[str, list[str]] = defaultdict(list)
    totals: dict[str, int] = defaultdict(int)
    for path, cost in costs.items():
        folders = [folder for folder in PurePosixPath(path).parents[:-1] if folder not in tracked]
        name = f"{folders[-1]}/" if folders else path
        groups[name].append(path)
        totals[name] += cost
    over = {}
    for name in sorted(totals, key=lambda name: totals[name], reverse=True):
        if excess > 0:
            over[name] = groups[name]
            excess -= totals[name]
    return over


def _stamp(path: str) -> str:
    """Return a fingerprint of a file or a nested repository, without reading any contents."""
    if not os.path.islink(path) and os.path.exists(os.path.join(path, ".git")):
        with suppress(GitError):
            nested = open_repository(path)
            if os.path.samefile(nested.root, path):  # a broken one leads to the one around it
                listing = _read_listing(nested)
                return _digest([str(listing.index), _joint_stamp(path, listing.to_check)])
    try:
        status = os.lstat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def _joint_stamp(root: str, paths: Iterable[str]) -> str:
    return _digest(f"{path} {_stamp(os.path.join(root, path))}" for path in paths)


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(join_fields(texts)).hexdigest()[:16]


def _verbatim_tree(
    repository: Repository, head: str | None, tree: str, skipped: Mapping[str, Omission]
) -> str | None:
    """Store the uncommitted files that git converted as they are on disk. Return that tree."""
    git = repository.git
    changed = changed_blobs(git, head or git.text("mktree"), tree)
    blobs = {}
    for path, blob in changed.items():
        if blob and blob.mode.startswith("100") and path not in skipped:
            blobs[path] = blob
    # Those that were staged have not been looked at yet.
    filtered = filtered_paths(git, list(blobs))
    paths = []
    for path in blobs:
        with suppress(OSError):
            status = os.lstat(os.path.join(repository.root, path))
            reason = _reason_to_skip(repository, path, status, path in filtered)
            if stat.S_ISREG(status.st_mode) and not reason:
                paths.append(path)
    if not paths:
        return None
    names = os.fsencode("".join(f"{quoted(path)}\n" for path in paths))
    ids = git.text("hash-object", "-w", "--no-filters", "--stdin-paths", feed=names).split()
    converted = {
        path: f"{blobs[path].mode} {sha}"
        for path, sha in zip(paths, ids, strict=True)
        if sha != blobs[path].content
    }
    if not converted:
        return None
    with _temporary_index(git, converted) as private:
        return private.text("write-tree")


@contextmanager
def _temporary_index(git: Git, entries: Mapping[str, str]) -> Iterator[Git]:
    """Yield a runner with its own index of these entries.

    It runs in the repository itself, so that its rules for line endings, modes and sharing hold.
    """
    with tempfile.TemporaryDirectory(prefix="codex-browser-") as folder:
        private = Git(git.directory, {**git.env, "GIT_INDEX_FILE": os.path.join(folder, "index")})
        lines = (f"{entry}\t{path}" for path, entry in entries.items())
        private("update-index", "-z", "--index-info", feed=join_fields(lines))
        yield private
