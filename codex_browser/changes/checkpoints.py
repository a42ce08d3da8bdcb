"""Snapshots of a working tree at the start and end of a turn.

Each is an annotated tag at `refs/codex-browser/<session>/<turn>/<start|end>` that points at a
tree. As they are not commits, `git log --all` does not show them. The tag's message is JSON.
A snapshot's verbatim tree, if it has one, is kept from `git gc` by a ref of its own beside the tag.
"""

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from codex_browser.base.display import size
from codex_browser.changes.git import GitError, Repository, is_object_id, open_repository
from codex_browser.changes.snapshots import MAX_FILE_BYTES, Omission, take_snapshot

FORMAT = 1
REFS = "refs/codex-browser"
# For a checkpoint that gives only the names of what it skipped.
_UNEXPLAINED = f"unreadable or over {size(MAX_FILE_BYTES)}", ""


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
