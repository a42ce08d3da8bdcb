"""All the places in one home that hold sessions: its databases, and the JSON files before 1.2."""

import os
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from glob import escape, glob

from codex_browser.base.ids import valid_id
from codex_browser.model import Session, Unit
from codex_browser.sources.json_values import MAX_RECORD_BYTES, Json, mapping, seconds, text
from codex_browser.sources.opencode.database import Database
from codex_browser.sources.opencode.storage_layout import (
    MESSAGE_BYTES,
    Header,
    StoredSession,
    checksum,
    database_paths,
    is_json,
    parse_object,
    session_id_of,
    unit_key,
    with_parts,
)
from codex_browser.sources.protocol import Listing

# Only the newest messages are rewritten, so a listing looks at no others.
_CHANGING_MESSAGES = 3
_KINDS_BESIDE = ("todo", "session_diff")


class Stores:
    def __init__(self, home: str) -> None:
        self.files = JsonFiles(home)
        self._home = home
        self._databases: dict[str, Database] = {}

    def units(self) -> Listing:
        """List every copy in a database, and the JSON files that OpenCode has not imported."""
        units: dict[str, Unit] = {}
        imported: set[str] = set()
        problems: list[str] = []
        for path in database_paths(self._home):
            contents = self.database(path).contents()
            units = {unit.key: unit for unit in contents.units} | units
            imported.update(map(session_id_of, contents.units), contents.deleted)
            problems += contents.problems
        old = self.files.units(passed_over=imported)
        return Listing([*units.values(), *old.units], [*problems, *old.problems])

    def current(self, unit: Unit) -> Unit | None:
        return self._store(unit).current(unit)

    def open(self, unit: Unit) -> AbstractContextManager[StoredSession]:
        return self._store(unit).open(unit)

    def database(self, path: str) -> Database:
        return self._databases.setdefault(path, Database(path))

    def _store(self, unit: Unit) -> "Database | JsonFiles":
        return self.files if is_json(unit.path) else self.database(unit.path)


def unit_of(session: Session) -> Unit:
    """Return enough of a unit to find the copy of a session that is shown."""
    return unit_in(session.files[0], session.id)


def unit_in(store: str, session_id: str) -> Unit:
    """Return enough of a unit to find a session in a database, or beside a session's JSON file."""
    if is_json(store):  # a fork that was just made has its source's `files`
        store = os.path.join(os.path.dirname(store), f"{session_id}.json")
    return Unit(unit_key(session_id, store), "", store, 0, 0)


class JsonFiles:
    """A file for each session, each message and each part."""

    def __init__(self, home: str) -> None:
        self.root = os.path.join(home, "storage")

    def units(self, passed_over: Collection[str]) -> Listing:
        units = {}
        problems: list[str] = []
        for path in self._session_files(problems):
            session_id = _id(path)
            if not valid_id(session_id):
                problems.append(f"Left out {path}, whose name is no valid id.")
            elif session_id not in passed_over and (unit := self._unit(path)):
                units[session_id] = unit
        return Listing(list(units.values()), problems)

    def _session_files(self, problems: list[str]) -> Iterator[str]:
        def report(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                problems.append(f"Cannot read {error.filename}: {error.strerror}.")

        for folder, _, names in os.walk(os.path.join(self.root, "session"), onerror=report):
            yield from (os.path.join(folder, name) for name in names if _is_record(name))

    def current(self, unit: Unit) -> Unit | None:
        return self._unit(unit.path)

    def _unit(self, path: str) -> Unit | None:
        mark = _time_and_size(path)
        if mark is None:
            return None
        messages = []
        with suppress(OSError):  # scanning it says why
            messages = self.message_files(_id(path))
        latest = [self.stamp(message) for message in messages[-_CHANGING_MESSAGES:]]
        version = checksum([mark, len(messages), latest])
        return Unit(_id(path), version, path, len(messages) * MESSAGE_BYTES, mark[0])

    @contextmanager
    def open(self, unit: Unit) -> Iterator[StoredSession]:
        yield _SessionFiles(self, unit)

    def message_files(self, session_id: str) -> list[str]:
        return _records(os.path.join(self.root, "message", session_id))

    def part_files(self, message_file: str) -> list[str]:
        return _records(os.path.join(self.root, "part", _id(message_file)))

    def stamp(self, message_file: str) -> object:
        """Return a value that changes when a message or one of its parts does."""
        with suppress(OSError):
            return [_time_and_size(path) for path in (message_file, *self.part_files(message_file))]
        return None

    def files_of(self, session_id: str) -> list[str]:
        """Return all files of a session. Those that put it in the list come last."""
        messages = self.message_files(session_id)
        parts = [path for message in messages for path in self.part_files(message)]
        beside = [os.path.join(self.root, kind, f"{session_id}.json") for kind in _KINDS_BESIDE]
        return [*parts, *messages, *filter(os.path.isfile, beside), *self._own_files(session_id)]

    def _own_files(self, session_id: str) -> list[str]:
        return glob(os.path.join(escape(self.root), "session", "*", f"{session_id}.json"))

    def remove(self, session_id: str) -> None:
        """Delete a session. It leaves the list at once, and what a kill leaves is found again."""
        for path in self._own_files(session_id):
            os.unlink(path)
        for path in self.files_of(session_id):
            os.unlink(path)
            if _id(path) != session_id:
                with suppress(OSError):  # until it is empty
                    os.rmdir(os.path.dirname(path))


class _SessionFiles(StoredSession):
    def __init__(self, files: JsonFiles, unit: Unit) -> None:
        self._files = files
        self._id = unit.key
        info, _ = _load(unit.path)
        times = mapping(info.get("time"))
        revert = mapping(info.get("revert"))
        self.format = "1"
        self.header = Header(
            title=text(info.get("title")),
            directory=text(info.get("directory")),
            project=os.path.basename(os.path.dirname(unit.path)),
            parent=valid_id(info.get("parentID")),
            created_at=seconds(times.get("created")) or 0,
            updated_at=seconds(times.get("updated")) or 0,
            archived=bool(times.get("archived")),
            revert={key: revert[key] for key in ("messageID", "partID") if key in revert},
        )

    def stamps(self) -> dict[str, object]:
        dated = []
        created = 0.0
        for path in self._files.message_files(self._id):
            info, _ = _load(path)
            # A damaged message stays after the one whose id precedes its own.
            created = seconds(mapping(info.get("time")).get("created")) or created
            dated.append((created, path))
        return {_id(path): self._files.stamp(path) for _, path in sorted(dated)}

    def message(self, message_id: str) -> tuple[Json, int] | None:
        path = os.path.join(self._files.root, "message", self._id, f"{message_id}.json")
        if not os.path.exists(path):
            return None
        return with_parts(message_id, *_load(path), map(_load, self._files.part_files(path)))


def _id(path: str) -> str:
    return os.path.basename(path).removesuffix(".json")


def _is_record(name: str) -> bool:
    return name.endswith(".json") and not name.startswith(".")


def _records(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
    return [os.path.join(folder, name) for name in names if _is_record(name)]


def _time_and_size(path: str) -> tuple[float, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime, status.st_size
    return None


def _load(path: str) -> tuple[Json, int]:
    """Return a file's JSON and its size. A half-written one is read again once its time changes."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return parse_object(file.read()) if size <= MAX_RECORD_BYTES else {}, size
    return {}, 0
