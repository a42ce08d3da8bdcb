"""Reading a session as a log of messages, and the snapshots of its turns."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from glob import escape, glob
from itertools import islice
from typing import Any

from msgspec import to_builtins

from codex_browser.base.display import plural
from codex_browser.base.ids import valid_id
from codex_browser.model import Entry, FileChange, Home, Passage, Session, Turn, Unit
from codex_browser.sources.abilities import Snapshots, TurnTrees
from codex_browser.sources.json_values import mapping, objects
from codex_browser.sources.logs import (
    Log,
    LogReader,
    Notes,
    Record,
    SessionInfo,
    Translator,
    locator_of,
    notes_of,
    session_of,
    turns_of,
)
from codex_browser.sources.opencode.config import configured_windows, downloaded_windows
from codex_browser.sources.opencode.storage_layout import (
    Header,
    StoredSession,
    Windows,
    checksum,
    database_paths,
    default_database,
    is_json,
    session_id_of,
)
from codex_browser.sources.opencode.stores import Stores, unit_of
from codex_browser.sources.opencode.tool_calls import summarised_change
from codex_browser.sources.opencode.translator import (
    Facts,
    Surroundings,
    Version1Translator,
    Version2Translator,
)
from codex_browser.sources.passages import PassageBuilder
from codex_browser.sources.protocol import Arrangement, Finder, Outline

_PLACEHOLDER_TITLE = re.compile(r"(New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z( \(fork #\d+\))?")


class MessageLog(Log):
    """A session's messages, by position. Any of them may be rewritten or deleted."""

    def __init__(self, stored: StoredSession) -> None:
        self.stored = stored

    @cached_property
    def _stamps(self) -> dict[str, object]:
        return self.stored.stamps()

    @cached_property
    def _checksums(self) -> list[str]:
        return [checksum(stamp) for stamp in self._stamps.items()]

    @cached_property
    def _windows(self) -> Windows:
        return configured_windows(
            self.stored.header.directory, 2 if self.stored.format == "2" else 1
        )

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        for position, message_id in islice(enumerate(self._stamps), start, end):
            message, size = self.stored.message(message_id) or (None, 0)
            yield Record(position, position + 1, size, message)

    def fingerprint(self, end: int) -> Any:
        return self._checksums[:end]

    def unchanged_until(self, fingerprint: Any) -> int:
        position = 0
        for then, now in zip(fingerprint, self._checksums, strict=False):
            if then != now:
                break
            position += 1
        return position

    def is_last(self, message_id: str) -> bool:
        return next(reversed(self._stamps)) == message_id

    def window(self, provider: str | None, model: str | None) -> int | None:
        """Return the window that a model has today. Sessions do not record it."""
        key = provider or "", model or ""
        return self._windows.get(key) or (self.stored.windows() or downloaded_windows()).get(key)


class OpenCodeReader(LogReader):
    def __init__(self, home: Home, stores: Stores) -> None:
        self._home = home
        self._stores = stores

    @contextmanager
    def open_log(self, unit: Unit) -> Iterator[MessageLog]:
        with self._stores.open(unit) as stored:
            yield MessageLog(stored)

    def translator(self, unit: Unit, log: Log, info: SessionInfo, passage: Passage) -> Translator:
        assert isinstance(log, MessageLog)
        around = Surroundings(self._home.path, log.stored.header, log.is_last, log.window)
        translator = Version1Translator if log.stored.format == "1" else Version2Translator
        return translator(info, PassageBuilder(passage.cwd), passage.turn, around)

    def session_id(self, unit: Unit, info: SessionInfo) -> str:
        return session_id_of(unit)

    def peek(self, unit: Unit) -> Outline:
        """Read the header alone, since OpenCode gives every session a title."""
        info = SessionInfo()
        try:
            with self._stores.open(unit) as stored:
                _copy_header(stored.header, info)
        except OSError:  # it is listed all the same, and scanning it says what is wrong
            _copy_header(Header(), info)
        return Outline(unit, session_id_of(unit), to_builtins(Notes(info)))

    def read_header(self, unit: Unit, log: Log, info: SessionInfo) -> None:
        assert isinstance(log, MessageLog)
        _copy_header(log.stored.header, info)
        # The event table repeats every update, and is most of a database. It only grows.
        size, last = log.stored.event_bytes(after=info.extra.get("last_event", -1))
        info.extra["event_bytes"] = info.extra.get("event_bytes", 0) + size
        info.extra["last_event"] = last

    def links(
        self, unit: Unit, info: SessionInfo, passages: Sequence[Passage]
    ) -> tuple[list[str], list[str]]:
        """Link a fork to the session that began its last inherited turn, at that time and with
        those words. Version 1 records no source."""
        inherited = []
        own = []
        for passage in passages:
            if passage.turn and not passage.continues:
                name = f"{passage.started_at} {checksum(passage.headline)}"
                if passage.copied:
                    inherited.append(name)
                else:
                    own.append(name)
        return inherited[-1:], own

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        """Read by id and a passage at a time, so that no transaction waits for the caller."""
        for passage in passages:
            with self.open_log(unit) as log:
                translator = self.translator(unit, log, SessionInfo(), passage)
                for message, size in filter(None, map(log.stored.message, message_ids(passage))):
                    translator.add(Record(0, 0, size, message))
            yield translator.out.entries

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        shown = own[0] if len(own) == 1 else max(own, key=self._fullness)
        info = notes_of(shown).info
        turns = _with_undo(turns_of(shown), info.extra["revert"])
        session = session_of(shown, own, turns)
        sources = [outline.session for name in shown.needs for outline in find(name)]
        if sources and not session.forked_from:
            session = session._replace(forked_from=sources[0], fork_inferred=True)
        if not turns and info.extra["updated_at"]:
            session = session._replace(updated_at=info.extra["updated_at"])
        if _ends_compacted(turns):
            session = session._replace(context_tokens=None)
        # An OpenCode that has a database no longer looks at the files.
        left_behind = is_json(shown.unit.path) and bool(database_paths(self._home.path))
        session = session._replace(
            bytes=sum(map(_size, own)),
            window_estimated=bool(session.context_window),
            resumable=not left_behind,
            archived=info.extra["archived"],
            problem=_turns_only_elsewhere(shown, own),
        )
        return Arrangement(session, turns)

    def _fullness(self, copy: Outline) -> tuple[int, float, int, bool]:
        """Rank the copies that several release channels' databases have of a session."""
        turns = turns_of(copy)
        ended_at = turns[-1].ended_at if turns else None
        size = 0 if copy.complete else copy.unit.size
        return len(turns), ended_at or 0, size, copy.unit.path == default_database(self._home.path)


