"""Changing sessions through OpenCode. We move only JSON files, which it no longer tends."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import duplicate, replace_file, require_inside
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import Family, Kept, Manager
from codex_browser.sources.json_values import Json, mapping, objects
from codex_browser.sources.opencode.program import Program
from codex_browser.sources.opencode.server import (
    Server,
    export_version,
    exported_messages,
    private_server,
)
from codex_browser.sources.opencode.storage_layout import database_paths, default_database, is_json
from codex_browser.sources.opencode.stores import Stores, unit_in, unit_of

# The tables of which an export has nothing, and which OpenCode has no way to set.
_NOT_EXPORTED = {
    "todo": "OpenCode's list of to-dos",
    "session_inbox": "what waits to be sent to the model",
    "schedule": "its scheduled prompts",
}


class OpenCodeManager(Manager):
    def __init__(self, home: Home, stores: Stores, cleanup: ExitStack) -> None:
        self._home = home
        self._stores = stores
        self._cleanup = cleanup
        self._servers: dict[str, Server] = {}  # by database

    def _server(self, store: str, session_id: str | None = None) -> Server:
        """Return the server of a store. Raise if its version does not have the session."""
        program = Program(self._home, self._stores, store)
        if session_id:
            program.require_session(session_id)
        if program.database not in self._servers:
            self._servers[program.database] = self._cleanup.enter_context(private_server(program))
        return self._servers[program.database]

    def rename(self, session: Session, name: str) -> None:
        if not session.resumable:
            raise BrowserError("OpenCode no longer reads this session, so it cannot rename it.")
        self._server(session.files[0], session.id).rename(session.id, session.cwd, name)

    def set_archived(self, family: Family, archived: bool) -> Family:
        done = []
        for session in family:
            store = session.files[0]
            if is_json(store) and (archived or not self._is_archived(session)):
                continue
            self._server(store, session.id).set_archived(session.id, session.cwd, archived)
            done.append(session)
        return done

    def _is_archived(self, session: Session) -> bool:
        with self._stores.open(unit_of(session)) as stored:
            return stored.header.archived

    def _databases_with(self, session: Session) -> list[str]:
        """Return the databases that have a session now, the one whose copy is shown first."""
        paths = dict.fromkeys([*session.files, *database_paths(self._home.path)])
        databases = [path for path in paths if not is_json(path)]
        return [path for path in databases if self._is_in(path, session, required=session.files)]

    def _is_in(self, database: str, session: Session, required: Sequence[str]) -> bool:
        try:
            return self._stores.current(unit_in(database, session.id)) is not None
        except BrowserError:
            if database in required:
                raise
            return False  # the listing names a database that cannot be read

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        return [self._keep(session, folder) for session in family]

    def _keep(self, session: Session, folder: Path) -> Kept:
        """Keep each database's copy, and the JSON files that an import has left behind."""
        names = []
        for path in self._stores.files.files_of(session.id):
            names.append(Path(path).relative_to(self._home.path).as_posix())
            duplicate(Path(path), folder / names[-1])
        copies: list[Json] = []
        for database in self._databases_with(session):
            name = f"{session.id}.{len(copies)}.json" if copies else f"{session.id}.json"
            replace_file(str(folder / name), self._export(session, database))
            names.append(name)
            relative = database.removeprefix(os.path.join(self._home.path, ""))
            copies.append({"export": name, "database": relative})
        if not names:
            raise BrowserError("It is no longer where it was.")
        details: Json = dict(copies[0]) if copies else {}
        if copies[1:]:
            details["other_copies"] = copies[1:]
        return Kept(session, names, details)

    def _export(self, session: Session, database: str) -> bytes:
        export = self._server(database, session.id).export(session.id, session.cwd)
        missing = self._stored_messages(database, session) - exported_messages(export)
        if missing - self._unfinished_messages(database, session):
            raise BrowserError(
                "OpenCode cannot export the whole of this session, so a delete could not be "
                "undone. It can only be deleted for ever."
            )
        return export

    def _stored_messages(self, database: str, session: Session) -> set[object]:
        with self._stores.open(unit_in(database, session.id)) as stored:
            return set(stored.stamps())

    def _unfinished_messages(self, database: str, session: Session) -> set[object]:
        """Return the ids of those that version 2 leaves out of an export."""
        unfinished: set[object] = set()
        with self._stores.open(unit_in(database, session.id)) as stored:
            if stored.format != "2":
                return unfinished
            for message, _ in filter(None, map(stored.message, stored.stamps())):
                is_cut = message["type"] == "assistant" and "completed" not in _times(message)
                if not message["damaged"] and (is_cut or message.get("status") == "running"):
                    unfinished.add(message["id"])
        return unfinished

    def not_restored(self, family: Family) -> str | None:
        lost = []
        for session in family:
            for path in self._databases_with(session):
                database = self._stores.database(path)
                for table, what in _NOT_EXPORTED.items():
                    if database.has_rows(table, session.id):
                        lost.append(what)
                if self._unfinished_messages(path, session):
                    lost.append("the reply that was cut short")
        return " or ".join(dict.fromkeys(lost)) or None

    def remove(self, family: Family) -> None:
        # Every copy must be in this version's reach before any of them goes.
        copies = []
        for session in reversed(family):
            for database in self._databases_with(session):
                copies.append((session, database, self._server(database, session.id)))
        for session in reversed(family):  # first, or they would take the place of a database's copy
            self._stores.files.remove(session.id)
        for session, database, server in copies:
            unit = unit_in(database, session.id)
            if self._stores.current(unit):
                server.delete(session.id, session.cwd)
            if self._stores.current(unit):
                raise BrowserError(f"OpenCode did not delete {session.id} from {database}.")

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        for trashed in kept:
            for copy in _copies(trashed):
                require_inside([copy["export"]])
                if copy["database"] != default_database(self._home.path):  # which may be anywhere
                    require_inside([copy["database"]])
        for trashed in kept:
            for copy in _copies(trashed):
                self._import(
                    trashed.session, self._home / copy["database"], folder / copy["export"]
                )
            exports = [copy["export"] for copy in _copies(trashed)]
            for name in trashed.files:
                if name not in exports and not os.path.exists(self._home / name):
                    duplicate(folder / name, Path(self._home / name))

    def _import(self, session: Session, database: str, export: Path) -> None:
        content = export.read_bytes()
        version = export_version(content)
        if version != Program(self._home, self._stores, database).major:
            raise BrowserError(
                f"OpenCode {version} exported this session, and only that version can import it. "
                "It stays in the trash."
            )
        with _directory(session.cwd or os.path.expanduser("~")) as directory:
            self._server(database).restore(export, directory)
        if not exported_messages(content) <= self._stored_messages(database, session):
            raise BrowserError(f"OpenCode imported only a part of {session.id}.")

    def leftovers(self) -> str:
        notes = [
            "OpenCode keeps long tool output for a week, and snapshots of files for at least as "
            "long. Its database may hold deleted text until that space is used again."
        ]
        for path in database_paths(self._home.path):
            if self._stores.database(path).contents().deleted:
                notes.append(
                    f"OpenCode 2 never deletes version 1's rows, so {path} still has what a "
                    "session held before the upgrade."
                )
        return " ".join(notes)


def _copies(kept: Kept) -> list[Json]:
    """Return the `export` and the `database` of each copy that was in a database."""
    if not kept.details.get("export"):
        return []
    return [dict(kept.details), *objects(kept.details.get("other_copies"))]


def _times(message: Json) -> Json:
    return mapping(message.get("time"))


@contextmanager
def _directory(path: str) -> Iterator[str]:
    """Make a directory that is gone exist for the moment, since an import moves a session.

    If it cannot be made, the nearest one above it stands in.
    """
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
