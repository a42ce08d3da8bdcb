"""Changing sessions: through Codex, or by hand where Codex keeps no record."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import private_folder
from codex_browser.model import Goal, Home, Session
from codex_browser.sources.codex import restoring
from codex_browser.sources.codex.copies import on_side
from codex_browser.sources.codex.rollout.files import is_named_by_codex
from codex_browser.sources.codex.state import PINNED_SECTION, read_labels, thread_row
from codex_browser.sources.codex.threads import Threads
from codex_browser.sources.managing import Family, Kept, Manager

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
        self.home, self.threads = threads.home, threads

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
        return restoring.keep(self.threads, family, folder)

    def not_restored(self, family: Family) -> str | None:
        goals = (self._goals.get(session.id) for session in family)
        if any(goal and goal.tokens_used for goal in goals):
            return "the usage counters of its goal"
        return None

    @cached_property
    def _goals(self) -> Mapping[str, Goal]:
        return read_labels(self.home).goals

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        restoring.restore(self.threads, kept, folder)

    def remove(self, family: Family) -> None:
        """On a full disk only the files go. Codex's rows follow when this is run again."""
        has_room = shutil.disk_usage(self.home.path).free >= _FULL_DISK_BYTES
        threads = self.threads
        for session, paths in [(session, threads.files(session)) for session in family]:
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
        """Codex does not know a copy under another name."""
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
