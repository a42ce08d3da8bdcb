"""Our trash: a folder for each deleted session, with its files, its subagents' and a manifest."""

import errno
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from codex_browser.errors import BrowserError
from codex_browser.export import contract
from codex_browser.model import Home, Session
from codex_browser.sources.codex.databases import read_table
from codex_browser.sources.codex.rollout.header import read_header
from codex_browser.sources.codex.rollout.records import open_rollout
from codex_browser.sources.codex.state import stored_goal
from codex_browser.storage import exclusively, private_folder, replace_file

FORMAT = 1
_MANIFEST = "manifest.json"
_UNFINISHED = ".partial"


class Member(NamedTuple):
    """A session in the manifest. These fields are a stored format."""

    id: str
    title: str
    name: str | None
    cwd: str | None
    repo: str | None
    parent: str | None
    created_at: float
    updated_at: float
    archived: bool
    resumable: bool
    paginated: bool
    bytes: int
    files: list[str]  # relative to the home, and to the entry's folder
    bases: list[str]  # the keys of the rollouts that its history starts in
    goal: dict[str, Any] | None
    section: str | None
    memory_mode: str | None
    # A manifest may lack the rest.
    project_id: str | None = None
    attachments: Sequence[dict[str, Any]] = ()  # `attachment_type`, `identity_key`, `payload`
    queued: Sequence[dict[str, Any]] = ()  # as Codex's `thread/queue/list` gives them

    @property
    def session(self) -> Session:
        return Session(
            id=self.id,
            title=self.title,
            name=self.name,
            cwd=self.cwd,
            repo=self.repo,
            parent=self.parent,
            created_at=self.created_at,
            updated_at=self.updated_at,
            archived=self.archived,
            resumable=self.resumable,
            bytes=self.bytes,
            files=self.files,
        )


class Trashed(NamedTuple):
    folder: Path
    deleted_at: float
    members: list[Member]  # the session, then its subagents

    @property
    def session(self) -> Session:
        return self.members[0].session

    @property
    def bytes(self) -> int:
        return sum(member.bytes for member in self.members)

    @property
    def files(self) -> list[str]:
        return [name for member in self.members for name in member.files]


class Trash:
    def __init__(self, home: Home) -> None:
        self.home, self.folder = home, Path(home.data, "trash")
        self.unreadable: list[str] = []

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other instances out, and clears away what a killed one left half done."""
        with ExitStack() as held:
            try:
                lock = os.path.join(private_folder(str(self.folder)), ".lock")
                held.enter_context(exclusively(lock))
            except OSError as error:
                # With no room for even the lock, nobody holds it, and erasing has to go on.
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
            for folder in self.folder.glob(f"*{_UNFINISHED}"):
                shutil.rmtree(folder)
            yield

    def entries(self) -> list[Trashed]:
        """The latest first. One that cannot be read is named in `unreadable`, and left alone."""
        entries, self.unreadable = [], []
        for path in self.folder.glob(f"*/{_MANIFEST}"):
            try:
                manifest = orjson.loads(path.read_bytes())
                if manifest["format"] != FORMAT:
                    raise ValueError("it is from a newer release")
                members = [
                    Member(**{field: stored[field] for field in Member._fields if field in stored})
                    for stored in manifest["sessions"]
                ]
                if path.parent.suffix != _UNFINISHED:
                    entries.append(Trashed(path.parent, manifest["deleted_at"], members))
            except (OSError, ValueError, KeyError, TypeError) as error:
                self.unreadable.append(f"{path}: {error}")
        return sorted(entries, key=lambda entry: -entry.deleted_at)

    def keep(
        self,
        family: Sequence[tuple[Session, list[str]]],
        queued: Mapping[str, Sequence[dict[str, Any]]],
    ) -> Trashed:
        """Save sessions with their files. The entry appears whole or not at all."""
        folder = self.folder / f"{family[0][0].id}-{time.time_ns()}"
        draft = folder.with_name(folder.name + _UNFINISHED)
        try:
            members = [self._describe(s, paths, queued.get(s.id, ())) for s, paths in family]
            entry = Trashed(folder, time.time(), members)
            for name in entry.files:
                duplicate(Path(self.home / name), draft / name)
            sessions = [member._asdict() for member in entry.members]
            manifest = {"format": FORMAT, "deleted_at": entry.deleted_at, "sessions": sessions}
            replace_file(str(draft / _MANIFEST), orjson.dumps(manifest, option=orjson.OPT_INDENT_2))
            draft.rename(folder)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            raise BrowserError(f"Cannot put it in the trash: {error.strerror}.") from error
        return entry

    def _describe(
        self, session: Session, paths: list[str], queued: Sequence[dict[str, Any]]
    ) -> Member:
        headers = []
        for path in paths:
            with open_rollout(path) as stream:
                headers.append(read_header(stream, path))
        goal = stored_goal(self.home, session.id)
        columns = ("thread_section_id", "memory_mode", "project_id")
        row = (read_table(self.home, "state", "threads", columns, id=session.id) or [{}])[0]
        columns = ("attachment_type", "identity_key", "payload")
        attachments = read_table(
            self.home, "state", "thread_attachments", columns, thread_id=session.id
        )
        return Member(
            id=session.id,
            title=session.title,
            name=session.name,
            cwd=session.cwd,
            repo=session.repo,
            parent=session.parent,
            created_at=session.created_at,
            updated_at=session.updated_at,
            archived=session.archived,
            resumable=session.resumable,
            bytes=session.bytes,
            paginated=any(header.paginated for header in headers),
            files=[os.path.relpath(path, self.home.path) for path in paths],
            bases=[header.base for header in headers if header.base],
            goal=contract.goal(goal),
            section=row.get("thread_section_id"),
            memory_mode=row.get("memory_mode"),
            project_id=row.get("project_id"),
            attachments=attachments or [],
            queued=queued,
        )

    def discard(self, entry: Trashed) -> None:
        shutil.rmtree(entry.folder.rename(entry.folder.with_name(entry.folder.name + _UNFINISHED)))


def duplicate(source: Path, target: Path) -> None:
    """A hard link takes no room and catches a last append. Across file systems, it is a copy."""
    private_folder(str(target.parent))
    try:
        os.link(source.resolve(), target)
    except FileExistsError:
        raise
    except OSError:
        draft = target.with_name(f"{target.name}.tmp")
        try:
            shutil.copy2(source, draft)
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(target)
        finally:
            draft.unlink(missing_ok=True)
