"""A session's turns and its row in the list, from the outlines of its transcripts."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from codex_browser.display import one_line
from codex_browser.model import Passage, Session, Turn
from codex_browser.sources.base import Arrangement, Outline
from codex_browser.sources.openclaw.draft import locator_of
from codex_browser.sources.openclaw.listing import in_database
from codex_browser.sources.openclaw.scan import Header
from codex_browser.sources.openclaw.stored import Facts
from codex_browser.sources.outlines import last_reading


class Notes(NamedTuple):
    header: Header
    preview: str = ""  # its first prompt, to show until it is read


def notes_of(outline: Outline) -> Notes:
    header, preview = outline.notes
    return Notes(Header._make(header), preview)


def arrange(own: Sequence[Outline]) -> Arrangement:
    """A migration leaves a session in a file and in the database, whose turns then count."""
    *older, best = sorted(own, key=_preference)
    facts, (header, preview) = Facts.of(best.unit), notes_of(best)
    turns = _turns(best)
    for outline in reversed(older):
        known = {turn.id for turn in turns}
        turns = [turn for turn in _turns(outline) if turn.id not in known] + turns
    turns = [turn._replace(number=number) for number, turn in enumerate(turns, 1)]
    passages = [passage for turn in turns for passage in turn.passages]
    locators = [locator_of(passage) for passage in passages]
    kept = [passage for turn in turns if not turn.undone for passage in turn.passages]
    latest = next((passage for passage in reversed(kept) if passage.model), None)
    reading = last_reading(turns)
    created = header.created_at or facts.created_at or best.unit.modified
    written = [passage.ended_at for passage in passages if passage.ended_at]
    is_subagent = facts.spawned_by or any(locator.is_task for locator in locators)
    session = Session(
        id=best.session or facts.id,
        title=one_line(facts.title) or preview,
        created_at=created,
        updated_at=max(created, *written) if written else best.unit.modified,
        files=sorted({outline.unit.path for outline in own}),
        bytes=sum(map(_size, own)),
        name=facts.name or None,
        cwd=header.cwd,
        model=latest.model if latest else None,
        provider=locator_of(latest).provider if latest else None,
        source="subagent" if is_subagent else None,
        forked_from=facts.forked_from or header.forked_from,
        parent=facts.parent,
        context_tokens=reading.tokens if reading else None,
        context_window=facts.window,
        archived=facts.archived or facts.standing in ("superseded", "deleted"),
        pinned=facts.pinned,
        stands_for=sorted({locator.thread for locator in locators if locator.thread}),
    )
    return Arrangement(session, turns)


def _preference(outline: Outline) -> tuple[bool, bool, float]:
    unit = outline.unit
    return in_database(unit.path), Facts.of(unit).standing == "current", unit.modified


def _size(outline: Outline) -> int:
    if in_database(outline.unit.path) and outline.passages:
        return sum(locator_of(passage).size for passage in outline.passages)
    return outline.unit.size


def _turns(outline: Outline) -> list[Turn]:
    facts, header = Facts.of(outline.unit), notes_of(outline).header
    forked_at = None
    if facts.forked_from or header.forked_from:
        forked_at = (facts.forked_from and facts.created_at) or header.created_at
    rewound, turns = _rewound(outline.passages), []
    for number, group in groupby(outline.passages, attrgetter("turn")):
        passages = [passage._replace(window=facts.window) for passage in group]
        first = passages[0]
        copied = bool(forked_at and first.started_at and first.started_at < forked_at)
        # The turns of a superseded window count in the one that they were copied to.
        inherited = copied or facts.standing == "superseded"
        if number:
            turns.append(Turn(number, outline.unit, passages, inherited, first.number in rewound))
    return turns


def _rewound(passages: Sequence[Passage]) -> set[int]:
    """The passages whose first record is not on the way back from the last record of all."""
    ids: list[int] = []
    jumps: dict[int, int | None] = {}
    starts = {}
    for passage in passages:
        locator = locator_of(passage)
        starts[passage.number] = len(ids)
        jumps |= {len(ids) + index: target for index, target in locator.jumps}
        ids += locator.ids
    if not jumps:
        return set()
    positions = {record: position for position, record in enumerate(ids)}
    path, position = set(), len(ids) - 1
    while position >= 0:
        path.add(position)
        if position not in jumps:
            position -= 1
        elif (target := jumps[position]) is None:
            break
        else:  # a record whose parent is lost goes on from the one before it
            position = min(positions.get(target, position), position - 1)
    return {number for number, start in starts.items() if start not in path}
