"""Checkpoints: snapshots of the working tree at the start and end of a turn, kept as git refs.

Each is an annotated tag at `refs/codex-browser/<session>/<turn>/<start|end>` that points at a
tree. As they are not commits, `git log --all` does not show them. The tag's message is JSON.
A snapshot's verbatim tree, if it has one, is kept from `git gc` by a ref of its own beside the tag.
"""

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec import Struct

from codex_browser.base.display import size
from codex_browser.changes.git import (
    GitError,
    Repository,
    is_object_id,
    open_repository,
)
from codex_browser.changes.snapshots import MAX_FILE_BYTES, Omission, take_snapshot

FORMAT = 1
REFS = "refs/codex-browser"
# For a checkpoint that gives only the names of what it skipped.
_UNEXPLAINED = f"unreadable or over {size(MAX_FILE_BYTES)}", ""


class Checkpoint(Struct, frozen=True):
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
        match = re.fullmatch(r"at-([0-9]{1,15})", self.turn)
        return int(match[1]) / 1000 if match else None


def name_by_time() -> str:
    """Return a name to use in place of a turn's id, which some agents do not tell their hooks."""
    return f"at-{time.time_ns() // 10**6}"


def take_checkpoint(repository: Repository, session: str, turn: str, edge: str) -> None:
    """Snapshot the working tree as the "start" or "end" of a turn."""
    if not all(re.fullmatch(r"\w[\w-]*", part) for part in (session, turn)):
        raise GitError("The agent gave no usable session and turn id.")
    git = repository.git
    ref = f"{REFS}/{session}/{turn}/{edge}"
    # A message in mid-turn fires the hook again.
    if edge == "start" and git("for-each-ref", ref):
        return
    head = repository.head()
    snapshot = take_snapshot(repository, head)
    facts = {
        "format": FORMAT,
        "head": head,
        "skipped": list(snapshot.skipped),
        "omissions": {path: [why.reason, why.stamp] for path, why in snapshot.skipped.items()},
        "verbatim": snapshot.verbatim,
    }
    tagger = f"tagger codex-browser <codex-browser@localhost> {int(time.time())} +0000"
    tag = f"object {snapshot.tree}\ntype tree\ntag checkpoint\n{tagger}\n\n{json.dumps(facts)}\n"
    commands = f"update {ref} {git.text('mktag', feed=tag.encode())}\n"
    if snapshot.verbatim:
        commands += f"update {ref}-verbatim {snapshot.verbatim}\n"
    git("update-ref", "--stdin", feed=commands.encode())


def read_checkpoints(repository: Repository) -> list[Checkpoint]:
    """Return the checkpoints of all sessions in a repository."""
    fields = "%(refname) %(object) %(taggerdate:unix) %(contents:subject)"
    checkpoints = []
    for line in repository.git.text("for-each-ref", f"--format={fields}", REFS).split("\n"):
        with suppress(ValueError, KeyError, TypeError):  # not one of ours
            checkpoints.append(_parse_checkpoint(line))
    return checkpoints


def _parse_checkpoint(line: str) -> Checkpoint:
    ref, tree, taken, message = line.split(" ", 3)
    session, turn, edge = ref.removeprefix(f"{REFS}/").split("/")
    facts = json.loads(message)
    if facts["format"] != FORMAT:
        raise ValueError("unknown format")
    omissions = dict(facts.get("omissions", {}))
    return Checkpoint(
        ref=ref,
        session=session,
        turn=turn,
        edge=edge,
        tree=tree,
        head=facts["head"] if is_object_id(facts["head"]) else None,
        time=int(taken),
        skipped={path: Omission(*omissions.get(path, _UNEXPLAINED)) for path in facts["skipped"]},
        verbatim=facts["verbatim"] if is_object_id(facts.get("verbatim")) else None,
    )


def drop_checkpoints(repository: Repository, checkpoints: Iterable[Checkpoint]) -> None:
    """Delete the checkpoints' refs. Git frees their objects when it next collects garbage."""
    refs = [checkpoint.ref for checkpoint in checkpoints]
    if refs:
        commands = "".join(f"delete {ref}\ndelete {ref}-verbatim\n" for ref in refs)
        repository.git("update-ref", "--stdin", feed=commands.encode())


def repositories(directories: Iterable[str | None]) -> list[Repository]:
    """Return the repositories that the directories are in. Worktrees share refs, so count once."""
    by_objects = {}
    for directory in filter(None, set(directories)):
        with suppress(GitError):
            repository = open_repository(directory)
            by_objects[repository.objects] = repository
    return list(by_objects.values())
