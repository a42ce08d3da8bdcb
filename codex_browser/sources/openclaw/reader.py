"""Reading OpenClaw's transcripts as logs, and arranging them into sessions."""

import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import full_path
from codex_browser.model import Entry, Home, Passage, Session, ToolCall, Turn, Unit, count_once
from codex_browser.sources.json_values import Json, mapping
from codex_browser.sources.logs import (
    Log,
    LogReader,
    Record,
    SessionInfo,
    Translator,
    locator_of,
    notes_of,
    session_of,
    turns_of,
)
from codex_browser.sources.openclaw.storage import (
    Metadata,
    RowLog,
    Storage,
    agent_folder_of,
    in_database,
    open_transcript,
)
from codex_browser.sources.openclaw.translator import (
    Lookups,
    OpenClawTranslator,
    is_from_gateway,
    message_of,
    words_of,
)
from codex_browser.sources.protocol import Arrangement, Driver, Finder, Outline, Source

_SLASH_COMMAND = re.compile(r"/[\w-]+(?:[\s@:]|\Z)")
_THREADS_KEPT = 4


class OpenClawReader(LogReader):
    def __init__(self, home: Home, storage: Storage, harness: Driver) -> None:
        self._storage = storage
        self._harness = _Harness(harness, home)

    @contextmanager
    def open_log(self, unit: Unit) -> Iterator[Log]:
        with open_transcript(unit) as stored:
            yield _ConversationLog(unit, stored)

    def translator(self, unit: Unit, log: Log, info: SessionInfo, passage: Passage) -> Translator:
        assert isinstance(log, _ConversationLog)
        look_up = partial(self._look_up, log)
        return OpenClawTranslator(info, passage, look_up)

    def read_header(self, unit: Unit, log: Log, info: SessionInfo) -> None:
        metadata = Metadata.of(unit)
        if metadata.forked_from:
            info.forked_from = metadata.forked_from
            info.forked_at = metadata.created_at or info.created_at

    def session_id(self, unit: Unit, info: SessionInfo) -> str:
        """Return the entry's id, which commands go by, or else the one in the transcript."""
        metadata = Metadata.of(unit)
        if metadata.key:
            return metadata.id
        return info.id or metadata.id

    def resume_point(self, log: Log, earlier: Outline | None) -> tuple[SessionInfo, list[Passage]]:
        info, passages = super().resume_point(log, earlier)
        # What looked like a prompt may have been answered as a slash command since.
        if len(passages) > 1 and _SLASH_COMMAND.match(passages[-1].headline):
            passages.pop()
        return info, passages

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        """Choose a session's turns. A migration leaves two copies, and the database's counts."""
        *older, shown = sorted(own, key=_preference)
        turns = _turns_of(shown)
        for outline in reversed(older):
            known = {turn.id for turn in turns}
            turns = [turn for turn in _turns_of(outline) if turn.id not in known] + turns
        turns = count_once([turn._replace(number=number) for number, turn in enumerate(turns, 1)])
        return Arrangement(_session_of(shown, own, turns), turns)

    def _look_up(
        self, log: "_ConversationLog", translator: OpenClawTranslator, ends_turn: bool
    ) -> Lookups:
        exit_codes = {}
        if translator.thread and translator.harness_commands:
            folder = agent_folder_of(log.unit)
            runs = self._harness.exit_codes(folder, translator.thread, translator.harness_turn)
            exit_codes = _match_exit_codes(translator.harness_commands, runs)
        subagents = {}
        sessions = self._storage.current_sessions() if translator.subagent_keys else {}
        for call_id, key in translator.subagent_keys.items():
            if key in sessions:
                subagents[call_id] = sessions[key].id
        is_cut_off = ends_turn and translator.out.status == "unfinished"
        aborted = is_cut_off and log.was_aborted(translator.run)
        return Lookups(aborted, exit_codes, subagents, translator.thread)


def _preference(outline: Outline) -> tuple[bool, bool, float]:
    unit = outline.unit
    return in_database(unit.path), Metadata.of(unit).status == "current", unit.modified


