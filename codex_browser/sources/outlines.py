"""Summing a session up from its turns, whichever agent wrote them."""

from collections.abc import Sequence

from codex_browser.base import wsl
from codex_browser.base.display import one_line
from codex_browser.model import Home, Passage, Session, Turn, by_model
from codex_browser.sources import titles
from codex_browser.sources.passages import is_path
from codex_browser.sources.protocol import Arrangement, Outline

_MOST_KINDS = 10  # of unknown records, which are named


def summarise(home: Home, own: Sequence[Outline], arranged: Arrangement) -> Session:
    """Return the session's row in the list, with all that follows from its turns."""
    session = arranged.session
    live = [turn for turn in arranged.turns if not turn.undone]
    own_turns = [turn for turn in live if not turn.inherited]
    written = _passages_of(own_turns)
    # A turn that was undone was paid for all the same.
    paid = _passages_of([turn for turn in arranged.turns if not turn.inherited])
    in_effect = _passages_of(live)
    checks = [passage.check for passage in in_effect if passage.check]
    headlines = [headline for turn in own_turns if (headline := turn.headline)]
    first_prompt = titles.title(headlines, home.agent)
    title = one_line(session.name or "") or session.title or first_prompt
    problems = [outline.problem for outline in own if outline.problem]
    stored = [passage for outline in own for passage in outline.passages]
    unknown = {kind for passage in stored for kind in passage.unknown_records}
    session = _with_limits(session, paid)
    return _with_last_turn(session, live)._replace(
        agent=home.agent.name,
        home=home.path,
        cwd=wsl.local_path(session.cwd) if is_path(session.cwd) else None,
        title=title or _title_without_prompt(home, arranged.turns),
        own_title=bool(title) or not session.forked_from,
        first_prompt=first_prompt or None,
        last_prompt=headlines[-1] if headlines else None,
        handed_from=next((passage.handed_from for passage in written if passage.prompted), None),
        added=sum(passage.added for passage in written),
        removed=sum(passage.removed for passage in written),
        turn_count=len(live) if all(outline.complete for outline in own) else None,
        compactions=sum(passage.compactions for passage in in_effect),
        context_left=home.agent.context_left(session.context_tokens, session.context_window),
        usage=by_model(usage for passage in paid for usage in passage.usage),
        skipped_lines=sum(passage.skipped for passage in stored),
        unknown_records=sorted(unknown)[:_MOST_KINDS],
        failing=checks[-1:] == ["failed"],
        problem=problems[0] if problems else session.problem,
    )


def last_reading(turns: Sequence[Turn]) -> Passage | None:
    """Return the passage with the count of tokens that a resume would start from."""
    for turn in reversed(turns):
        reading: Passage | None = turn.reading
        if reading and not turn.undone:
            return reading
    return None


def _passages_of(turns: Sequence[Turn]) -> list[Passage]:
    return [passage for turn in turns for passage in turn.passages]


def _title_without_prompt(home: Home, turns: Sequence[Turn]) -> str:
    """Borrow an inherited or undone prompt, or else say what starts the session's turns."""
    if headlines := [turn.headline for turn in turns if turn.headline]:
        return titles.title(headlines, home.agent)
    return next((turn.trigger_label for turn in turns if turn.trigger_label), "")


def _with_limits(session: Session, passages: Sequence[Passage]) -> Session:
    for passage in reversed(passages):
        if passage.limits:
            reported_at = passage.ended_at or passage.started_at or 0
            if passage is passages[-1] and passage.status == "unfinished":
                reported_at = session.updated_at
            return session._replace(limits=passage.limits, limits_at=reported_at)
    return session


def _with_last_turn(session: Session, turns: Sequence[Turn]) -> Session:
    if not turns:
        return session
    turn = turns[-1]
    if turn.status != "unfinished":
        return session._replace(failed=turn.status == "failed", turn_since=turn.ended_at)
    last = turn.passages[-1]
    return session._replace(
        unfinished=True,
        turn_since=turn.started_at,
        pending=last.pending,
        pending_is_question=last.pending_is_question,
        pending_since=last.pending_since,
        pending_may_ask=last.pending_may_ask,
    )
