"""Snapshots of a working tree at the start and end of a turn.

Each is an annotated tag at `refs/codex-browser/<session>/<turn>/<start|end>` that points at a
tree. As they are not commits, `git log --all` does not show them. The tag's message is JSON.
"""

import json
import os
import re
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from codex_browser.changes.git import (
    GitError,
    Repository,
    in_work_tree,
    is_object_id,
    open_repository,
    scratch,
)

FORMAT = 1
REFS = "refs/codex-browser"
MAX_FILE_BYTES = 10 * 10**6


class Checkpoint(NamedTuple):
    ref: str
    session: str
    turn: str
    edge: str  # "start" or "end"
    tree: str
    head: str | None
    time: float
    skipped: Sequence[str]  # too large, so the tree has them as the index did, or not at all


def take_checkpoint(repository: Repository, session: str, turn: str, edge: str) -> None:
    if not all(re.fullmatch(r"\w[\w-]*", part) for part in (session, turn)):
        raise GitError("Codex gave no usable session and turn id.")
    git, ref = repository.git, f"{REFS}/{session}/{turn}/{edge}"
    # A message in mid-turn fires the hook again.
    if edge == "start" and git("for-each-ref", ref):
        return
    tree, skipped = _snapshot(repository)
    facts = json.dumps({"format": FORMAT, "head": repository.head(), "skipped": skipped})
    tagger = f"tagger codex-browser <codex-browser@localhost> {int(time.time())} +0000"
    tag = f"object {tree}\ntype tree\ntag checkpoint\n{tagger}\n\n{facts}\n"
    git("update-ref", ref, git.text("mktag", feed=tag.encode()))


def _snapshot(repository: Repository) -> tuple[str, list[str]]:
    """The index, with whatever differs on disk stored byte for byte."""
    git, root = repository.git, os.fsencode(repository.root)
    listed = git("ls-files", "-z", "--modified", "--others", "--exclude-standard").split(b"\0")
    gone, present, skipped = [], [], []
    for path in dict.fromkeys(listed):
        if not path or path.endswith(b"/"):  # a repository inside this one
            continue
        try:
            found = os.lstat(os.path.join(root, path))
        except OSError:
            gone.append(path)
            continue
        readable = stat.S_ISLNK(found.st_mode) or os.access(os.path.join(root, path), os.R_OK)
        if stat.S_ISDIR(found.st_mode):
            gone += [] if os.path.exists(os.path.join(root, path, b".git")) else [path]
        elif found.st_size > MAX_FILE_BYTES or not readable:
            skipped.append(os.fsdecode(path))
        else:
            present.append(path)
    with scratch(repository, keep_objects=True) as private:
        private = in_work_tree(private, repository.root)
        private("update-index", "-z", "--index-info", feed=git("ls-files", "-z", "--stage"))
        for paths, how in (
            (gone, ["--force-remove"]),
            (present, ["--add", "--remove", "--replace"]),
        ):
            if paths:
                private("update-index", *how, "-z", "--stdin", feed=b"\0".join([*paths, b""]))
        return private.text("write-tree", "--missing-ok"), skipped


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
                place = ref, session, turn, edge
                found.append(Checkpoint(*place, tree, head, int(taken), facts["skipped"]))
        except (ValueError, KeyError, TypeError):  # not one of ours
            continue
    return found


def drop_checkpoints(repository: Repository, checkpoints: Iterable[Checkpoint]) -> None:
    """Git frees their objects when it next collects garbage."""
    if commands := "".join(f"delete {checkpoint.ref}\n" for checkpoint in checkpoints):
        repository.git("update-ref", "--stdin", feed=commands.encode())


def repositories(directories: Iterable[str | None]) -> list[Repository]:
    """Those that the directories are in, once each. Worktrees share their refs."""
    found = {}
    for directory in filter(None, set(directories)):
        with suppress(GitError):
            repository = open_repository(directory)
            found[repository.objects] = repository
    return list(found.values())