def _turns_of(outline: Outline) -> list[Turn]:
    metadata = Metadata.of(outline.unit)
    turns = []
    for turn in turns_of(outline):
        passages = [passage._replace(window=metadata.window) for passage in turn.passages]
        # The turns of a superseded transcript count in the one that they were copied to.
        inherited = turn.inherited or metadata.status == "superseded"
        turns.append(turn._replace(passages=passages, inherited=inherited))
    return turns


def _session_of(shown: Outline, own: Sequence[Outline], turns: Sequence[Turn]) -> Session:
    metadata = Metadata.of(shown.unit)
    info = notes_of(shown).info
    session = session_of(shown, own, turns)
    ran_in = set(metadata.backend_sessions)
    for turn in turns:
        ran_in.update(locator_of(passage).facts["thread"] for passage in turn.passages)
    is_subagent = metadata.spawned_by or info.extra.get("subagent")
    return session._replace(
        title=one_line(metadata.title) or session.title,
        name=metadata.name or None,
        created_at=info.created_at or metadata.created_at or session.created_at,
        files=sorted(session.files),
        bytes=sum(map(_size, own)),
        source="subagent" if is_subagent else None,
        parent=metadata.parent,
        context_window=metadata.window,
        archived=metadata.archived or metadata.status in ("superseded", "deleted"),
        pinned=metadata.pinned,
        stands_for=sorted(filter(None, ran_in)),
    )


def _size(outline: Outline) -> int:
    if in_database(outline.unit.path) and outline.passages:
        return sum(locator_of(passage).size for passage in outline.passages)
    return outline.unit.size


class _ConversationLog(Log):
    """A transcript in which the records that are no part of the conversation are left empty.

    Those are the slash commands that the Gateway answered, and copies: to shorten an old tool
    result, OpenClaw branches off before it and appends all that followed again, under new ids.
    """

    def __init__(self, unit: Unit, stored: Log) -> None:
        self.unit = unit
        self._stored = stored
        self._ids: dict[object, object] = {}  # of the records before `_ids_end`, by their content
        self._ids_end = 0

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        return _without_commands(self._without_copies(self._stored.records(start, end)))

    def fingerprint(self, end: int) -> Any:
        return self._stored.fingerprint(end)

    def unchanged_until(self, fingerprint: Any) -> int:
        return self._stored.unchanged_until(fingerprint)

    def was_aborted(self, run: str) -> bool:
        return bool(run) and isinstance(self._stored, RowLog) and self._stored.was_aborted(run)

    def _without_copies(self, records: Iterable[Record]) -> Iterator[Record]:
        """Make each copy a child of its original, so that the branch undoes nothing."""
        last_id = None
        originals: Mapping[object, object] = {}  # empty unless copies may follow
        for record in records:
            body = record.body or {}
            if last_id and body.get("parentId", last_id) != last_id:
                originals = self._ids_before(record.start)
            if body.get("type") != "session":  # the header is outside the tree
                last_id = body.get("id")
            if originals and (content := _content_key(body)):
                if content in originals:
                    record = _emptied(record, parentId=originals[content])
                else:
                    originals = {}
            yield record

    def _ids_before(self, end: int) -> Mapping[object, object]:
        if end < self._ids_end:
            self._ids = {}
            self._ids_end = 0
        with open_transcript(self.unit) as log:  # anew, since `_stored` is being read
            for record in log.records(self._ids_end, end):
                body = record.body or {}
                self._ids[_content_key(body)] = body.get("id")
        self._ids_end = end
        return self._ids


def _content_key(body: Json) -> int | None:
    """Return a hash of what a record shares with its copies, unless it is only bookkeeping."""
    message = message_of(body)
    if message.get("role") == "toolResult":  # its text is what gets shortened
        kept = [message.get("toolCallId")]
    elif message:
        kept = [message.get("role"), message.get("timestamp"), message.get("content")]
    elif body.get("type") == "compaction":
        kept = [body.get("summary"), body.get("tokensBefore")]
    else:
        return None
    return hash(repr(kept))


