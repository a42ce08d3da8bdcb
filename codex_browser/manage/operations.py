"""The one place that changes sessions: through Codex, or by hand where Codex keeps no record."""

import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import orjson

from codex_browser.display import iso, visible
from codex_browser.errors import BrowserError
from codex_browser.manage.copies import make_way, on_side
from codex_browser.model import Home, Session
from codex_browser.sources.codex.databases import database, read_table
from codex_browser.sources.codex.rollout.files import all_files, is_named_by_codex, thread_in_name
from codex_browser.sources.codex.server import CodexError, Server, app_server
from codex_browser.sources.codex.state import NAMES_FILE, PINNED_SECTION, thread_row
from codex_browser.storage import private_folder

# Less than this is too little for Codex to start and write its databases.
_FULL_DISK_BYTES = 16 * 2**20


class SessionOperations:
    """Codex is started when it is first needed, and stopped on leaving the `with` block."""

    def __init__(self, home: Home) -> None:
        self.home = home
        # Starting Codex would create a database, so this is settled first.
        self._has_database = database(home, "state") is not None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @cached_property
    def codex(self) -> Server:
        return self._cleanup.enter_context(app_server(self.home))

    def uses_codex(self, resumable: bool) -> bool:
        return self._has_database and resumable

    def files(self, session: Session) -> list[str]:
        """Those on disk now, with any compressed twin of a plain one."""
        known = {*session.files, *self._files_by_session[session.id]}
        plain = {path.removesuffix(".zst") for path in known}
        compressed = {f"{path}.zst" for path in plain}
        return sorted(path for path in plain | compressed if os.path.isfile(path))

    @cached_property
    def _files_by_session(self) -> defaultdict[str, list[str]]:
        files = defaultdict(list)
        for file in all_files(self.home.path):
            files[thread_in_name(file.path)].append(file.path)
        return files

    def rename(self, session: Session, name: str) -> None:
        if not (name := visible(name).strip()):
            raise BrowserError("A name cannot be blank.")
        if self.uses_codex(session.resumable):
            with self.unarchived([session]):
                self.codex.call("thread/name/set", threadId=session.id, name=name)
        else:
            self._append_name(session, name)

    def _append_name(self, session: Session, name: str) -> None:
        entry = {"id": session.id, "thread_name": name, "updated_at": iso(time.time())}
        with open(self.home / NAMES_FILE, "ab+") as file:
            file.seek(max(0, file.tell() - 1))
            last_byte = file.read()
            if last_byte not in (b"", b"\n"):
                file.write(b"\n")
            file.write(orjson.dumps(entry) + b"\n")

    def pin(self, session: Session, pinned: bool) -> None:
        if not self.uses_codex(session.resumable):
            raise BrowserError(
                "Pins are kept in Codex's database, which does not know this session."
            )
        with self.unarchived([session]):
            section = PINNED_SECTION if pinned else None
            self.codex.call("thread/section/move", threadId=session.id, sectionId=section)

    @contextmanager
    def unarchived(self, family: Sequence[Session]) -> Iterator[None]:
        """Codex changes nothing about an archived session, so it is brought out for the while."""
        archived = [session for session in family if self._archived_in_codex(session)]
        self._make_way(archived, archived=False)
        self._call_for_each("thread/unarchive", archived)
        try:
            yield
        finally:
            self._call_for_each("thread/archive", archived)

    def _call_for_each(self, method: str, family: Sequence[Session]) -> None:
        for session in family:
            with suppress(CodexError):  # it went with its parent; if not, the next call says so
                self.codex.call(method, threadId=session.id)

    def queued_messages(self, family: Sequence[Session]) -> dict[str, list[dict[str, Any]]]:
        """By session. Codex is asked, since it stores them in another form than it takes."""
        rows = read_table(self.home, "queue", "queued_items", ["thread_id"]) or []
        ids = {row["thread_id"] for row in rows}
        waiting = [s.id for s in family if s.id in ids and self.uses_codex(s.resumable)]
        if not waiting:
            return {}
        with self.unarchived(family):
            return {session_id: self.list_queue(session_id) for session_id in waiting}

    def list_queue(self, session_id: str) -> list[dict[str, Any]]:
        messages, cursor = [], None
        while True:
            page = self.codex.call("thread/queue/list", threadId=session_id, cursor=cursor)
            messages += page["data"]
            if not (cursor := page.get("nextCursor")):
                return messages

    def set_archived(self, family: Sequence[Session], archived: bool) -> None:
        self._make_way(family, archived)
        # Which subagents Codex takes along depends on its version, so each one is looked at.
        for session in family:
            leaving = on_side(self.home, self.files(session), not archived)
            if (
                self._is_for_codex(session, leaving)
                and self._archived_in_codex(session) != archived
            ):
                method = "thread/archive" if archived else "thread/unarchive"
                self.codex.call(method, threadId=session.id)
            for path in filter(os.path.exists, leaving):
                self._move(path, session, archived)

    def _is_for_codex(self, session: Session, paths: Sequence[str]) -> bool:
        """Codex does not know a copy under another name."""
        return self.uses_codex(session.resumable) and any(map(is_named_by_codex, paths))

    def _archived_in_codex(self, session: Session) -> bool:
        """Of twins on both sides, Codex's may not be the one that is shown."""
        path = thread_row(self.home, session.id).get("rollout_path")
        return "archived_sessions" in Path(path).parts if path else session.archived

    def _make_way(self, family: Sequence[Session], archived: bool) -> None:
        for session in family:
            self._files_by_session[session.id] += make_way(self.home, self.files(session), archived)

    def _move(self, path: str, session: Session, archived: bool) -> None:
        name = os.path.basename(path)
        folder = self.home / ("archived_sessions" if archived else _day_folder(name, session))
        if os.path.lexists(target := os.path.join(folder, name)):
            raise BrowserError(f"{target} is in the way.")
        shutil.move(path, os.path.join(private_folder(folder), name))

    def erase(self, family: Sequence[Session]) -> None:
        """Like `remove`, but on a full disk Codex cannot work: its rows are left for `forget`."""
        if shutil.disk_usage(self.home.path).free >= _FULL_DISK_BYTES:
            self.remove(family)
            return
        for session in family:
            for path in self.files(session):
                os.unlink(path)

    def forget(self, session_id: str) -> None:
        """Have Codex drop its rows, if it has any, for a session whose files are gone."""
        if thread_row(self.home, session_id):
            self.codex.call("thread/delete", threadId=session_id)

    def remove(self, family: Sequence[Session]) -> None:
        for session in family:
            if self._is_for_codex(session, paths := self.files(session)):
                self.codex.call("thread/delete", threadId=session.id)
                if self.files(session) == paths:  # it may leave copies, but not everything
                    raise BrowserError(f"Codex said that it deleted {paths[0]}, but it is there.")
            for path in self.files(session):
                os.unlink(path)


def _day_folder(file_name: str, session: Session) -> str:
    if date := re.match(r"rollout-(\d{4})-(\d\d)-(\d\d)", file_name):
        return os.path.join("sessions", *date.groups())
    return time.strftime("sessions/%Y/%m/%d", time.localtime(session.created_at))
