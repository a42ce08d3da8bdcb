"""Snapshots of a working tree at the start and end of a turn.

Each is an annotated tag at `refs/codex-browser/<session>/<turn>/<start|end>` that points at a
tree. As they are not commits, `git log --all` does not show them. The tag's message is JSON.
A snapshot's verbatim tree, if it has one, is kept from `git gc` by a ref of its own beside the tag.
"""

import hashlib
import json
import os
import re
import stat
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec import Struct

from codex_browser.base.display import size
from codex_browser.changes.git import (
    Git,
    GitError,
    Repository,
    changed_blobs,
    is_object_id,
    open_repository,
    quoted,
)

FORMAT = 1
REFS = "refs/codex-browser"
MAX_FILE_BYTES = 10 * 10**6
MAX_UNTRACKED_BYTES = 50 * 10**6
# Even the smallest object takes a block of the disk, so the cap limits their number too.
_BLOCK_BYTES = 4096
_SUBMODULE = "160000"
# For a checkpoint that gives only the names of what it skipped.
_UNEXPLAINED = f"unreadable or over {size(MAX_FILE_BYTES)}", ""


class Omission(Struct, frozen=True):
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
    suspects: list[str]  # the paths that may differ from the index


class Checkpoint(NamedTuple):
    ref: str
    session: str
    turn: str
    edge: str  # "start" or "end"
    tree: str
    head: str | None
    time: float
    skipped: Mapping[str, Omission]
    verbatim: str | None

    @property
    def moment(self) -> float | None:
        """When its hook ran, if it is named by that."""
        found = re.fullmatch(r"at-([0-9]{1,15})", self.turn)
        return int(found[1]) / 1000 if found else None


def name_by_time() -> str:
    """In place of a turn's id, which some agents do not tell their hooks."""
    return f"at-{time.time_ns() // 10**6}"


def take_checkpoint(repository: Repository, session: str, turn: str, edge: str) -> None:
    if not all(re.fullmatch(r"\w[\w-]*", part) for part in (session, turn)):
        raise GitError("The agent gave no usable session and turn id.")
    git, ref = repository.git, f"{REFS}/{session}/{turn}/{edge}"
    # A message in mid-turn fires the hook again.
    if edge == "start" and git("for-each-ref", ref):
        return
    head = repository.head()
    snapshot = take_snapshot(repository, head)
    facts = {
        "format": FORMAT,
        "head": head,
        "skipped": list(snapshot.skipped),
        "omissions": {path: [each.reason, each.stamp] for path, each in snapshot.skipped.items()},
        "verbatim": snapshot.verbatim,
    }
    tagger = f"tagger codex-browser <codex-browser@localhost> {int(time.time())} +0000"
    tag = f"object {snapshot.tree}\ntype tree\ntag checkpoint\n{tagger}\n\n{json.dumps(facts)}\n"
    commands = f"update {ref} {git.text('mktag', feed=tag.encode())}\n"
    if snapshot.verbatim:
        commands += f"update {ref}-verbatim {snapshot.verbatim}\n"
    git("update-ref", "--stdin", feed=commands.encode())


def read_checkpoints(repository: Repository) -> list[Checkpoint]:
    fields = "%(refname) %(object) %(taggerdate:unix) %(contents:subject)"
    found = []
    for line in repository.git.text("for-each-ref", f"--format={fields}", REFS).split("\n"):
        try:
            ref, tree, taken, message = line.split(" ", 3)
            session, turn, edge = ref.removeprefix(f"{REFS}/").split("/")
            facts = json.loads(message)
            if facts["format"] == FORMAT:
                head = facts["head"] if is_object_id(facts["head"]) else None
                verbatim = facts["verbatim"] if is_object_id(facts.get("verbatim")) else None
                omissions = dict(facts.get("omissions", {}))
                skipped = {
                    path: Omission(*omissions.get(path, _UNEXPLAINED)) for path in facts["skipped"]
                }
                found.append(
                    Checkpoint(ref, session, turn, edge, tree, head, int(taken), skipped, verbatim)
                )
        except (ValueError, KeyError, TypeError):  # not one of ours
            continue
    return found


def drop_checkpoints(repository: Repository, checkpoints: Iterable[Checkpoint]) -> None:
    """Git frees their objects when it next collects garbage."""
    commands = "".join(f"delete {each.ref}\ndelete {each.ref}-verbatim\n" for each in checkpoints)
    if commands:
        repository.git("update-ref", "--stdin", feed=commands.encode())


def repositories(directories: Iterable[str | None]) -> list[Repository]:
    """Those that the directories are in, once each. Worktrees share their refs."""
    found = {}
    for directory in filter(None, set(directories)):
        with suppress(GitError):
            repository = open_repository(directory)
            found[repository.objects] = repository
    return list(found.values())


def take_snapshot(repository: Repository, head: str | None) -> Snapshot:
    listing = _list(repository)
    gone, present, skipped = _sort_out(repository, listing)
    with _temporary_index(repository.git, listing.index) as git:
        if gone:
            git("update-index", "--force-remove", "-z", "--stdin", feed=_joined(gone))
        if present:
            how = "--add", "--remove", "--replace"
            git("update-index", *how, "-z", "--stdin", feed=_joined(present))
        tree = git.text("write-tree", "--missing-ok")
    return Snapshot(tree, skipped, _verbatim_tree(repository, head, tree, skipped))


