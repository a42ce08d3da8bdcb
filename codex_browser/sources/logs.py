"""Reading a session that is stored as a log: a row of JSON records, in a file or in a database.

An agent's module has a `Translator`, which says what single records mean. Noticing growth or a
rewrite, cutting passages, following branches and summing up are done here.
"""

import os
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, BinaryIO, NamedTuple, Protocol

from msgspec import Struct, convert, field, json, to_builtins
from msgspec.structs import replace

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.ids import UUID, id_from_name, valid_id
from codex_browser.model import Entry, Passage, Session, Turn, Unit, Usage, count_once
from codex_browser.sources import titles
from codex_browser.sources.json_values import (
    MALFORMED,
    PASSAGE_BYTES,
    Json,
    image_placeholder,
    integer,
    mapping,
    objects,
    parse_object,
    text,
)
from codex_browser.sources.jsonl import checksum_of_ends, open_jsonl, read_lines
from codex_browser.sources.outlines import last_reading
from codex_browser.sources.passages import PassageBuilder
from codex_browser.sources.protocol import (
    Arrangement,
    BusyError,
    Finder,
    OnPassage,
    Outline,
    Reader,
    unknown_format,
)

_RECORDS_TO_PEEK_AT = 20
_CHECKSUM_BYTES = 4096
# A passage with a call that never got its result is cut all the same at this size.
_LARGEST_PASSAGE = 4 * PASSAGE_BYTES


class Record(Struct, frozen=True):
    start: int  # an offset in a file, or the number of a row
    end: int
    size: int  # in bytes
    body: Json | None  # None if it is damaged or too long


class Log(Protocol):
    """One session's records, open for reading."""

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        """Yield the records that begin between two positions."""

    def fingerprint(self, end: int) -> Any:
        """Return JSON that stands for the records before a position."""

    def unchanged_until(self, fingerprint: Any) -> int:
        """Return the position up to which the records are what they were at a fingerprint.

        By default a fingerprint starts with its position, and holds for all before that or nothing.
        """
        end: int = fingerprint[0]
        return end if self.fingerprint(end) == fingerprint else 0


class FileLog(Log):
    """A JSONL file, plain or compressed."""

    def __init__(self, stream: BinaryIO, path: str) -> None:
        self._stream = stream
        self._stat = os.stat(path)

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        for line in read_lines(self._stream, start, end):
            yield Record(line.start, line.end, line.end - line.start, line.record)

    def fingerprint(self, end: int) -> Any:
        stat = self._stat
        return [end, self._checksum(end), str(stat.st_ino), stat.st_size, stat.st_mtime]

    def unchanged_until(self, fingerprint: Any) -> int:
        end, checksum, inode, size, modified = fingerprint
        stat = self._stat
        # A file that was replaced, or written to without growing, may differ anywhere.
        was_rewritten = stat.st_size <= size and stat.st_mtime != modified
        if was_rewritten or str(stat.st_ino) != inode:
            return 0
        return int(end) if self._checksum(end) == checksum else 0

    def _checksum(self, end: int) -> int:
        return checksum_of_ends(self._stream, end, _CHECKSUM_BYTES)


class JsonLog(Log):
    """A file that is one JSON object. Its records are a header, and then the list under `key`."""

    def __init__(self, path: str, key: str) -> None:
        with open_jsonl(path) as file:
            content = file.read()
        header = parse_object(content)
        if header is None:
            raise BrowserError(f"{path} is damaged: it is not a JSON object.")
        if not isinstance(rows := header.pop(key, None), list):
            raise BrowserError(unknown_format(path, f"it has no {key}"))
        self._rows = [header, *rows]
        self._checksum = zlib.crc32(content)

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        for number, row in enumerate(self._rows[start:end], start):
            yield Record(number, number + 1, len(json.encode(row)), mapping(row) or None)

    def fingerprint(self, end: int) -> Any:
        return [end, self._checksum]


class SessionInfo(Struct):
    """What the records say about the whole session. A translator fills it in as it reads."""

    id: str | None = None
    cwd: str | None = None
    created_at: float | None = None
    name: str | None = None  # that the person gave it
    title: str = ""  # that the agent gave it
    branch: str | None = None
    commit: str | None = None
    parent: str | None = None
    forked_from: str | None = None  # the id of its source, or the name of that one's file
    forked_at: float | None = None  # turns that began before this were copied from the source
    problem: str | None = None
    extra: Json = field(default_factory=dict)  # whatever else its own source needs


