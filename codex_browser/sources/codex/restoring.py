"""Copying sessions into the trash, and back. Any step can be run again after a kill."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from codex_browser.base.errors import BrowserError
from codex_browser.model import Home, Session
from codex_browser.sources.codex.databases import read_table
from codex_browser.sources.codex.rollout.files import all_files, rollout_key
from codex_browser.sources.codex.rollout.header import read_header
from codex_browser.sources.codex.server import CodexError, Server
from codex_browser.sources.codex.state import read_labels
from codex_browser.sources.codex.threads import Threads
from codex_browser.sources.jsonl import begins_with, open_jsonl
from codex_browser.sources.managing import Family, Kept, duplicate


def keep(threads: Threads, family: Family, folder: Path) -> list[Kept]:
    home, kept = threads.home, []
    queued = threads.queued_messages(family)
    for session in filter(threads.files, family):
        paths, headers = threads.files(session), []
        names = [os.path.relpath(path, home.path) for path in paths]
        for path, name in zip(paths, names, strict=True):
            with open_jsonl(path) as stream:
                headers.append(read_header(stream, path))
            duplicate(Path(path), folder / name)
        details = _rows_of(home, session) | {
            "paginated": any(header.paginated for header in headers),
            "queued": queued.get(session.id, []),  # as `thread/queue/list` gives them
        }
        needs = [header.base for header in headers if header.base]
        kept.append(Kept(session, names, details, needs, sorted(set(map(rollout_key, paths)))))
    return kept


def _rows_of(home: Home, session: Session) -> dict[str, Any]:
    """A stored format. A manifest may lack `project_id`, `attachments` and `queued`."""

    def rows(database: str, table: str, *columns: str, key: str = "thread_id") -> list[Any]:
        return read_table(home, database, table, columns, **{key: session.id}) or []

    goals = rows("goals", "thread_goals", "objective", "status", "token_budget", "tokens_used")
    found = rows("state", "threads", "thread_section_id", "memory_mode", "project_id", key="id")
    thread = found[0] if found else {}
    return {
        "goal": next((goal for goal in goals if goal["objective"]), None),
        "section": thread.get("thread_section_id"),
        "memory_mode": thread.get("memory_mode"),
        "project_id": thread.get("project_id"),
        "attachments": rows(
            "state", "thread_attachments", "attachment_type", "identity_key", "payload"
        ),
    }


def restore(threads: Threads, kept: Sequence[Kept], folder: Path) -> None:
    home, files = threads.home, [name for member in kept for name in member.files]
    managed = [member for member in kept if threads.uses_codex(member.session)]
    codex = threads.codex if managed else None  # if it is missing, nothing has changed yet
    for name in _missing_files(home, files, folder):
        duplicate(folder / name, Path(home / name))
    if codex:
        # Reading makes Codex's rows anew, so all the files have to be there first.
        for member in managed:
            codex.call("thread/read", threadId=member.session.id)
        with threads.unarchived([member.session for member in managed]):
            for member in managed:
                _tell_codex(codex, member)
                _queue_again(threads, member)
    for session in (member.session for member in kept if member not in managed):
        if session.name and session.id not in read_labels(home).names:
            threads.append_name(session, session.name)
    if missing := _missing_files(home, files, folder):
        raise BrowserError(f"{missing[0]} did not stay in the home, so the trash keeps its copy.")


def _missing_files(home: Home, files: Sequence[str], folder: Path) -> list[str]:
    """Those whose bytes the home lacks. Raises if it has another version of one.

    A file may be there already: after a kill, from a backup, or through a sync tool.
    """
    versions = defaultdict(list)
    for name in files:
        versions[_plain_name(name)].append(name)
    present = set()
    for file in all_files(home.path):
        if names := versions.get(_plain_name(file.path)):
            held = {name for name in names if _holds(Path(file.path), folder / name)}
            if not held:
                raise BrowserError(
                    f"{file.path} is in the way, and lacks some of the trash's copy. "
                    "Move it out of the home, then restore again."
                )
            present |= held
    return [name for name in files if name not in present]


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
            return begins_with(whole, start)
    with open_jsonl(str(path)) as whole, open_jsonl(str(kept)) as start:
        return begins_with(whole, start)


def _tell_codex(codex: Server, member: Kept) -> None:
    thread, details = {"threadId": member.session.id}, member.details
    if details.get("paginated"):
        # This rebuilds Codex's list of turns, which resuming would also do. It leaves no file.
        with suppress(CodexError):
            codex.call("thread/fork", **thread, ephemeral=True, excludeTurns=True)
    if member.session.name:
        codex.call("thread/name/set", **thread, name=member.session.name)
    if goal := details.get("goal"):
        status = re.sub(r"_(\w)", lambda found: found[1].upper(), goal["status"])
        facts = {"objective": goal["objective"], "tokenBudget": goal["token_budget"]}
        codex.call("thread/goal/set", **thread, **facts, status=status)
    if section := details.get("section"):
        with suppress(CodexError):  # the section may have been removed since
            codex.call("thread/section/move", **thread, sectionId=section)
    if details.get("memory_mode") not in (None, "enabled"):
        codex.call("thread/memoryMode/set", **thread, mode="disabled")
    if project := details.get("project_id"):
        with suppress(CodexError):  # the project may have been removed since
            codex.call("thread/metadata/update", **thread, projectId=project)
    for attachment in details.get("attachments", ()):  # adding one twice changes nothing
        codex.call(
            "thread/attachment/add",
            **thread,
            attachmentType=attachment["attachment_type"],
            identityKey=attachment["identity_key"],
            payload=orjson.loads(attachment["payload"]),
        )


def _queue_again(threads: Threads, member: Kept) -> None:
    """Codex would take a message twice, so those that it has already are passed over."""
    if not (queued := member.details.get("queued")):
        return
    waiting = threads.list_queue(member.session.id)
    already = Counter(message["clientUserMessageId"] for message in waiting)
    for message in queued:
        if already[message["clientUserMessageId"]]:
            already[message["clientUserMessageId"]] -= 1
        else:
            fields = {name: value for name, value in message.items() if name != "id"}
            threads.codex.call("thread/queue/add", threadId=member.session.id, **fields)
