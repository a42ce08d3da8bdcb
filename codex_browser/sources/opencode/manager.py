"""Changing sessions through OpenCode. We move only JSON files, which it no longer tends."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import replace_file
from codex_browser.model import Home, Session
from codex_browser.sources.managing import Family, Kept, Manager, duplicate, require_inside
from codex_browser.sources.opencode.layout import default_database, is_json, parse_object
from codex_browser.sources.opencode.program import Server, import_session, private_server
from codex_browser.sources.opencode.stores import Stores, unit_of
from codex_browser.sources.records import Json, mapping, objects


class OpenCodeManager(Manager):
    def __init__(self, home: Home, stores: Stores, cleanup: ExitStack) -> None:
        self._home = home
        self._stores = stores
        self._cleanup = cleanup
        self._servers: dict[str, Server] = {}  # by database

    def _request(
        self, method: str, session: Session, body: Json | None = None, route: str = ""
    ) -> bytes:
        store = session.files[0]
        key = "" if is_json(store) else store
        if key not in self._servers:
            self._servers[key] = self._cleanup.enter_context(private_server(self._home, store))
        return self._servers[key].request(
            method, f"/session/{session.id}{route}", session.cwd, body
        )

    def rename(self, session: Session, name: str) -> None:
        if not session.resumable:
            raise BrowserError("OpenCode no longer reads this session, so it cannot rename it.")
        self._request("PATCH", session, {"title": name})

    def set_archived(self, family: Family, archived: bool) -> Family:
        done = []
        for session in family:
            if is_json(session.files[0]) and (archived or not self._is_archived(session)):
                continue
            # It passes over a null, so 0 stands for "not archived".
            moment = int(time.time() * 1000) if archived else 0
            self._request("PATCH", session, {"time": {"archived": moment}})
            done.append(session)
        return done

    def _is_archived(self, session: Session) -> bool:
        with self._stores.open(unit_of(session)) as stored:
            return stored.header.archived

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        return [self._keep(session, folder) for session in family]

    def _keep(self, session: Session, folder: Path) -> Kept:
        """A session that OpenCode imported into its database still has its JSON files as well."""
        names = []
        for path in self._stores.files.files_of(session.id):
            names.append(Path(path).relative_to(self._home.path).as_posix())
            duplicate(Path(path), folder / names[-1])
        if is_json(session.files[0]):
            if not names:
                raise BrowserError("Its files are no longer where they were.")
            return Kept(session, names)
        export = f"{session.id}.json"
        replace_file(str(folder / export), self._export(session))
        database = session.files[0].removeprefix(os.path.join(self._home.path, ""))
        return Kept(session, [*names, export], {"export": export, "database": database})

    def not_restored(self, family: Family) -> str | None:
        """OpenCode's export leaves the to-dos out, and it has no other way to set them."""
        for session in family:
            store = session.files[0]
            if not is_json(store) and self._stores.database(store).has_todos(session.id):
                return "OpenCode's list of to-dos"
        return None

    def _export(self, session: Session) -> bytes:
        """What `opencode export` prints, without a start of the program for each session."""
        info = self._request("GET", session)
        messages = self._request("GET", session, route="/message")
        export = b'{"info":%b,"messages":%b}' % (info, messages)
        if self._stored_messages(session) != _exported_messages(export):
            raise BrowserError(
                "OpenCode cannot export the whole of this session, so a delete could not be "
                "undone. It can only be deleted for ever."
            )
        return export

    def _stored_messages(self, session: Session) -> set[object]:
        with self._stores.open(unit_of(session)) as stored:
            return set(stored.stamps())

    def remove(self, family: Family) -> None:
        for session in reversed(family):
            # These go first, or they would take the place of the session in the database.
            self._stores.files.remove(session.id)
            if not session.files:
                continue
            if self._stores.current(unit_of(session)):
                self._request("DELETE", session)
            if self._stores.current(unit_of(session)):
                raise BrowserError(f"OpenCode did not delete {session.id}.")

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        for each in kept:
            self._check_details(each)
        for each in kept:
            export = each.details.get("export")
            if export:
                database = self._home / each.details["database"]
                self._import(each.session._replace(files=[database]), folder / export)
            for name in each.files:
                if name != export and not os.path.exists(self._home / name):
                    duplicate(folder / name, Path(self._home / name))

    def _check_details(self, kept: Kept) -> None:
        if export := kept.details.get("export"):
            require_inside([export])
            database = kept.details["database"]
            if database != default_database(self._home.path):  # OPENCODE_DB may be anywhere
                require_inside([database])

    def _import(self, session: Session, export: Path) -> None:
        with _directory(session.cwd or os.path.expanduser("~")) as directory:
            import_session(self._home, session.files[0], str(export), directory)
        if not _exported_messages(export.read_bytes()) <= self._stored_messages(session):
            raise BrowserError(f"OpenCode imported only a part of {session.id}.")

    def leftovers(self) -> str:
        return (
            "OpenCode keeps long tool output and snapshots of files for a week, and its database "
            "may hold deleted text until that space is used again."
        )


def _exported_messages(export: bytes) -> set[object]:
    messages = objects(parse_object(export).get("messages"))
    return {mapping(message.get("info")).get("id") for message in messages}


@contextmanager
def _directory(path: str) -> Iterator[str]:
    """An import moves a session to where it runs, so a directory that is gone is there for that
    moment. If it cannot be, the nearest one above it stands in."""
    chain = [Path(path), *Path(path).parents]
    missing = [folder for folder in chain if not folder.exists()]
    with suppress(OSError):
        os.makedirs(path, exist_ok=True)
    try:
        yield str(next(folder for folder in chain if folder.is_dir()))
    finally:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
