"""Changing sessions, through Codex or by hand where it keeps no record, and the trash's copies."""

import os
import re
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import begins_with, duplicate, private_folder
from codex_browser.model import Goal, Home, Session
from codex_browser.sources.abilities import Family, Kept, Manager
from codex_browser.sources.codex.databases import read_table
from codex_browser.sources.codex.rollout.files import all_files, is_named_by_codex, rollout_key
from codex_browser.sources.codex.rollout.records import read_header
from codex_browser.sources.codex.server import CodexError, Server
from codex_browser.sources.codex.state import PINNED_SECTION, read_labels, thread_row
from codex_browser.sources.codex.threads import Threads, on_side
from codex_browser.sources.jsonl import open_jsonl

# Less than this is too little for Codex to start and write its databases.
_FULL_DISK_BYTES = 16 * 2**20
_KEPT_BY_CODEX = {
    "history.jsonl": "prompts typed in its terminal",
    "session_index.jsonl": "names",
    "memories": "until its next consolidation, or longer",
    "shell_snapshots": "after a crash",
}


@contextmanager
def open_manager(home: Home) -> Iterator[Manager]:
    with ExitStack() as cleanup:
        yield CodexManager(Threads(home, cleanup))


class CodexManager(Manager):
    def __init__(self, threads: Threads) -> None:
        self.home = threads.home
        self.threads = threads

    def rename(self, session: Session, name: str) -> None:
        if self.threads.uses_codex(session):
            with self.threads.unarchived([session]):
                self.threads.codex.call("thread/name/set", threadId=session.id, name=name)
        else:
            self.threads.append_name(session, name)

    def pin(self, session: Session, pinned: bool) -> bool:
        if self.home.sample or not self.threads.uses_codex(session):
            if session.pinned and not pinned:
                raise BrowserError("Its pin is in a database of Codex's that we cannot change.")
            return False
        section = PINNED_SECTION if pinned else None
        with self.threads.unarchived([session]):
            self.threads.codex.call("thread/section/move", threadId=session.id, sectionId=section)
        return True

    def set_archived(self, family: Family, archived: bool) -> Family:
        threads = self.threads
        self._require_files(family[0])
        threads.make_way(family, archived)
        # Which subagents Codex takes along depends on its version, so each one is looked at.
        for session in family:
            leaving = on_side(self.home, threads.files(session), not archived)
            if self._is_for_codex(session, leaving) and threads.is_archived(session) != archived:
                method = "thread/archive" if archived else "thread/unarchive"
                threads.codex.call(method, threadId=session.id)
            for path in filter(os.path.exists, leaving):
                self._move(path, session, archived)
        return family

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        self._require_files(family[0])
        return _keep(self.threads, family, folder)

    def not_restored(self, family: Family) -> str | None:
        goals = (self._goals.get(session.id) for session in family)
        if any(goal and goal.tokens_used for goal in goals):
            return "the usage counters of its goal"
        return None

    @cached_property
    def _goals(self) -> Mapping[str, Goal]:
        return read_labels(self.home).goals

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        _restore(self.threads, kept, folder)

    def remove(self, family: Family) -> None:
        """Delete sessions. On a full disk only files go, and Codex's rows at the next run."""
        has_room = shutil.disk_usage(self.home.path).free >= _FULL_DISK_BYTES
        threads = self.threads
        files_before = [threads.files(session) for session in family]
        for session, paths in zip(family, files_before, strict=True):
            if not paths and thread_row(self.home, session.id):
                threads.codex.call("thread/delete", threadId=session.id)
            elif has_room and self._is_for_codex(session, threads.files(session)):
                threads.codex.call("thread/delete", threadId=session.id)
                if threads.files(session) == paths:  # it may leave copies, but not everything
                    raise BrowserError(f"Codex said that it deleted {paths[0]}, but it is there.")
            for path in threads.files(session):
                os.unlink(path)

    def leftovers(self) -> str:
        present = [name for name in _KEPT_BY_CODEX if os.path.exists(self.home / name)]
        places = [f"{name} ({_KEPT_BY_CODEX[name]})" for name in present]
        places.append("its logs and the free pages of its databases")
        return (
            f"Codex itself may still keep text in {self.home.path}: {', '.join(places)}; "
            "and in forks that copied it."
        )

    def _require_files(self, session: Session) -> None:
        if not self.threads.files(session):
            raise BrowserError("Its file is no longer where it was.")

    def _is_for_codex(self, session: Session, paths: Sequence[str]) -> bool:
        """Return True if Codex can act on these files. It knows no copy under another name."""
        return self.threads.uses_codex(session) and any(map(is_named_by_codex, paths))

    def _move(self, path: str, session: Session, archived: bool) -> None:
        name = os.path.basename(path)
        folder = self.home / ("archived_sessions" if archived else _day_folder(name, session))
        if os.path.lexists(target := os.path.join(folder, name)):
            raise BrowserError(f"{target} is in the way.")
        shutil.move(path, os.path.join(private_folder(folder), name))


