"""Cutting a transcript into passages, from its start or from where the last scan stopped."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from codex_browser.ids import valid_id
from codex_browser.model import Entry, Passage, by_rate
from codex_browser.sources.openclaw import messages
from codex_browser.sources.openclaw.draft import (
    Draft,
    Locator,
    Outside,
    checksum,
    locator_of,
    message_of,
)
from codex_browser.sources.openclaw.stored import Record, Store
from codex_browser.sources.passages import describe
from codex_browser.sources.records import PASSAGE_BYTES, parse_time, text

_SLASH_COMMAND = re.compile(r"/[\w-]+(?:[\s@:]|\Z)")
_RECORDS_TO_PEEK_AT = 8

LookUp = Callable[[Draft], Outside]


class Header(NamedTuple):
    id: str | None = None
    cwd: str | None = None
    created_at: float | None = None
    forked_from: str | None = None


def read_header(store: Store) -> Header:
    first = next(store.records(), None)
    if not first or not first.body or first.body.get("type") != "session":
        return Header()
    source = re.search(r"[0-9a-f-]{36}(?=[^\\/]*\Z)", text(first.body.get("parentSession")))
    return Header(
        valid_id(first.body.get("id")),
        text(first.body.get("cwd")) or None,
        parse_time(first.body.get("timestamp")),
        valid_id(source and source[0]),
    )


def first_prompt(store: Store) -> str:
    said = map(message_of, islice(store.records(), _RECORDS_TO_PEEK_AT))
    prompts = (messages.from_user(each, None) for each in said if each.get("role") == "user")
    return next((each.text for each in prompts if each.role == "prompt"), "")


def standing_passages(store: Store, earlier: Sequence[Passage]) -> int:
    """How many need not be read again. The last turn does, since it may have gone on."""
    count = len(earlier) - 1
    # What looked like a prompt may have been answered as a slash command since.
    if count > 0 and _SLASH_COMMAND.match(earlier[count].headline):
        count -= 1
    if count <= 0:
        return 0
    locator = locator_of(earlier[count])
    first = next(store.records(locator.start), None)
    found = [checksum(first.body.get("id"))] if first and first.body else None
    return count if found == list(locator.ids[:1]) else 0


def read_passages(
    store: Store, header: Header, earlier: Sequence[Passage], kept: int, look_up: LookUp
) -> Iterator[tuple[Passage, list[Entry]]]:
    """The passages that come after the first `kept` of an earlier scan."""
    passage, draft = Passage(0, None, 0), Draft(0, header.cwd)
    if kept:
        passage, before = earlier[kept], locator_of(earlier[kept - 1])
        draft = Draft(before.end, header.cwd, before.ids[-1] if before.ids else None)
    for record, is_command in _marking_commands(store.records(draft.start)):
        if draft.end > draft.start or not passage.turn:
            opens_turn = not is_command and _opens_turn(draft, passage, record)
            if opens_turn or _is_full(draft, record):
                yield _finish(draft, passage, header, look_up, ends_turn=opens_turn)
                turn = passage.turn + 1 if opens_turn else passage.turn
                passage = Passage(passage.number + 1, None, turn, continues=not opens_turn)
                draft = Draft(draft.end, header.cwd, draft.last_id)
        draft.add(record, is_command)
    yield _finish(draft, passage, header, look_up, ends_turn=True)


def replay(store: Store, passage: Passage) -> list[Entry]:
    locator = locator_of(passage)
    draft = Draft(locator.start, passage.cwd)
    for record, is_command in _marking_commands(store.records(locator.start, locator.end)):
        draft.add(record, is_command)
    return draft.entries(locator.outside)


def _marking_commands(records: Iterable[Record]) -> Iterator[tuple[Record, bool]]:
    """Each record, and whether it is a slash command that the Gateway itself answered."""
    held = None
    for record in records:
        message = message_of(record)
        if held:
            yield held, messages.is_from_gateway(message)
            held = None
        if message.get("role") == "user" and _SLASH_COMMAND.match(messages.words_of(message)):
            held = record
        else:
            yield record, False
    if held:
        yield held, False


def _opens_turn(draft: Draft, passage: Passage, record: Record) -> bool:
    message = message_of(record)
    if message.get("role") != "assistant":
        return message.get("role") == "user"
    if messages.is_from_gateway(message):
        return False
    # A reply that nobody asked for, such as one that relays a subagent's result.
    run = messages.run_of(message)
    if draft.has_reply and run and draft.run:
        return run != draft.run
    return draft.status == "completed" or not passage.turn


def _is_full(draft: Draft, record: Record) -> bool:
    """A long turn is cut before a reply, and between a call and its result only if it has to be."""
    message = message_of(record)
    if message.get("role") != "assistant" or messages.is_from_gateway(message):
        return False
    return draft.size >= (4 * PASSAGE_BYTES if draft.waiting else PASSAGE_BYTES)


def _finish(
    draft: Draft, passage: Passage, header: Header, look_up: LookUp, ends_turn: bool
) -> tuple[Passage, list[Entry]]:
    outside = look_up(draft)
    outside = outside._replace(aborted=outside.aborted and ends_turn)
    entries = draft.entries(outside)
    locator = Locator(
        draft.start, draft.end, draft.size, draft.ids, draft.jumps, draft.provider, draft.thread,
        draft.is_task, outside,
    )  # fmt: skip
    passage = passage._replace(
        locator=locator,
        turn_id=draft.first_id,
        status="interrupted" if outside.aborted else draft.status,
        started_at=min(draft.times, default=None),
        ended_at=max(draft.times, default=None),
        cwd=header.cwd,
        model=draft.model,
        tokens=draft.tokens[-1] if draft.tokens else None,
        peak_tokens=max(draft.tokens, default=0),
        usage=by_rate(draft.usage),
        skipped=draft.skipped,
    )
    return describe(passage, entries), entries
