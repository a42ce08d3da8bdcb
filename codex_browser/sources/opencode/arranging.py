"""A session's turns and its row in the list, from its outline."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from codex_browser.model import Passage, Session, Turn
from codex_browser.sources.base import Arrangement, Finder, Outline
from codex_browser.sources.opencode.passages import locator_of
from codex_browser.sources.opencode.stored import Header, fingerprint
from codex_browser.sources.outlines import last_reading

_PLACEHOLDER = r"(New|Child) session - \d{4}-\d\d-\d\dT[\d:.]+Z( \(fork #\d+\))?"


def header_of(outline: Outline) -> Header:
    return Header(*outline.notes)


def links(passages: Sequence[Passage]) -> tuple[list[str], list[str]]:
    """What an outline needs and offers. A fork names no source, so that is taken to be the
    session which began the fork's last inherited turn, at the same time and with the same words."""
    starts = [passage for passage in passages if not passage.continues]
    inherited = [_link(passage) for passage in starts if passage.copied]
    return inherited[-1:], [_link(passage) for passage in starts if not passage.copied]


def _link(passage: Passage) -> str:
    return f"{passage.started_at} {fingerprint([passage.headline])}"


def arrange(outline: Outline, find: Finder, resumable: bool) -> Arrangement:
    header, unit, passages = header_of(outline), outline.unit, outline.passages
    turns = _turns(outline, header)
    sources = [each.session for name in outline.needs for each in find(name)]
    reading = last_reading(turns)
    kept = [passage for turn in turns if not turn.undone for passage in turn.passages]
    latest = next((passage for passage in reversed(kept) if passage.model), None)
    created = header.created_at or header.updated_at
    # Some versions move the session's own time when it is renamed, and all miss some writes.
    written = [passage.ended_at for passage in passages if passage.ended_at]
    name = "" if re.fullmatch(_PLACEHOLDER, header.title) else header.title
    session = Session(
        id=unit.key,
        title="",
        created_at=created,
        updated_at=max(created, *written) if written else header.updated_at,
        files=[unit.path],
        bytes=sum(locator_of(p).size for p in passages) if outline.complete else unit.size,
        name=name or None,
        cwd=header.directory or None,
        model=latest.model if latest else None,
        provider=locator_of(latest).provider if latest else None,
        forked_from=sources[0] if sources else None,
        fork_inferred=bool(sources),
        parent=header.parent,
        context_tokens=reading.tokens if reading else None,
        context_window=reading.window if reading else None,
        window_estimated=bool(reading and reading.window),
        resumable=resumable,
        archived=header.archived,
    )
    return Arrangement(session, turns)


def _turns(outline: Outline, header: Header) -> list[Turn]:
    """An undo that starts inside a turn leaves that turn standing."""
    turns, undone = [], False
    start = header.revert.get("messageID")
    for number, group in groupby(outline.passages, attrgetter("turn")):
        passages = list(group)
        undone |= passages[0].turn_id == start and not header.revert.get("partID")
        turns.append(Turn(number, outline.unit, passages, passages[0].copied, undone))
        undone |= bool(start) and any(start in locator_of(each).messages for each in passages)
    return turns
