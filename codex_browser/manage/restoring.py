"""Bringing a session back from the trash. Any step can be run again after a kill."""

import re
from contextlib import suppress
from pathlib import Path

from codex_browser.codex.server import CodexError, Server
from codex_browser.codex.state import read_labels
from codex_browser.errors import BrowserError
from codex_browser.manage.operations import SessionOperations
from codex_browser.manage.trash import Member, Trash, Trashed, duplicate
from codex_browser.rollout.files import find_rollouts, rollout_key


def in_order(wanted: list[Trashed], trash: list[Trashed]) -> list[Trashed]:
    """With the entries that hold their earlier history, each before those that need it."""
    holders = {rollout_key(name): entry for entry in trash for name in entry.files}
    ordered: dict[Path, Trashed] = {}
    seen, stack = set(), [(entry, False) for entry in reversed(wanted)]
    while stack:
        entry, ready = stack.pop()
        if ready:
            ordered[entry.folder] = entry
        elif entry.folder not in seen:
            seen.add(entry.folder)
            bases = (holders.get(base) for member in entry.members for base in member.bases)
            stack += [(entry, True), *((base, False) for base in bases if base)]
    return list(ordered.values())


def restore_entry(operations: SessionOperations, trash: Trash, entry: Trashed) -> None:
    managed = [member for member in entry.members if operations.uses_codex(member.resumable)]
    codex = operations.codex if managed else None  # if it is missing, nothing has changed yet
    _put_back(operations, entry)
    if codex:
        # Reading makes Codex's rows anew, so all the files have to be there first.
        for member in managed:
            codex.call("thread/read", threadId=member.id)
        with operations.unarchived([member.session for member in managed]):
            for member in managed:
                _tell_codex(codex, member)
    for member in entry.members:
        by_hand = member not in managed
        if member.name and by_hand and member.id not in read_labels(operations.home).names:
            operations.rename(member.session, member.name)
    trash.discard(entry)


def _put_back(operations: SessionOperations, entry: Trashed) -> None:
    """A file may be there already, after a delete or a restore that was cut short."""
    present = find_rollouts(operations.home.path)
    for name in entry.files:
        kept, there = entry.folder / name, present.get(rollout_key(name))
        if there is None:
            duplicate(kept, Path(operations.home / name))
        elif there.compressed == name.endswith(".zst") and not _begins_with(Path(there.path), kept):
            raise BrowserError(f"{there.path} is in the way, and differs from the trash's copy.")


def _begins_with(path: Path, start: Path) -> bool:
    with path.open("rb") as whole, start.open("rb") as part:
        chunks = iter(lambda: part.read(2**20), b"")
        return path.samefile(start) or all(whole.read(len(chunk)) == chunk for chunk in chunks)


def _tell_codex(codex: Server, member: Member) -> None:
    thread = {"threadId": member.id}
    if member.paginated:
        # This rebuilds Codex's list of turns, which resuming would also do. It leaves no file.
        with suppress(CodexError):
            codex.call("thread/fork", **thread, ephemeral=True, excludeTurns=True)
    if member.name:
        codex.call("thread/name/set", **thread, name=member.name)
    if goal := member.goal:
        status = re.sub(r"_(\w)", lambda found: found[1].upper(), goal["status"])
        facts = {"objective": goal["objective"], "tokenBudget": goal["token_budget"]}
        codex.call("thread/goal/set", **thread, **facts, status=status)
    if member.section:
        with suppress(CodexError):  # the section may have been removed since
            codex.call("thread/section/move", **thread, sectionId=member.section)
    if member.memory_mode not in (None, "enabled"):
        codex.call("thread/memoryMode/set", **thread, mode="disabled")
