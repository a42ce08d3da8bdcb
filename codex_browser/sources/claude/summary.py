"""One session from its files."""

import os
from collections.abc import Sequence

from codex_browser.display import one_line
from codex_browser.model import Session, Turn
from codex_browser.sources.base import Arrangement, Finder, Outline
from codex_browser.sources.claude.costs import with_own_costs
from codex_browser.sources.claude.lineage import Origin, origin_of, turns_of
from codex_browser.sources.claude.outlining import notes_of, title_name
from codex_browser.sources.claude.transcript.files import is_subagent, owner_in_path
from codex_browser.sources.claude.transcript.notes import Notes, extent_of
from codex_browser.sources.outlines import last_reading

_SOURCES = {"sdk-cli": "exec", "claude-vscode": "vscode"}


def arrange(own: Sequence[Outline], find: Finder) -> Arrangement:
    files, problem = _without_copies(own)
    first, notes, latest = files[0], notes_of(files[0]), notes_of(files[-1])
    subagent, complete = is_subagent(first.unit.path), all(file.complete for file in files)
    origin = Origin() if subagent else origin_of(first, find)
    turns = with_own_costs(turns_of(files, origin), files[-1], is_fork=bool(origin.source))
    reading = last_reading(turns)
    modified = max(file.unit.modified for file in files)
    # A fork's records keep their times, so it is as old as its first turn of its own.
    own_start = next((turn.started_at for turn in turns if not turn.inherited), modified)
    created = (own_start if origin.source else notes.opened_at) or modified
    session = Session(
        id=first.session or notes.id,
        title=one_line(_generated_title(latest, turns, find)) or notes.preview,
        name=latest.name or notes.name,
        created_at=created,
        # Not the file's time if it can be helped: opening, copying and restoring all change that.
        updated_at=max(latest.written_at, created) if latest.written_at and complete else modified,
        files=[outline.unit.path for outline in (*files, *(o for o in own if o not in files))],
        bytes=sum(outline.unit.size for outline in own),
        cwd=notes.cwd,
        branch=notes.branch,
        model=reading.model if reading else None,
        source="subagent" if subagent else _source(latest, turns),
        forked_from=origin.source,
        fork_inferred=origin.inferred,
        parent=(owner_in_path(first.unit) or notes.other_id) if subagent else None,
        context_tokens=reading.tokens if reading else None,
        context_window=reading.window if reading else None,
        window_estimated=True,
        problem=problem,
    )
    return Arrangement(session, turns)


def _without_copies(own: Sequence[Outline]) -> tuple[list[Outline], str | None]:
    """Its files in order. Of several with one id, such as a project that moved has, the fullest."""
    fullest: dict[str, Outline] = {}
    problem = None
    for outline in sorted(own, key=_preference):
        shown = fullest.setdefault(notes_of(outline).id, outline)
        if shown is not outline and shown.complete and not _digests(outline) <= _digests(shown):
            problem = (
                f"The copy {outline.unit.path} differs from {shown.unit.path}, and is not shown."
            )
    return sorted(fullest.values(), key=_order), problem


def _preference(outline: Outline) -> tuple[int, int, str]:
    return -outline.unit.size, len(os.path.basename(outline.unit.path)), outline.unit.key


def _order(outline: Outline) -> tuple[bool, float]:
    notes = notes_of(outline)
    return notes.id != outline.session, notes.opened_at or 0


def _digests(outline: Outline) -> set[str]:
    return {each for passage in outline.passages for each in extent_of(passage).digests.split()}


def _generated_title(notes: Notes, turns: Sequence[Turn], find: Finder) -> str:
    if not turns or turns[0].inherited:  # a fork copies its source's title
        return ""
    if notes.generated_title:
        return notes.generated_title
    holders = find(title_name(notes.leaf))
    return next((notes_of(holder).summaries.get(notes.leaf, "") for holder in holders), "")


def _source(notes: Notes, turns: Sequence[Turn]) -> str | None:
    """A fork for a rewind is made without a terminal, but for someone at one."""
    if not notes.entrypoint or all(turn.inherited for turn in turns):
        return None
    return _SOURCES.get(notes.entrypoint, notes.entrypoint)
