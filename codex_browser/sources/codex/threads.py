"""Sessions as Codex has them just now: their files, and its server to change them through."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import orjson

from codex_browser.base.display import iso
from codex_browser.base.files import append_line
from codex_browser.model import Home, Session
from codex_browser.sources.codex.databases import database, read_table
from codex_browser.sources.codex.rollout.files import all_files, is_archived, thread_in_name
from codex_browser.sources.codex.server import CodexError, Server, app_server
from codex_browser.sources.codex.state import NAMES_FILE, follow_home, thread_row


class Threads:
    """Serves one action. Codex is started when it is first needed, and stopped by `cleanup`."""

    def __init__(self, home: Home, cleanup: ExitStack) -> None:
        self.home = home
        self._cleanup = cleanup
        # Starting Codex would create a database, so this is settled first.
        self._has_database = database(home, "state") is not None

    @cached_property
    def codex(self) -> Server:
        follow_home(self.home)
        return self._cleanup.enter_context(app_server(self.home))

    def uses_codex(self, session: Session) -> bool:
        return self._has_database and session.resumable

    def files(self, session: Session) -> list[str]:
        """Return a session's files as they are now, with any compressed copy of a plain one."""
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
        """Unarchive sessions for the while, since Codex changes nothing about an archived one."""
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
        """Return each session's waiting messages, in the form in which Codex takes them back."""
        rows = read_table(self.home, "queue", "queued_items", ["thread_id"]) or []
        ids = {row["thread_id"] for row in rows}
        waiting = [member.id for member in family if member.id in ids and self.uses_codex(member)]
        if not waiting:
            return {}
        with self.unarchived(family):
            return {session_id: self.list_queue(session_id) for session_id in waiting}

    def list_queue(self, session_id: str) -> list[dict[str, Any]]:
        messages = []
        cursor = None
        while True:
            page = self.codex.call("thread/queue/list", threadId=session_id, cursor=cursor)
            messages += page["data"]
            if not (cursor := page.get("nextCursor")):
                return messages

    def is_archived(self, session: Session) -> bool:
        """Return True if Codex's file is archived. Among copies, it may not be the one shown."""
        path = thread_row(self.home, session.id).get("rollout_path")
        return "archived_sessions" in Path(path).parts if path else session.archived

    def make_way(self, family: Sequence[Session], archived: bool) -> None:
        for session in family:
            self._files_by_session[session.id] += _rename_clashing(
                self.home, self.files(session), archived
            )


def on_side(home: Home, paths: Sequence[str], archived: bool) -> list[str]:
    """Return the paths that are in the archive, or else those that are not."""
    return [path for path in paths if is_archived(home.path, path) == archived]


def _rename_clashing(home: Home, paths: Sequence[str], archived: bool) -> list[str]:
    """Number each copy that a move into or out of the archive would overwrite.

    Return their new paths.
    """
    arriving = {os.path.basename(path) for path in on_side(home, paths, not archived)}
    taken = set(map(os.path.basename, paths))
    renamed = []
    for twin in on_side(home, paths, archived):
        folder, name = os.path.split(twin)
        if name in arriving:
            numbered = (name.replace(".jsonl", f" ({n}).jsonl", 1) for n in count(1))
            free = next(candidate for candidate in numbered if candidate not in taken)
            taken.add(free)
            renamed.append(os.path.join(folder, free))
            os.rename(twin, renamed[-1])
    return renamed
