"""Sessions as OpenCode kept them before 1.2: a JSON file for each message and each part."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from glob import escape, glob

from codex_browser.base.ids import valid_id
from codex_browser.model import Unit
from codex_browser.sources.base import Listing
from codex_browser.sources.opencode.stored import (
    MESSAGE_BYTES,
    Header,
    StoredMessage,
    StoredSession,
    fingerprint,
    parse_object,
    stored_message,
)
from codex_browser.sources.records import MAX_RECORD_BYTES, Json, mapping, seconds, text

# Only the newest messages are rewritten, so a listing looks at no others.
_CHANGING_MESSAGES = 3
_KINDS_BESIDE = ("todo", "session_diff")


class JsonFiles:
    def __init__(self, home: str) -> None:
        self.root = os.path.join(home, "storage")

    def units(self, passed_over: Collection[str] = ()) -> Listing:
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
        if not (mark := _mark(path)):
            return None
        messages = []
        with suppress(OSError):  # scanning it says why
            messages = self.message_files(_id(path))
        latest = [self.stamp(each) for each in messages[-_CHANGING_MESSAGES:]]
        version = fingerprint([mark, len(messages), latest])
        return Unit(_id(path), version, path, len(messages) * MESSAGE_BYTES, mark[0])

    @contextmanager
    def session(self, unit: Unit) -> Iterator[StoredSession]:
        yield _Files(self, unit)

    def message_files(self, session_id: str) -> list[str]:
        return _records(os.path.join(self.root, "message", session_id))

    def part_files(self, message_file: str) -> list[str]:
        return _records(os.path.join(self.root, "part", _id(message_file)))

    def stamp(self, message_file: str) -> object:
        with suppress(OSError):
            return [_mark(path) for path in (message_file, *self.part_files(message_file))]
        return None

    def files_of(self, session_id: str) -> list[str]:
        """All that there is of a session. The files that put it in the list come last."""
        messages = self.message_files(session_id)
        parts = [path for message in messages for path in self.part_files(message)]
        beside = [os.path.join(self.root, kind, f"{session_id}.json") for kind in _KINDS_BESIDE]
        return [*parts, *messages, *filter(os.path.isfile, beside), *self._own_files(session_id)]

    def _own_files(self, session_id: str) -> list[str]:
        return glob(os.path.join(escape(self.root), "session", "*", f"{session_id}.json"))

    def remove(self, session_id: str) -> None:
        """It leaves the list at once, and what a kill leaves of it can be found again."""
        for path in self._own_files(session_id):
            os.unlink(path)
        for path in self.files_of(session_id):
            os.unlink(path)
            if _id(path) != session_id:
                with suppress(OSError):  # until it is empty
                    os.rmdir(os.path.dirname(path))


def _id(path: str) -> str:
    return os.path.basename(path).removesuffix(".json")


def _is_record(name: str) -> bool:
    return name.endswith(".json") and not name.startswith(".")


def _records(folder: str) -> list[str]:
    try:
        return [
            os.path.join(folder, name) for name in sorted(os.listdir(folder)) if _is_record(name)
        ]
    except FileNotFoundError:
        return []


def _mark(path: str) -> tuple[float, int] | None:
    with suppress(OSError):
        found = os.stat(path)
        return found.st_mtime, found.st_size
    return None


def _load(path: str) -> tuple[Json, int]:
    """With its size. One that is half written is read again once its time changes."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return parse_object(file.read()) if size <= MAX_RECORD_BYTES else {}, size
    return {}, 0


class _Files:
    def __init__(self, files: JsonFiles, unit: Unit) -> None:
        self._files, self._id = files, unit.key
        info, _ = _load(unit.path)
        times, revert = mapping(info.get("time")), mapping(info.get("revert"))
        self.header = Header(
            title=text(info.get("title")),
            directory=text(info.get("directory")),
            project=os.path.basename(os.path.dirname(unit.path)),
            parent=valid_id(info.get("parentID")),
            created_at=seconds(times.get("created")) or 0,
            updated_at=seconds(times.get("updated")) or unit.modified,
            archived=bool(times.get("archived")),
            revert={key: revert[key] for key in ("messageID", "partID") if key in revert},
        )

    def stamps(self) -> dict[str, object]:
        dated, created = [], 0.0
        for path in self._files.message_files(self._id):
            # A damaged message stays after the one whose id precedes its own.
            created = seconds(mapping(_load(path)[0].get("time")).get("created")) or created
            dated.append((created, path))
        return {_id(path): self._files.stamp(path) for _, path in sorted(dated)}

    def message(self, message_id: str) -> StoredMessage | None:
        path = os.path.join(self._files.root, "message", self._id, f"{message_id}.json")
        if not os.path.exists(path):
            return None
        info, size = _load(path)
        return stored_message(message_id, info, size, map(_load, self._files.part_files(path)))
