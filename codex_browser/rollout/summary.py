"""A session's row in the list, from its files' headers and the outline of its turns."""

from collections.abc import Sequence

from codex_browser.display import one_line
from codex_browser.model import Passage, Session, Turn, context_left
from codex_browser.repos import repo_name
from codex_browser.rollout import titles
from codex_browser.rollout.files import RolloutFile, divergence
from codex_browser.rollout.lineage import History, Outline


def summarise(
    own: Sequence[Outline], files: Sequence[RolloutFile], history: History, complete: bool
) -> Session:
    header = own[0].header
    kept = [turn for turn in history.turns if not turn.undone]
    passages = [passage for file in own for passage in file.passages]
    modified = max(file.modified_ns for file in files) / 1e9
    written = [passage.written_at for passage in passages if passage.written_at]
    latest = passages[-1] if passages else None
    cwd = (latest.cwd if latest and not latest.copied else None) or header.cwd
    reading = last_reading(history.turns)
    headlines = [turn.headline for turn in kept if turn.headline and not turn.inherited]
    name = _recorded_name(passages, header.id)
    title = (
        one_line(name) or titles.title(headlines) or (header.agent and f"Subagent {header.agent}")
    )
    return Session(
        id=header.id,
        title=title or titles.title([turn.headline for turn in history.turns if turn.headline]),
        name=name or None,
        own_title=bool(title) or not header.forked_from,
        created_at=header.created_at or modified,
        # Not the file's time if it can be helped: copying and unarchiving both change that.
        updated_at=max(written) if written and complete else modified,
        files=[file.path for file in files],
        bytes=sum(file.size for file in files),
        cwd=cwd,
        repo=repo_name(cwd, header.remote, header.branch),
        remote=header.remote,
        branch=header.branch,
        commit=header.commit,
        model=(latest and latest.model) or (kept[-1].passages[-1].model if kept else None),
        provider=header.provider,
        source=header.source,
        forked_from=header.forked_from,
        parent=header.parent,
        turn_count=len(kept) if complete else None,
        compactions=sum(turn.compactions for turn in kept),
        context_left=context_left(reading.tokens, reading.window) if reading and complete else None,
        skipped_lines=sum(passage.skipped for passage in passages),
        last_prompt=headlines[-1] if headlines else None,
        failed=bool(kept) and kept[-1].status == "failed",
        resumable=not header.bare,
        problem=history.problem or divergence(files),
        archived=bool(files[-1].archived),  # SQLite gives it back as a number
    )


def _recorded_name(passages: Sequence[Passage], session_id: str) -> str:
    """A fork that copies its source's records has that session's names among them."""
    renamings = (passage.renamed for passage in reversed(passages) if passage.renamed)
    return next((name for owner, name in renamings if owner in (session_id, "")), "")


def last_reading(turns: Sequence[Turn]) -> Passage | None:
    """The count that a resume starts from. A rollback writes one after the turns that it drops."""
    for turn in reversed(turns):
        if turn.reading and (not turn.undone or turn.passages[-1].rolled_back):
            return turn.reading
    return None
