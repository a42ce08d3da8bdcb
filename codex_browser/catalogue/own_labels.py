"""Our own tags, and our pins and archive marks for sessions whose agent has no place for them."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.base.stored_file import StoredFile
from codex_browser.model import Home
from codex_browser.sources.protocol import Labels

Mark = Literal["pinned", "archived"]


class Marks(Struct, frozen=True):
    """The contents of labels.json, which is a stored format."""

    pinned: frozenset[str]
    archived: frozenset[str]
    tags: dict[str, frozenset[str]] = {}  # by session


class OwnLabels:
    """A mark outlives its session, so that one which is restored comes back as it was."""

    def __init__(self, home: Home) -> None:
        path = os.path.join(home.data, "labels.json")
        self._file = StoredFile(path, Marks(frozenset(), frozenset()))

    def read(self) -> Marks:
        """Return the marks. Raise if the file cannot be read."""
        return self._file.read()

    def added_to(self, labels: Labels) -> Labels:
        """Return the agent's labels with ours. A file that cannot be read is among the problems."""
        try:
            marks = self.read()
        except BrowserError as error:
            return replace(labels, problems=[*labels.problems, str(error)])
        pinned = marks.pinned.union(labels.pinned)
        archived = marks.archived.union(labels.archived)
        return replace(labels, pinned=pinned, archived=archived, tags=marks.tags)

    def mark(self, mark: Mark, session_ids: Iterable[str], present: bool) -> None:
        """Add or remove a mark. Nothing is written if that changes nothing."""
        ids = frozenset(session_ids)

        def changed(marks: Marks) -> Marks:
            marked = getattr(marks, mark)
            return replace(marks, **{mark: marked | ids if present else marked - ids})

        self._change(changed)

    def tag(self, added: Mapping[str, Iterable[str]], removed: Mapping[str, Iterable[str]]) -> None:
        """Add and remove tags, which are given by session."""

        def changed(marks: Marks) -> Marks:
            tags = {}
            for session_id in {*marks.tags, *added}:
                names = marks.tags.get(session_id, frozenset()).union(added.get(session_id, ()))
                if remaining := names.difference(removed.get(session_id, ())):
                    tags[session_id] = remaining
            return replace(marks, tags=tags)

        self._change(changed)

    def add(self, others: Marks) -> None:
        """Add the marks that were made in another folder."""
        self.mark("pinned", others.pinned, True)
        self.mark("archived", others.archived, True)
        self.tag(others.tags, {})

    def _change(self, changed: Callable[[Marks], Marks]) -> None:
        if changed(self.read()) != self.read():
            self._file.update(changed)