class Notes(Struct, frozen=True):
    """What the catalogue keeps of a log, besides its passages."""

    info: SessionInfo
    preview: str = ""  # its first prompt, to show until it is scanned
    fingerprint: Any = None


class Locator(NamedTuple):
    """Where a passage is in its log, and the parents of its records."""

    start: int = 0
    end: int = 0
    size: int = 0
    ids: Sequence[int] = ()  # checksums of its records' ids, where the log is a tree
    # For each record that does not follow the one before: its index in `ids`, and its parent's id.
    branches: Sequence[tuple[int, int | None]] = ()
    facts: Any = None  # what its translator looked up


class Translator(ABC):
    """Turns an agent's records into the entries of one passage. Each passage gets a new one."""

    def __init__(self, info: SessionInfo, out: PassageBuilder, turn: int) -> None:
        self.info = info
        self.out = out
        self.turn = turn  # 0 before the first
        self.ids: list[int] = []
        self.branches: list[tuple[int, int | None]] = []

    @abstractmethod
    def starts_turn(self, record: Json) -> bool:
        """Return True if this record, which comes next, is the first of a new turn."""

    @abstractmethod
    def starts_reply(self, record: Json) -> bool:
        """Return True if this record begins a reply of the model. Long turns are cut there."""

    @abstractmethod
    def translate(self, record: Json) -> None:
        """Add what a record says to `out` and `info`. One that raises is counted as damaged."""

    def look_up(self, ends_turn: bool) -> Any:
        """Return JSON to store with the passage, such as facts from outside its records."""
        return None

    def finish(self, facts: Any) -> None:  # noqa: B027
        """Complete `out` after the last record. `facts` is what `look_up` returned in the scan."""

    def link(self, record_id: object, parent_id: object) -> None:
        """Note a record's place, in a log that is a tree. The last record's branch is live."""
        parent = None if parent_id is None else _checksum(parent_id)
        if not self.ids or parent != self.ids[-1]:
            self.branches.append((len(self.ids), parent))
        self.ids.append(_checksum(record_id))

    def add(self, record: Record) -> None:
        if record.body is None:
            self.out.damaged()
            return
        try:
            self.translate(record.body)
        except MALFORMED:
            self.out.damaged()