def _without_commands(records: Iterable[Record]) -> Iterator[Record]:
    """Empty each slash command that the Gateway itself answered, since that is no prompt."""
    command = None
    for record in records:
        message = message_of(record.body)
        if command:
            yield _emptied(command) if is_from_gateway(message) else command
            command = None
        if message.get("role") == "user" and _SLASH_COMMAND.match(words_of(message)):
            command = record
        else:
            yield record
    if command:
        yield command


def _emptied(record: Record, **changes: object) -> Record:
    """Return a record that says nothing, but keeps its place in the tree."""
    return replace(record, body={**mapping(record.body), "type": "custom", **changes})


# OpenClaw mirrors the turns that it runs in the Codex harness, but without their exit codes.


class _HarnessThread:
    """The commands of one session of the harness, which is read on as it grows."""

    def __init__(self, source: Source, unit: Unit) -> None:
        self._source = source
        self._unit = unit
        self._outline: Outline | None = None
        self._commands: dict[int, list[tuple[str, int | None]]] = {}  # by passage

    def exit_codes(self, turn_id: str) -> dict[str, list[int | None]]:
        """Return, for each command of a turn, the exit codes of its runs in order."""
        unit = self._source.current(self._unit)
        if unit and (self._outline is None or unit != self._outline.unit):
            self._outline = self._source.scan(unit, self._outline, self._note_commands)
        passages = self._outline.passages if self._outline else ()
        turns = {passage.turn for passage in passages if passage.turn_id == turn_id}
        codes = defaultdict(list)
        for passage in passages:
            if passage.turn in turns:
                for command, code in self._commands[passage.number]:
                    codes[command].append(code)
        return codes

    def _note_commands(self, passage: Passage, entries: Sequence[Entry]) -> None:
        self._commands[passage.number] = [
            (entry.title, entry.exit_code)
            for entry in entries
            if isinstance(entry, ToolCall) and entry.kind == "command"
        ]


class _Harness:
    """Finds exit codes through the harness's own source. It keeps the last few threads."""

    def __init__(self, driver: Driver, home: Home) -> None:
        self._driver = driver
        self._home = home
        self._threads: dict[str, _HarnessThread | None] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["_Harness"], tuple[Driver, Home]]:
        """Leave the lock out when a source is pickled for the indexing processes."""
        return _Harness, (self._driver, self._home)

    def exit_codes(
        self, agent_folder: str, thread_id: str, turn_id: str
    ) -> dict[str, list[int | None]]:
        """Return the exit codes of a turn's commands, or none if its rollout cannot be read."""
        with self._lock, suppress(OSError, BrowserError):
            if thread_id not in self._threads:
                if len(self._threads) == _THREADS_KEPT:
                    oldest = next(iter(self._threads))
                    del self._threads[oldest]
                self._threads[thread_id] = self._find(agent_folder, thread_id)
            if thread := self._threads[thread_id]:
                return thread.exit_codes(turn_id)
        return {}

    def _find(self, agent_folder: str, thread_id: str) -> _HarnessThread | None:
        agent = self._driver.agent
        own_home = os.path.join(agent_folder, "agent", "codex-home")
        for path in (own_home, *self._driver.usual_homes()):
            home = replace(self._home, agent=agent, path=full_path(path), program=agent.program)
            source = self._driver.open(home)
            for unit in source.units().units:
                if unit.key == thread_id:
                    return _HarnessThread(source, unit)
        return None


def _match_exit_codes(
    calls: Mapping[str, ToolCall], runs: Mapping[str, Sequence[int | None]]
) -> dict[str, int]:
    """Return exit codes by call. A call that stays in doubt gets none.

    The two sides share no ids, so the runs of one command are told apart by whether they failed,
    and then by their order.
    """
    alike = defaultdict(list)
    for call_id, call in calls.items():
        alike[call.title, call.status == "failed"].append(call_id)
    matched: dict[str, int] = {}
    for (command, failed), call_ids in alike.items():
        known = [code for code in runs.get(command, ()) if code is not None]
        codes = [code for code in known if bool(code) == failed]
        if len(set(codes)) == 1:
            matched |= dict.fromkeys(call_ids, codes[0])
        elif len(codes) == len(call_ids):
            matched |= zip(call_ids, codes, strict=True)
    return matched