def _day_folder(file_name: str, session: Session) -> str:
    if date := re.match(r"rollout-(\d{4})-(\d\d)-(\d\d)", file_name):
        return os.path.join("sessions", *date.groups())
    return time.strftime("sessions/%Y/%m/%d", time.localtime(session.created_at))


# Copying sessions into the trash, and back. Any step can be run again after a kill.


def _keep(threads: Threads, family: Family, folder: Path) -> list[Kept]:
    kept = []
    queued = threads.queued_messages(family)
    for session in filter(threads.files, family):
        paths = threads.files(session)
        names = [os.path.relpath(path, threads.home.path) for path in paths]
        headers = []
        for path, name in zip(paths, names, strict=True):
            with open_jsonl(path) as stream:
                headers.append(read_header(stream, path))
            duplicate(Path(path), folder / name)
        details = _rows_of(threads.home, session) | {
            "paginated": any(header.paginated for header in headers),
            "queued": queued.get(session.id, []),  # as `thread/queue/list` gives them
        }
        needs = [header.base for header in headers if header.base]
        kept.append(Kept(session, names, details, needs, sorted(set(map(rollout_key, paths)))))
    return kept


def _rows_of(home: Home, session: Session) -> dict[str, Any]:
    """Return what Codex's databases hold of a session.

    This is a stored format. An older manifest may lack `project_id`, `attachments` and `queued`.
    """

    def rows(database: str, table: str, *columns: str, key: str = "thread_id") -> list[Any]:
        return read_table(home, database, table, columns, **{key: session.id}) or []

    goals = rows("goals", "thread_goals", "objective", "status", "token_budget", "tokens_used")
    threads = rows("state", "threads", "thread_section_id", "memory_mode", "project_id", key="id")
    thread = threads[0] if threads else {}
    return {
        "goal": next((goal for goal in goals if goal["objective"]), None),
        "section": thread.get("thread_section_id"),
        "memory_mode": thread.get("memory_mode"),
        "project_id": thread.get("project_id"),
        "attachments": rows(
            "state", "thread_attachments", "attachment_type", "identity_key", "payload"
        ),
    }


def _restore(threads: Threads, kept: Sequence[Kept], folder: Path) -> None:
    home = threads.home
    files = [name for member in kept for name in member.files]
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
    """Return the files whose bytes the home lacks. Raise if it has another version of one.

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
    """Return True if a file has all of the trash's copy, and will have when that is gone."""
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
    """Give a restored session back what only Codex's databases held of it."""
    thread = {"threadId": member.session.id}
    details = member.details
    if details.get("paginated"):
        # This rebuilds Codex's list of turns, which resuming would also do. It leaves no file.
        with suppress(CodexError):
            codex.call("thread/fork", **thread, ephemeral=True, excludeTurns=True)
    if member.session.name:
        codex.call("thread/name/set", **thread, name=member.session.name)
    if goal := details.get("goal"):
        status = re.sub(r"_(\w)", lambda match: match[1].upper(), goal["status"])
        limits = {"objective": goal["objective"], "tokenBudget": goal["token_budget"]}
        codex.call("thread/goal/set", **thread, **limits, status=status)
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
    """Queue a restored session's waiting messages, but for those that Codex has already."""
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