class LogReader(Reader):
    """Reads the units of a home, each of which is one log."""

    @abstractmethod
    def open_log(self, unit: Unit) -> AbstractContextManager[Log]: ...

    @abstractmethod
    def translator(self, unit: Unit, log: Log, info: SessionInfo, passage: Passage) -> Translator:
        """Return a translator for a passage, with a new builder."""

    def read_header(self, unit: Unit, log: Log, info: SessionInfo) -> None:
        """Fill in what the agent keeps about a session outside its records."""

    def session_id(self, unit: Unit, info: SessionInfo) -> str | None:
        """Return the id of the session that a unit holds, or None if it holds none."""
        return valid_id(info.id) or id_in_name(unit.path)

    def peek(self, unit: Unit) -> Outline:
        info = SessionInfo()
        preview = ""
        try:
            with self.open_log(unit) as log:
                self.read_header(unit, log, info)
                translator = self.translator(unit, log, info, Passage(0, Locator(), 0))
                for record in islice(log.records(), _RECORDS_TO_PEEK_AT):
                    translator.add(record)
                    if preview := titles.headline(translator.out.entries):
                        break
        except BusyError:
            raise
        except (OSError, BrowserError):
            pass  # it is listed all the same, and scanning it records what is wrong
        return Outline(unit, self.session_id(unit, info), to_builtins(Notes(info, preview)))

    def scan(self, unit: Unit, earlier: Outline | None, on_passage: OnPassage) -> Outline:
        with self.open_log(unit) as log:
            info, passages = self.resume_point(log, earlier)
            started_over = bool(earlier) and not passages
            self.read_header(unit, log, info)
            # The last of them is read again, since it may have gone on.
            first = passages.pop() if passages else Passage(0, Locator(), 0)
            for passage, entries in self._cut(unit, log, info, first):
                passages.append(passage)
                if passage.number != first.number or not _is_same(passage, first):
                    on_passage(passage, entries)
            fingerprint = log.fingerprint(locator_of(passages[-1]).end)
        notes = to_builtins(Notes(info, fingerprint=fingerprint))
        needs, offers = self.links(unit, info, passages)
        outline = Outline(unit, self.session_id(unit, info), notes, passages, True, needs, offers)
        return replace(outline, started_over=started_over)

    def resume_point(self, log: Log, earlier: Outline | None) -> tuple[SessionInfo, list[Passage]]:
        """Return what an earlier scan found that still holds: all of it if the log only grew."""
        if earlier and earlier.passages:
            notes = notes_of(earlier)
            end = log.unchanged_until(notes.fingerprint)
            if passages := [
                passage for passage in earlier.passages if 0 < locator_of(passage).end <= end
            ]:
                return notes.info, passages
        return SessionInfo(), []

    def links(
        self, unit: Unit, info: SessionInfo, passages: Sequence[Passage]
    ) -> tuple[list[str], list[str]]:
        """Return the names that an outline needs, and those that it offers."""
        return [], []

    def _cut(
        self, unit: Unit, log: Log, info: SessionInfo, first: Passage
    ) -> Iterator[tuple[Passage, list[Entry]]]:
        """Yield the passages from the start of `first` to the end of the log."""
        place = Passage(first.number, None, first.turn, first.continues, cwd=first.cwd)
        translator = self.translator(unit, log, info, place)
        start = end = locator_of(first).start
        size = 0
        for record in log.records(start):
            is_empty = end == start
            starts_turn = (not is_empty or not place.turn) and _starts_turn(translator, record)
            if is_empty and starts_turn:
                place = place._replace(turn=1)
                translator.turn = 1
            elif starts_turn or _is_full(translator, size, record):
                yield _finish(translator, place, Locator(start, end, size), starts_turn)
                turn = place.turn + 1 if starts_turn else place.turn
                cwd = translator.out.cwd
                place = Passage(place.number + 1, None, turn, not starts_turn, cwd=cwd)
                translator = self.translator(unit, log, info, place)
                start = end
                size = 0
            translator.add(record)
            end = record.end
            size += record.size
        yield _finish(translator, place, Locator(start, end, size), ends_turn=True)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        with self.open_log(unit) as log:
            for passage in passages:
                locator = locator_of(passage)
                translator = self.translator(unit, log, SessionInfo(cwd=passage.cwd), passage)
                for record in log.records(locator.start, locator.end):
                    translator.add(record)
                translator.finish(locator.facts)
                yield translator.out.entries

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        fullest = max(own, key=lambda outline: outline.unit.size)
        turns = count_once(turns_of(fullest))
        return Arrangement(session_of(fullest, own, turns), turns)


def notes_of(outline: Outline) -> Notes:
    return convert(outline.notes, Notes)


def locator_of(passage: Passage) -> Locator:
    return Locator._make(passage.locator)


def turns_of(outline: Outline) -> list[Turn]:
    """Group a log's passages into turns, and mark those that were copied or rewound."""
    forked_at = notes_of(outline).info.forked_at
    rewound = _rewound_passages(outline.passages)
    turns = []
    for number, group in groupby(outline.passages, attrgetter("turn")):
        if not number:
            continue
        passages = list(group)
        first = passages[0]
        is_older = bool(forked_at and first.started_at and first.started_at < forked_at)
        inherited = first.copied or is_older
        turns.append(Turn(number, outline.unit, passages, inherited, first.number in rewound))
    return turns