def _list(repository: Repository) -> _Listing:
    index, suspects = {}, []
    for entry in _split(repository.git("ls-files", "-z", "-v", "--stage")):
        facts, _, path = entry.partition("\t")
        tag, mode, sha, stage = facts.split()
        if stage in ("0", "2"):  # of a conflict, our side
            index[path] = f"{mode} {sha}"
        # Git does not look at files marked skip-worktree (S) or assume-unchanged (lower case).
        if tag in "Ss":
            if os.path.lexists(os.path.join(repository.root, path)):  # else a sparse checkout
                suspects.append(path)
        elif tag.islower() or stage != "0" or mode == _SUBMODULE:
            suspects.append(path)
    differing = repository.git("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    suspects += [path.removesuffix("/") for path in _split(differing)]
    return _Listing(index, list(dict.fromkeys(suspects)))


def _sort_out(
    repository: Repository, listing: _Listing
) -> tuple[list[str], list[str], dict[str, Omission]]:
    """The paths to remove, those to store, and those to leave as the index has them."""
    gone, sizes, skipped = [], {}, {}
    filtered = _filtered(repository.git, listing.suspects)
    for path in listing.suspects:
        full = os.path.join(repository.root, path)
        try:
            found = os.lstat(full)
        except PermissionError:
            skipped[path] = Omission("unreadable", "")
            continue
        except OSError:
            gone.append(path)
            continue
        if stat.S_ISDIR(found.st_mode):
            if os.path.exists(os.path.join(full, ".git")):
                skipped[f"{path}/"] = Omission("a repository of its own", _stamp(full))
            elif not listing.index.get(path, "").startswith(_SUBMODULE):
                gone.append(path)
        elif reason := _reason_to_skip(repository, path, found, path in filtered):
            skipped[path] = Omission(reason, _stamp(full))
        else:
            sizes[path] = found.st_size
    for name, paths in _over_the_cap(sizes, listing.index).items():
        stamp = _joint_stamp(repository.root, paths)
        skipped[name] = Omission(f"past {size(MAX_UNTRACKED_BYTES)} of untracked files", stamp)
        for path in paths:
            del sizes[path]
    return gone, list(sizes), skipped


def _filtered(git: Git, paths: list[str]) -> set[str]:
    if not paths:
        return set()
    fields = _split(git("check-attr", "-z", "--stdin", "filter", feed=_joined(paths)))
    drivers = zip(fields[::3], fields[2::3], strict=True)
    return {path for path, driver in drivers if driver not in ("unspecified", "unset")}


def _reason_to_skip(
    repository: Repository, path: str, found: os.stat_result, filtered: bool
) -> str | None:
    if stat.S_ISLNK(found.st_mode):
        return None
    if filtered:  # git-crypt or LFS: the repository is not meant to hold what is on disk
        return "has a git filter"
    if not stat.S_ISREG(found.st_mode) or not os.access(f"{repository.root}/{path}", os.R_OK):
        return "unreadable"
    if found.st_size > MAX_FILE_BYTES:
        return f"over {size(MAX_FILE_BYTES)}"
    # Giving its object a narrow mode would not do: `git gc` packs it with all the others.
    readers = (found.st_mode & (stat.S_IRGRP | stat.S_IROTH)) >> 2  # as bits to enter a folder
    folder = path
    while folder := os.path.dirname(folder):
        readers &= os.stat(f"{repository.root}/{folder}").st_mode
    return "private" if repository.readers & ~readers else None


def _over_the_cap(sizes: Mapping[str, int], index: Mapping[str, str]) -> dict[str, list[str]]:
    """The largest untracked files and folders, until the rest fit, each with the files in it."""
    costs = {path: max(sizes[path], _BLOCK_BYTES) for path in sizes if path not in index}
    excess = sum(costs.values()) - MAX_UNTRACKED_BYTES
    if excess <= 0:
        return {}
    tracked = {folder for path in index for folder in PurePosixPath(path).parents}
    groups: dict[str, list[str]] = defaultdict(list)
    totals: dict[str, int] = defaultdict(int)
    for path, cost in costs.items():
        folders = [each for each in PurePosixPath(path).parents[:-1] if each not in tracked]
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
    if not os.path.islink(path) and os.path.exists(os.path.join(path, ".git")):
        with suppress(GitError):
            nested = open_repository(path)
            if os.path.samefile(nested.root, path):  # a broken one leads to the one around it
                listing = _list(nested)
                return _digest([str(listing.index), _joint_stamp(path, listing.suspects)])
    try:
        found = os.lstat(path)
    except OSError:
        return ""
    return f"{found.st_size} {found.st_mtime_ns}"


def _joint_stamp(root: str, paths: Iterable[str]) -> str:
    return _digest(f"{path} {_stamp(os.path.join(root, path))}" for path in paths)


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(_joined(texts)).hexdigest()[:16]


def _verbatim_tree(
    repository: Repository, head: str | None, tree: str, skipped: Mapping[str, Omission]
) -> str | None:
    git = repository.git
    changed = changed_blobs(git, head or git.text("mktree"), tree)
    blobs = {}
    for path, blob in changed.items():
        if blob and blob.mode.startswith("100") and path not in skipped:
            blobs[path] = blob
    # Those that were staged have not been looked at yet.
    filtered, paths = _filtered(git, list(blobs)), []
    for path in blobs:
        with suppress(OSError):
            found = os.lstat(os.path.join(repository.root, path))
            reason = _reason_to_skip(repository, path, found, path in filtered)
            if stat.S_ISREG(found.st_mode) and not reason:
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
    """In the repository itself, so that its rules for line endings, modes and sharing hold."""
    with tempfile.TemporaryDirectory(prefix="codex-browser-") as folder:
        private = Git(git.directory, {**git.env, "GIT_INDEX_FILE": os.path.join(folder, "index")})
        lines = (f"{entry}\t{path}" for path, entry in entries.items())
        private("update-index", "-z", "--index-info", feed=_joined(lines))
        yield private


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _joined(texts: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{text}\0" for text in texts))