class OpenCodeSnapshots(Snapshots):
    """The git trees that OpenCode stores at each step, and the diffs that outlast them."""

    def __init__(self, home: str, stores: Stores) -> None:
        self._home = home
        self._stores = stores

    def object_folders(self, session: Session) -> Sequence[str]:
        """Return those of all its project's worktrees, since a fork may have begun in another."""
        with self._stores.open(unit_of(session)) as stored:
            project = valid_id(stored.header.project)
        if not project:
            return []
        folder = escape(os.path.join(self._home, "snapshot", project))
        return glob(os.path.join(folder, "objects")) + glob(os.path.join(folder, "*", "objects"))

    def trees(self, turn: Turn) -> TurnTrees:
        first = _facts(turn.passages[0])
        last = _facts(turn.passages[-1])
        return TurnTrees(first.first_tree, last.last_tree, first.folder)

    def changes(self, turn: Turn) -> Sequence[FileChange] | None:
        trees = self.trees(turn)
        if not (trees.before and trees.after):
            return None
        if trees.before == trees.after:
            return []
        diffs = []
        with self._stores.open(turn.unit) as stored:
            for passage in turn.passages:
                for message, _ in filter(None, map(stored.message, message_ids(passage))):
                    diffs += objects(mapping(message.get("summary")).get("diffs"))
        changes = []
        for diff in diffs:
            change = summarised_change(diff)
            # Older versions lose the text of some files, though they count its lines.
            if not change.text and (diff.get("additions") or diff.get("deletions")):
                return None
            changes.append(change)
        # Version 1 writes them after the turn, unless it quits at once. Version 2 never does.
        return changes or None


def message_ids(passage: Passage) -> Sequence[str]:
    return _facts(passage).messages


def _facts(passage: Passage) -> Facts:
    return Facts._make(locator_of(passage).facts)


def _copy_header(header: Header, info: SessionInfo) -> None:
    info.name = None if _PLACEHOLDER_TITLE.fullmatch(header.title) else header.title or None
    info.cwd = header.directory or None
    info.created_at = header.created_at
    info.parent = header.parent
    info.forked_from = header.forked_from
    info.extra["updated_at"] = header.updated_at
    info.extra["archived"] = header.archived
    info.extra["revert"] = header.revert


def _with_undo(turns: Sequence[Turn], revert: dict[str, str]) -> Sequence[Turn]:
    """Mark the turns that a pending undo takes back. One in which it starts is left standing."""
    start = revert.get("messageID")
    if not start:
        return turns
    marked = []
    undone = False
    for turn in turns:
        if turn.id == start and not revert.get("partID"):
            undone = True
        marked.append(turn._replace(undone=undone))
        if any(start in message_ids(passage) for passage in turn.passages):
            undone = True
    return marked


def _ends_compacted(turns: Sequence[Turn]) -> bool:
    """Return True if the context has been compacted since its tokens were last counted."""
    for turn in reversed(turns):
        for passage in () if turn.undone else reversed(turn.passages):
            if passage.tokens is not None or passage.compactions:
                return passage.tokens is None
    return False


def _size(outline: Outline) -> int:
    if not outline.complete:
        return outline.unit.size
    events: int = notes_of(outline).info.extra.get("event_bytes", 0)  # none, if its scan failed
    return events + sum(locator_of(passage).size for passage in outline.passages)


def _turns_only_elsewhere(shown: Outline, own: Sequence[Outline]) -> str | None:
    """Say so if another copy of the session went a different way."""
    for copy in own:
        if copy is shown or not shown.complete:
            continue
        ids = {turn.id for turn in turns_of(shown)}
        if hidden := [turn for turn in turns_of(copy) if turn.id not in ids]:
            return f"Not shown: {plural(len(hidden), 'turn')} that only {copy.unit.path} has."
    return None
