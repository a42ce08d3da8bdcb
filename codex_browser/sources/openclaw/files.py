"""Transcripts as files: all of them up to 2026.7.1, and since then those that were deleted."""

import os
import re
import sys
from collections.abc import Iterator
from typing import BinaryIO

from codex_browser.ids import UUID, id_from_name, valid_id
from codex_browser.sources.jsonl import parse_object, read_lines
from codex_browser.sources.openclaw.stored import Facts, Listed, Record, Store
from codex_browser.sources.records import mapping, text
from codex_browser.sources.sqlite import settled_version

# Traces (ID.trajectory.jsonl) and checkpoints (ID.checkpoint.ID.jsonl) are no sessions.
_TRANSCRIPT = re.compile(
    r"(?!\.|.*\.(?:trajectory|checkpoint|acp-stream)\.)(?P<stem>.+?)\.jsonl"
    r"(?:\.(?P<fate>reset|deleted)\.[\w.-]+)?"
)


class SessionsFolder:
    def __init__(self, path: str, agent: str) -> None:
        self._path, self._agent = path, agent
        self._entries: tuple[object, dict[str, Facts]] = None, {}  # with the file's version

    def transcripts(self, problems: list[str]) -> list[Listed]:
        try:
            names = sorted(os.listdir(self._path))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            problems.append(f"{self._path}: {error.strerror}")
            return []
        entries = self.entries(problems)
        listed = (self._transcript(name, entries, problems) for name in names)
        return [each for each in listed if each]

    def _transcript(
        self, name: str, entries: dict[str, Facts], problems: list[str]
    ) -> Listed | None:
        if not (parts := _TRANSCRIPT.fullmatch(name)):
            return None
        path = f"{self._path}{os.sep}{name}"
        if not name.isprintable():
            problems.append(f"{path!r}: its name is not text")
            return None
        try:
            stat = os.stat(path)
        except FileNotFoundError:  # renamed meanwhile
            return None
        except OSError as error:
            problems.append(f"{path}: {error.strerror}")
            return None
        named = _id_in_name(parts["stem"])
        entry = None if parts["fate"] else entries.get(name) or entries.get(named)
        facts = entry or Facts(named, "deleted" if parts["fate"] == "deleted" else "replaced")
        progress = f"{stat.st_mtime_ns} {stat.st_mode}"
        facts = facts._replace(generation=str(stat.st_ino), progress=progress)
        return Listed(f"{self._agent}/{name}", facts, path, stat.st_size, stat.st_mtime)

    def entries(self, problems: list[str]) -> dict[str, Facts]:
        """From sessions.json, by id and by the name of the transcript."""
        path = os.path.join(self._path, "sessions.json")
        known, entries = self._entries
        if (version := settled_version(path)) == known:
            return entries
        try:
            entries = _read_entries(path)
        except (FileNotFoundError, NotADirectoryError):
            entries = {}
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            problems.append(f"{path}: {why}, so its sessions have no names and cannot be opened.")
            return {}
        self._entries = version, entries
        return entries


def _read_entries(path: str) -> dict[str, Facts]:
    with open(path, encoding="utf-8-sig") as file:
        stored = parse_object(file.read())
    if stored is None:
        raise ValueError("It is damaged")
    entries = {}
    for key, entry in stored.items():
        facts = Facts.from_entry(key, mapping(entry))
        if valid_id(facts.id):
            name = re.split(r"[\\/]", text(entry.get("sessionFile")))[-1]
            entries[facts.id] = entries[name] = facts
    return entries


def _id_in_name(stem: str) -> str:
    """Always a valid id, for a transcript whose header has none."""
    if found := UUID.search(stem):
        return found[0]
    return id_from_name(stem)


class FileStore(Store):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        for line in read_lines(self._stream, start, end):
            yield Record(line.start, line.end, line.end - line.start, line.record)
