"""Our trash: a folder for each deleted session, with its files, its subagents' and a manifest."""

import errno
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from codex_browser.base import stored_file
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import exclusively, private_folder
from codex_browser.base.ids import UUID
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import Family, Kept, Manager

_MANIFEST = "manifest.json"
_UNFINISHED = ".partial"


class _Manifest(Struct, frozen=True):
    """The contents of manifest.json, which is a stored format."""

    deleted_at: float
    sessions: list[dict[str, Any]]  # each a `_StoredSession`, with its source's details beside


class _StoredSession(Struct, frozen=True):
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
    bytes: int
    files: list[str]
    bases: list[str]
    offers: list[str] | None = None


_FIELDS = _StoredSession.__struct_fields__
_SESSION_FIELDS = [name for name in _FIELDS if name not in ("files", "bases", "offers")]


class Trashed(Struct, frozen=True):
    folder: Path
    deleted_at: float
    members: Sequence[Kept]  # the session, then its subagents

    @property
    def sessions(self) -> list[Session]:
        return [member.session for member in self.members]

    @property
    def session(self) -> Session:
        return self.members[0].session

    @property
    def bytes(self) -> int:
        return sum(session.bytes for session in self.sessions)

    @property
    def needs(self) -> set[str]:
        return {name for member in self.members for name in member.needs}

    @property
    def offers(self) -> set[str]:
        return {name for member in self.members for name in member.offers}


class Trash:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.folder = Path(home.data, "trash")
        self.unreadable: list[str] = []

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the trash's lock, and clear away what a killed instance left half done."""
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
        """Return the entries, latest first. One that cannot be read is named in `unreadable`."""
        entries = []
        self.unreadable = []
        for path in self.folder.glob(f"*/{_MANIFEST}"):
            try:
                if path.parent.suffix != _UNFINISHED:
                    entries.append(self._read(path.parent))
            except (OSError, ValueError) as error:
                self.unreadable.append(f"{path}: {error}")
        return sorted(entries, key=lambda entry: -entry.deleted_at)

    def _read(self, folder: Path) -> Trashed:
        manifest = stored_file.load(folder / _MANIFEST, _Manifest)
        if not manifest.sessions:
            raise ValueError("it names no session")
        members = [_member(stored, self.home) for stored in manifest.sessions]
        return Trashed(folder, manifest.deleted_at, members)

    def keep(self, manager: Manager, family: Family) -> Trashed:
        """Save a copy of sessions. The entry appears whole or not at all."""
        folder = self.folder / f"{family[0].id}-{time.time_ns()}"
        draft = folder.with_name(folder.name + _UNFINISHED)
        try:
            private_folder(str(draft))
            sessions = [_stored(member) for member in manager.keep(family, draft)]
            stored_file.save(draft / _MANIFEST, _Manifest(time.time(), sessions))
            draft.rename(folder)
        except OSError as error:
            raise BrowserError(f"Cannot put it in the trash: {error.strerror}.") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return self._read(folder)

    def discard(self, entry: Trashed) -> None:
        """Remove an entry. It is renamed first, so that a kill leaves no half of one."""
        unfinished = entry.folder.with_name(entry.folder.name + _UNFINISHED)
        shutil.rmtree(entry.folder.rename(unfinished))


def _stored(member: Kept) -> dict[str, Any]:
    assert member.details.keys().isdisjoint(_FIELDS), f"details cannot be named as {_FIELDS}"
    session = {field: getattr(member.session, field) for field in _SESSION_FIELDS}
    links = {"bases": list(member.needs), "offers": list(member.offers)}
    return {**session, "files": list(member.files), **links, **member.details}


def _member(values: dict[str, Any], home: Home) -> Kept:
    stored: _StoredSession = stored_file.convert(values, _StoredSession)
    fields = {name: getattr(stored, name) for name in _SESSION_FIELDS}
    session = Session(**fields, files=stored.files, agent=home.agent.name, home=home.path)
    details = {name: value for name, value in values.items() if name not in _FIELDS}
    offers = stored.offers
    if offers is None:  # the keys are then the ids in the names of the files
        offers = [session.id, *UUID.findall(" ".join(stored.files))]
    return Kept(session, stored.files, details, stored.bases, offers)


def in_order(wanted: Sequence[Trashed], trash: Sequence[Trashed]) -> list[Trashed]:
    """Add the entries that hold their earlier history, each before those that need it."""
    holders = {name: entry for entry in trash for name in entry.offers}
    ordered: dict[Path, Trashed] = {}
    seen = set()
    stack = [(entry, False) for entry in reversed(wanted)]
    while stack:
        entry, ready = stack.pop()
        if ready:
            ordered[entry.folder] = entry
        elif entry.folder not in seen:
            seen.add(entry.folder)
            bases = [
                holders[name] for name in sorted(entry.needs - entry.offers) if name in holders
            ]
            stack += [(entry, True), *((base, False) for base in bases)]
    return list(ordered.values())
