"""What only Codex's files can say of a session: their headers, and the ends of their turns."""

from collections.abc import Sequence

from codex_browser.model import Passage, Session, Turn
from codex_browser.sources.codex.rollout.files import RolloutFile, divergence, is_archived
from codex_browser.sources.codex.rollout.lineage import History, Rollout
from codex_browser.sources.codex.rollout.passages import extent_of


def session_of(home: str, own: Sequence[Rollout], history: History, complete: bool) -> Session:
    header, units = own[0].header, [file.unit for file in own]
    kept = [turn for turn in history.turns if not turn.undone]
    passages = [passage for file in own for passage in file.passages]
    modified = max(unit.modified for unit in units)
    extents = [extent_of(passage) for passage in passages]
    written = [extent.written_at for extent in extents if extent.written_at]
    # A fork that copies its source's records has that session's names among them.
    names = [e.renamed[1] for e in extents if e.renamed and e.renamed[0] in (header.id, "")]
    latest = passages[-1] if passages else None
    cwd = (latest.cwd if latest and not latest.copied else None) or header.cwd
    reading = _last_reading(history.turns) if complete else None
    prompted = any(turn.headline and not turn.inherited for turn in kept)
    return Session(
        id=header.id,
        title=f"Subagent {header.agent}" if header.agent and not prompted else "",
        name=(names[-1] or None) if names else None,
        created_at=header.created_at or modified,
        # Not the file's time if it can be helped: copying and unarchiving both change that.
        updated_at=max(written) if written and complete else modified,
        files=[unit.path for unit in units],
        bytes=sum(unit.size for unit in units),
        cwd=cwd,
        remote=header.remote,
        branch=header.branch,
        commit=header.commit,
        model=(latest and latest.model) or (kept[-1].passages[-1].model if kept else None),
        provider=header.provider,
        source=header.source,
        forked_from=header.forked_from,
        parent=header.parent,
        context_tokens=reading.tokens if reading else None,
        context_window=reading.window if reading else None,
        resumable=not header.bare,
        problem=history.problem or divergence(map(RolloutFile.of, units)),
        archived=is_archived(home, units[-1].path),
    )


def _last_reading(turns: Sequence[Turn]) -> Passage | None:
    """The count that a resume starts from. A rollback writes one after the turns that it drops."""
    for turn in reversed(turns):
        reading: Passage | None = turn.reading
        if reading and (not turn.undone or extent_of(turn.passages[-1]).rolled_back):
            return reading
    return None
