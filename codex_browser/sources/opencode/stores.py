"""All the places in one home that hold sessions."""

import os
from contextlib import AbstractContextManager

from codex_browser.model import Session, Unit
from codex_browser.sources.base import Listing
from codex_browser.sources.opencode.database import Database
from codex_browser.sources.opencode.json_files import JsonFiles
from codex_browser.sources.opencode.layout import database_paths
from codex_browser.sources.opencode.stored import StoredSession


class Stores:
    def __init__(self, home: str) -> None:
        self._home, self.files = home, JsonFiles(home)
        self._databases: dict[str, Database] = {}

    def units(self) -> Listing:
        """OpenCode leaves the JSON files behind when it imports them, so a database wins."""
        units: dict[str, Unit] = {}
        problems: list[str] = []
        for path in database_paths(self._home):
            listing = self._database(path).units()
            units = {unit.key: unit for unit in listing.units} | units
            problems += listing.problems
        old = self.files.units(passed_over=units)
        return Listing([*units.values(), *old.units], [*problems, *old.problems])

    def current(self, unit: Unit) -> Unit | None:
        return self._store(unit).current(unit)

    def session(self, unit: Unit) -> AbstractContextManager[StoredSession]:
        return self._store(unit).session(unit)

    def has_todo_rows(self, unit: Unit) -> bool:
        return not is_json(unit.path) and self._database(unit.path).has_todos(unit)

    def _store(self, unit: Unit) -> Database | JsonFiles:
        return self.files if is_json(unit.path) else self._database(unit.path)

    def _database(self, path: str) -> Database:
        return self._databases.setdefault(path, Database(path))


def is_json(path: str) -> bool:
    return path.endswith(".json")


def unit_of(session: Session) -> Unit:
    """Enough to find it in its store. A fork that was just made has its source's `files`."""
    path = session.files[0]
    if is_json(path):
        path = os.path.join(os.path.dirname(path), f"{session.id}.json")
    return Unit(session.id, "", path, session.bytes, session.updated_at)
