"""Pins and archive marks of our own, for agents that have none."""

import os
from collections.abc import Iterable

import orjson
from msgspec.structs import replace

from codex_browser.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.base import Labels
from codex_browser.storage import exclusively, private_folder, replace_file

FORMAT = 1
_MARKS = ("pinned", "archived")


class OwnLabels:
    """A mark outlives its session, so that one which is restored comes back as it was."""

    def __init__(self, home: Home) -> None:
        self._path = os.path.join(home.data, "labels.json")
        self._cached: tuple[object, Labels] = None, Labels()  # with the version that they are of

    def read(self) -> Labels:
        """Quick while nothing changes. A file that cannot be read is among the problems."""
        if (version := self._version()) != self._cached[0]:
            try:
                marks = self._load()
                labels = Labels(pinned=marks["pinned"], archived=marks["archived"])
            except BrowserError as error:
                labels = Labels(problems=[str(error)])
            self._cached = version, labels
        return self._cached[1]

    def added_to(self, labels: Labels) -> Labels:
        """The agent's labels, and ours."""
        own = self.read()
        return replace(
            labels,
            pinned={*labels.pinned, *own.pinned},
            archived={*labels.archived, *own.archived},
            problems=[*labels.problems, *own.problems],
        )

    def pin(self, session_id: str, pinned: bool) -> None:
        self._mark("pinned", [session_id], pinned)

    def set_archived(self, session_ids: Iterable[str], archived: bool) -> None:
        self._mark("archived", session_ids, archived)

    def _mark(self, mark: str, session_ids: Iterable[str], present: bool) -> None:
        try:
            private_folder(os.path.dirname(self._path))
            with exclusively(f"{self._path}.lock"):
                marks = self._load()
                ids = set(session_ids)
                marks[mark] = marks[mark] | ids if present else marks[mark] - ids
                stored = {name: sorted(marked) for name, marked in marks.items()}
                replace_file(self._path, orjson.dumps({"format": FORMAT, **stored}))
        except OSError as error:
            raise BrowserError(f"Cannot write {self._path}: {error.strerror}.") from error

    def _version(self) -> object:
        try:
            stat = os.stat(self._path)
        except OSError as error:
            return error.errno
        return stat.st_ino, stat.st_size, stat.st_ctime_ns

    def _load(self) -> dict[str, set[str]]:
        """Raises rather than let a file that it does not understand be written over."""
        try:
            with open(self._path, "rb") as file:
                stored = orjson.loads(file.read())
            if stored["format"] > FORMAT:
                raise BrowserError(f"{self._path} is from a newer codex-browser.")
            return {mark: set(stored[mark]) for mark in _MARKS}
        except FileNotFoundError:
            return {mark: set() for mark in _MARKS}
        except OSError as error:
            raise BrowserError(f"Cannot read {self._path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise BrowserError(f"{self._path} is damaged. Mend it, or remove it.") from error
