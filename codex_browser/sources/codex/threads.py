"""Sessions as Codex has them just now, for the length of one action."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from codex_browser.base.display import iso
from codex_browser.base.files import append_line
from codex_browser.model import Home, Session
from codex_browser.sources.codex.copies import make_way
from codex_browser.sources.codex.databases import database, read_table
from codex_browser.sources.codex.rollout.files import all_files, thread_in_name
from codex_browser.sources.codex.server import CodexError, Server, app_server
from codex_browser.sources.codex.state import NAMES_FILE, thread_row


class Threads:
    """Codex is started when it is first needed, and stopped by `cleanup`."""

    def __init__(self, home: Home, cleanup: ExitStack) -> None:
        self.home, self._cleanup = home, cleanup
        # Starting Codex would create a database, so this is settled first.
        self._has_database = database(home, "state") is not None

    @cached_property
    def codex(self) -> Server:
        return self._cleanup.enter_context(app_server(self.home))

    def uses_codex(self, session: Session) -> bool:
        return self._has_database and session.resumable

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

    def append_name(self, session: Session, name: str) -> None:
        entry = {"id": session.id, "thread_name": name, "updated_at": iso(time.time())}
        append_line(self.home / NAMES_FILE, orjson.dumps(entry))

    @contextmanager
    def unarchived(self, family: Sequence[Session]) -> Iterator[None]:
        """Codex changes nothing about an archived session, so it is brought out for the while."""
        archived = [session for session in family if self.is_archived(session)]
        self.make_way(archived, archived=False)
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
        waiting = [s.id for s in family if s.id in ids and self.uses_codex(s)]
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

    def is_archived(self, session: Session) -> bool:
        """Of twins on both sides, Codex's may not be the one that is shown."""
        path = thread_row(self.home, session.id).get("rollout_path")
        return "archived_sessions" in Path(path).parts if path else session.archived

    def make_way(self, family: Sequence[Session], archived: bool) -> None:
        for session in family:
            self._files_by_session[session.id] += make_way(self.home, self.files(session), archived)
