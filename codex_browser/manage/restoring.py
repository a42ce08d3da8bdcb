"""Bringing a session back from the trash. Any step can be run again after a kill."""

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import orjson

from codex_browser.errors import BrowserError
from codex_browser.manage.operations import SessionOperations
from codex_browser.manage.trash import Member, Trash, Trashed, duplicate
from codex_browser.model import Home
from codex_browser.sources.codex.rollout.files import all_files, rollout_key
from codex_browser.sources.codex.rollout.records import open_rollout
from codex_browser.sources.codex.server import CodexError, Server
from codex_browser.sources.codex.state import read_labels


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
    for name in _missing_files(operations.home, entry):
        duplicate(entry.folder / name, Path(operations.home / name))
    if codex:
        # Reading makes Codex's rows anew, so all the files have to be there first.
        for member in managed:
            codex.call("thread/read", threadId=member.id)
        with operations.unarchived([member.session for member in managed]):
            for member in managed:
                _tell_codex(codex, member)
                _queue_again(operations, member)
    for member in entry.members:
        by_hand = member not in managed
        if member.name and by_hand and member.id not in read_labels(operations.home).names:
            operations.rename(member.session, member.name)
    if missing := _missing_files(operations.home, entry):
        raise BrowserError(f"{missing[0]} did not stay in the home, so the trash keeps its copy.")
    trash.discard(entry)


def _missing_files(home: Home, entry: Trashed) -> list[str]:
    """Those whose bytes the home lacks. Raises if it has another version of one.

    A file may be there already: after a kill, from a backup, or through a sync tool.
    """
    versions = defaultdict(list)
    for name in entry.files:
        versions[_plain_name(name)].append(name)
    present = set()
    for file in all_files(home.path):
        if names := versions.get(_plain_name(file.path)):
            held = {name for name in names if _holds(Path(file.path), entry.folder / name)}
            if not held:
                raise BrowserError(
                    f"{file.path} is in the way, and lacks some of the trash's copy. "
                    "Move it out of the home, then restore again."
                )
            present |= held
    return [name for name in entry.files if name not in present]


def _plain_name(path: str) -> str:
    return os.path.basename(path).removesuffix(".zst")


def _holds(path: Path, kept: Path) -> bool:
    """Whether a file has all of the trash's copy, and will have when that is gone."""
    if path.resolve() == kept.resolve():
        return False
    if path.samefile(kept):
        return True
    if path.suffix == kept.suffix:
        with path.open("rb") as whole, kept.open("rb") as start:
            return _begins_with(whole, start)
    with open_rollout(str(path)) as whole, open_rollout(str(kept)) as start:
        return _begins_with(whole, start)


def _begins_with(whole: BinaryIO, start: BinaryIO) -> bool:
    while chunk := start.read(2**20):
        if whole.read(len(chunk)) != chunk:
            return False
    return True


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
    if member.project_id:
        with suppress(CodexError):  # the project may have been removed since
            codex.call("thread/metadata/update", **thread, projectId=member.project_id)
    for attachment in member.attachments:  # adding one twice changes nothing
        codex.call(
            "thread/attachment/add",
            **thread,
            attachmentType=attachment["attachment_type"],
            identityKey=attachment["identity_key"],
            payload=orjson.loads(attachment["payload"]),
        )


def _queue_again(operations: SessionOperations, member: Member) -> None:
    """Codex would take a message twice, so those that it has already are passed over."""
    if not member.queued:
        return
    waiting = operations.list_queue(member.id)
    already = Counter(message["clientUserMessageId"] for message in waiting)
    for message in member.queued:
        if already[message["clientUserMessageId"]]:
            already[message["clientUserMessageId"]] -= 1
        else:
            fields = {name: value for name, value in message.items() if name != "id"}
            operations.codex.call("thread/queue/add", threadId=member.id, **fields)
