"""The one place that changes sessions: through Codex, or by hand where Codex keeps no record."""

import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

import orjson

from codex_browser.codex.databases import database
from codex_browser.codex.home import Home
from codex_browser.codex.server import CodexError, Server, app_server
from codex_browser.codex.state import NAMES_FILE, PINNED_SECTION
from codex_browser.display import iso, visible
from codex_browser.errors import BrowserError
from codex_browser.model import Session
from codex_browser.rollout.files import all_files, thread_in_name
from codex_browser.storage import private_folder


class Custodian(ExitStack):
    """Codex is started when it is first needed, and stopped on leaving the `with` block."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self.home = home
        # Starting Codex would create a database, so this is settled first.
        self._has_database = database(home, "state") is not None

    @cached_property
    def codex(self) -> Server:
        return self.enter_context(app_server(self.home))

    def uses_codex(self, resumable: bool) -> bool:
        return self._has_database and resumable

    def files(self, session: Session) -> list[str]:
        """Those on disk now, with any compressed twin of a plain one."""
        known = {*session.files, *self._listing[session.id]}
        stems = {path.removesuffix(".zst") for path in known}
        return sorted(filter(os.path.isfile, {s + end for s in stems for end in ("", ".zst")}))

    @cached_property
    def _listing(self) -> defaultdict[str, list[str]]:
        listing = defaultdict(list)
        for file in all_files(self.home.path):
            listing[thread_in_name(file.path)].append(file.path)
        return listing

    def rename(self, session: Session, name: str) -> None:
        if not (name := visible(name).strip()):
            raise BrowserError("A name cannot be blank.")
        if self.uses_codex(session.resumable):
            with self.unarchived([session.id] * session.archived):
                self.codex.call("thread/name/set", threadId=session.id, name=name)
            return
        entry = {"id": session.id, "thread_name": name, "updated_at": iso(time.time())}
        with open(self.home / NAMES_FILE, "ab+") as file:
            file.seek(max(0, file.tell() - 1))
            file.write(b"\n" * (file.read() not in (b"", b"\n")) + orjson.dumps(entry) + b"\n")

    def pin(self, session: Session, pinned: bool) -> None:
        if not self.uses_codex(session.resumable):
            raise BrowserError(
                "Pins are kept in Codex's database, which does not know this session."
            )
        with self.unarchived([session.id] * session.archived):
            section = PINNED_SECTION if pinned else None
            self.codex.call("thread/section/move", threadId=session.id, sectionId=section)

    @contextmanager
    def unarchived(self, ids: Sequence[str]) -> Iterator[None]:
        """Codex changes nothing about an archived session. Parents come before their subagents."""

        def move(verb: str, order: Sequence[str]) -> None:
            for session_id in order:
                with suppress(CodexError):  # it went with its parent; if not, the next call says so
                    self.codex.call(f"thread/{verb}", threadId=session_id)

        move("unarchive", ids)
        try:
            yield
        finally:
            move("archive", ids)

    def set_archived(self, family: Sequence[Session], archived: bool) -> None:
        # Which subagents Codex takes along depends on its version, so each one is looked at.
        for session in family:
            if session.archived == archived or not (paths := self.files(session)):
                continue
            if self.uses_codex(session.resumable):
                verb = "archive" if archived else "unarchive"
                self.codex.call(f"thread/{verb}", threadId=session.id)
                continue
            for path in paths:
                self._move(path, session, archived)

    def _move(self, path: str, session: Session, archived: bool) -> None:
        name = os.path.basename(path)
        stamp = re.match(r"rollout-(\d{4}-\d\d-\d\d)", name)
        day = stamp[1] if stamp else time.strftime("%Y-%m-%d", time.localtime(session.created_at))
        folder = self.home / (
            "archived_sessions" if archived else f"sessions/{day.replace('-', '/')}"
        )
        if os.path.lexists(target := os.path.join(folder, name)):
            raise BrowserError(f"{target} is in the way.")
        shutil.move(path, os.path.join(private_folder(folder), name))

    def remove(self, family: Sequence[Session]) -> None:
        for session in family:
            if self.files(session) and self.uses_codex(session.resumable):
                self.codex.call("thread/delete", threadId=session.id)
                if left := self.files(session):
                    raise BrowserError(f"Codex said that it deleted {left[0]}, but it is there.")
            for path in self.files(session):
                os.unlink(path)
