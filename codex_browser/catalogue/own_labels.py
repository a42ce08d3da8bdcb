"""Our own tags, and our pins and archive marks for sessions whose agent has no place for them.

`labels.json` has the marks. A file in `marks/` says when each was last made or removed, so that the
later change wins where two data folders meet. That file gets a new name at each change, so a copy
from another machine, which writes over `labels.json`, arrives beside it.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import private_folder, remove_drafts
from codex_browser.base.stored_file import StoredFile, save
from codex_browser.model import Home
from codex_browser.sources.protocol import Labels

Mark = Literal["pinned", "archived"]


class Marks(Struct, frozen=True):
    """The contents of labels.json, which is a stored format."""

    pinned: frozenset[str]
    archived: frozenset[str]
    tags: dict[str, frozenset[str]] = {}  # by session


class _Label(NamedTuple):
    session: str
    kind: Mark | Literal["tag"]
    name: str = ""  # of a tag


class _Change(NamedTuple):
    time: float  # 0 if only labels.json has the label
    present: bool
    label: _Label


class _History(Struct, frozen=True):
    """The contents of a file in marks/, which is a stored format."""

    changes: tuple[_Change, ...] = ()


class OwnLabels:
    """One home's marks. They outlive their session, so a restored one comes back as it was."""

    def __init__(self, home: Home) -> None:
        path = os.path.join(home.data, "labels.json")
        empty = Marks(frozenset(), frozenset())
        self._file = StoredFile(path, empty)
        self._histories = Path(home.data, "marks")
        self._cached: tuple[object, Marks] = (None, empty)  # with what they were read from

    def read(self) -> Marks:
        """Return the marks. Raise if a file cannot be read."""
        paths = self._history_paths()
        origin = (paths, self._file.read())
        known, marks = self._cached
        if origin != known:
            marks = _marks_of(self._changes(paths))
            self._cached = (origin, marks)
        return marks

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
        self._set({_Label(session_id, mark): present for session_id in session_ids})

    def tag(self, added: Mapping[str, Iterable[str]], removed: Mapping[str, Iterable[str]]) -> None:
        """Add and remove tags, which are given by session."""
        self._set(dict.fromkeys(_tags(added), True) | dict.fromkeys(_tags(removed), False))

    def take_in(self, other: "OwnLabels") -> None:
        """Add what was marked and unmarked in another data folder."""
        if theirs := other._changes(other._history_paths()):
            with self._changing() as changes:
                changes |= _latest([*changes.values(), *theirs.values()])

    def _set(self, wanted: Mapping[_Label, bool]) -> None:
        current = set(_labels_of(self.read()))
        if all((label in current) == present for label, present in wanted.items()):
            return
        with self._changing() as changes:
            # Later than every other change, even if another machine's clock was ahead.
            now = max([time.time(), *(change.time + 0.001 for change in changes.values())])
            for label, present in wanted.items():
                if present or label in changes:
                    changes[label] = _Change(now, present, label)

    @contextmanager
    def _changing(self) -> Iterator[dict[_Label, _Change]]:
        """Yield the latest changes under a lock, and then store them."""
        with self._file.locked():
            paths = self._history_paths()
            changes = self._changes(paths)
            yield changes
            folder = private_folder(str(self._histories))
            remove_drafts(folder)
            history = _History(tuple(changes.values()))
            save(os.path.join(folder, f"{os.urandom(8).hex()}.json"), history)
            self._file.write(_marks_of(changes))
            for path in paths:
                path.unlink(missing_ok=True)

    def _history_paths(self) -> list[Path]:
        return sorted(self._histories.glob("[!.]*.json"))

    def _changes(self, paths: Iterable[Path]) -> dict[_Label, _Change]:
        changes: list[_Change] = []
        for path in paths:
            changes += StoredFile(str(path), _History()).load().changes
        # Last, since it has all that was in a history which another instance removed meanwhile.
        changes += [_Change(0, True, label) for label in _labels_of(self._file.read())]
        return _latest(changes)


def _latest(changes: Iterable[_Change]) -> dict[_Label, _Change]:
    return {change.label: change for change in sorted(changes)}


def _tags(by_session: Mapping[str, Iterable[str]]) -> Iterator[_Label]:
    for session_id, names in by_session.items():
        yield from (_Label(session_id, "tag", name) for name in names)


def _labels_of(marks: Marks) -> Iterator[_Label]:
    yield from (_Label(session_id, "pinned") for session_id in marks.pinned)
    yield from (_Label(session_id, "archived") for session_id in marks.archived)
    yield from _tags(marks.tags)


def _marks_of(changes: Mapping[_Label, _Change]) -> Marks:
    labels = [label for label, change in changes.items() if change.present]
    tags = defaultdict(set)
    for label in labels:
        if label.kind == "tag":
            tags[label.session].add(label.name)
    return Marks(
        pinned=frozenset(label.session for label in labels if label.kind == "pinned"),
        archived=frozenset(label.session for label in labels if label.kind == "archived"),
        tags={session_id: frozenset(names) for session_id, names in tags.items()},
    )