def session_of(shown: Outline, own: Sequence[Outline], turns: Sequence[Turn]) -> Session:
    """Return what a log says of its session. `own` has all of the session's units."""
    notes = notes_of(shown)
    info = notes.info
    live = [passage for turn in turns if not turn.undone for passage in turn.passages]
    latest = next((passage for passage in reversed(live) if passage.model), None)
    reading = last_reading(turns)
    created_at = info.created_at or shown.unit.modified
    # Not the file's time if it can be helped: opening, copying and restoring all change that.
    written = [turn.ended_at for turn in turns if turn.ended_at]
    return Session(
        id=shown.session or "",
        title=one_line(info.title) or notes.preview,
        name=info.name,
        created_at=created_at,
        updated_at=max(created_at, *written) if written else shown.unit.modified,
        files=list(dict.fromkeys(outline.unit.path for outline in (shown, *own))),
        bytes=sum(outline.unit.size for outline in own),
        cwd=info.cwd,
        branch=info.branch,
        commit=info.commit,
        model=latest.model if latest else None,
        provider=latest.provider if latest else None,
        forked_from=info.forked_from,
        parent=info.parent,
        context_tokens=reading.tokens if reading else None,
        context_window=reading.window if reading else None,
        problem=info.problem,
    )


def images_in(message: Json) -> list[str]:
    """Return a placeholder for each part of a message's `content` that is an inline image."""
    return [
        image_placeholder(part.get("mimeType"), part.get("data"))
        for part in objects(message.get("content"))
        if part.get("type") == "image"
    ]


def usage_in(holder: Json) -> Usage:
    """Read a `usage` object with `input`, `output`, `cacheRead`, `cacheWrite` and `cost`."""
    usage = mapping(holder.get("usage"))
    cached = integer(usage.get("cacheRead")) or 0
    written = integer(usage.get("cacheWrite")) or 0
    cost = mapping(usage.get("cost")).get("total")
    return Usage(
        input=(integer(usage.get("input")) or 0) + cached + written,
        cached=cached,
        cache_written=written,
        output=integer(usage.get("output")) or 0,
        # A model that has no price in the agent's settings costs 0 there.
        cost=cost if isinstance(cost, int | float) and cost > 0 else None,
    )


def _is_same(passage: Passage, stored: Passage) -> bool:
    """Compare as JSON, since a passage that was stored has lists in place of tuples."""
    return bool(locator_of(stored).end) and json.encode(passage) == json.encode(stored)


def _starts_turn(translator: Translator, record: Record) -> bool:
    with suppress(*MALFORMED):
        return record.body is not None and translator.starts_turn(record.body)
    return False


def _is_full(translator: Translator, size: int, record: Record) -> bool:
    """Return True if a long turn should be cut before this record."""
    out = translator.out
    if max(size, out.output_size) < (_LARGEST_PASSAGE if out.open_calls else PASSAGE_BYTES):
        return False
    with suppress(*MALFORMED):
        return record.body is not None and translator.starts_reply(record.body)
    return False


def _finish(
    translator: Translator, place: Passage, locator: Locator, ends_turn: bool
) -> tuple[Passage, list[Entry]]:
    facts = translator.look_up(ends_turn)
    translator.finish(facts)
    locator = locator._replace(ids=translator.ids, branches=translator.branches, facts=facts)
    return translator.out.finish(place._replace(locator=locator)), translator.out.entries


def _rewound_passages(passages: Sequence[Passage]) -> set[int]:
    """Return the numbers of the passages that are not on the branch of the last record."""
    ids: list[int] = []
    jumps: dict[int, int | None] = {}  # by position in `ids`, the id of the record's parent
    starts: dict[int, int] = {}  # by passage, the position of its first record
    for passage in passages:
        locator = locator_of(passage)
        if locator.ids:
            starts[passage.number] = len(ids)
        for index, parent in locator.branches:
            follows_last = index == 0 and ids[-1:] == [parent]
            if not follows_last and (ids or index):
                jumps[len(ids) + index] = parent
        ids += locator.ids
    if not jumps:
        return set()
    positions = {record_id: position for position, record_id in enumerate(ids)}
    live = set()
    position = len(ids) - 1
    while position >= 0:
        live.add(position)
        if position not in jumps:
            position -= 1
        elif (parent := jumps[position]) is None:
            break
        else:  # a record whose parent is lost goes on from the one before it
            position = min(positions.get(parent, position), position - 1)
    return {number for number, start in starts.items() if start not in live}


def _checksum(record_id: object) -> int:
    return zlib.crc32(text(record_id).encode())


def id_in_name(path: str) -> str:
    """Return a valid id, whatever the file is called. Sync tools add words to a copy's name."""
    name = os.path.basename(path).partition(".")[0]
    match = UUID.search(name)
    return match[0] if match else id_from_name(name)
