"""What follows from a passage's entries, and from a session's turns, whichever agent wrote them."""

from collections.abc import Sequence
from typing import TypeGuard

from codex_browser import wsl
from codex_browser.display import one_line
from codex_browser.model import (
    Entry,
    Home,
    Message,
    Notice,
    Passage,
    Session,
    ToolCall,
    Turn,
    by_model,
    count_lines,
    prompt_of,
)
from codex_browser.model.checks import is_check, result_of, status_of
from codex_browser.model.places import named_directories
from codex_browser.sources import titles
from codex_browser.sources.base import Arrangement, Outline


def describe(passage: Passage, entries: Sequence[Entry]) -> Passage:
    calls = [entry for entry in entries if isinstance(entry, ToolCall)]
    largest = max(calls, key=lambda call: len(call.output), default=None)
    last_check = next(filter(is_check, reversed(calls)), None)
    changes = [change for call in calls if call.applied for change in call.changes]
    counts = [count_lines(change.hunks) for change in changes]
    plan = next((call.steps for call in reversed(calls) if call.steps), None)
    pending = next((c for c in reversed(calls) if c.status == "unfinished" and not c.output), None)
    return passage._replace(
        cwd=passage.cwd if _is_path(passage.cwd) else None,
        pending=one_line(pending.title) if pending else "",
        pending_since=pending.time if pending else None,
        pending_may_ask=pending is not None and pending.kind in ("command", "patch", "script"),
        handed_from=titles.handoff_source(prompt_of(entries) or ""),
        headline=titles.headline(entries),
        outcome=titles.outcome(entries),
        prompted=any(isinstance(e, Message) and e.role in ("prompt", "steer") for e in entries),
        compactions=sum(isinstance(e, Notice) and e.kind == "compaction" for e in entries),
        calls=len(calls),
        failures=sum(status_of(call) == "failed" for call in calls),
        changed=sorted({path for c in changes for path in (c.path, c.old_path) if _is_path(path)}),
        visited=sorted(
            filter(_is_path, {*passage.visited, *named_directories(calls, passage.cwd)})
        ),
        added=sum(added for added, _ in counts),
        removed=sum(removed for _, removed in counts),
        commits=[commit for call in calls for commit in call.commits],
        check=result_of(last_check) if last_check else None,
        check_command=one_line(last_check.title, 80) if last_check else "",
        open_steps=None if plan is None else [one_line(s.text, 120) for s in plan if s.is_open],
        largest_call=one_line(largest.title, 80) if largest else "",
        largest_output=len(largest.output) if largest else 0,
    )


def _is_path(text: str | None) -> TypeGuard[str]:
    """No file has a NUL in its name, and the system raises an error when asked about one."""
    return bool(text and "\0" not in text)


def summarise(home: Home, own: Sequence[Outline], arranged: Arrangement) -> Session:
    """The session's row in the list. A title that its source gave it stands."""
    session, turns = arranged.session, arranged.turns
    kept = [turn for turn in turns if not turn.undone]
    headlines = [turn.headline for turn in kept if turn.headline and not turn.inherited]
    title = one_line(session.name or "") or session.title or titles.title(headlines, home.agent)
    checks = [p.check for turn in kept for p in turn.passages if p.check]
    written = [p for turn in kept if not turn.inherited for p in turn.passages]
    return _with_last_turn(session, kept)._replace(
        added=sum(passage.added for passage in written),
        removed=sum(passage.removed for passage in written),
        handed_from=next((p.handed_from for p in written if p.prompted), None),
        first_prompt=titles.title(headlines, home.agent) or None,
        agent=home.agent.name,
        home=home.path,
        cwd=wsl.local_path(session.cwd) if _is_path(session.cwd) else None,
        title=title or titles.title([t.headline for t in turns if t.headline], home.agent),
        own_title=bool(title) or not session.forked_from,
        turn_count=len(kept) if all(outline.complete for outline in own) else None,
        compactions=sum(turn.compactions for turn in kept),
        context_left=home.agent.context_left(session.context_tokens, session.context_window),
        usage=by_model(u for t in turns if not t.inherited for p in t.passages for u in p.usage),
        skipped_lines=sum(passage.skipped for outline in own for passage in outline.passages),
        last_prompt=headlines[-1] if headlines else None,
        failing=checks[-1:] == ["failed"],
        problem=next((outline.problem for outline in own if outline.problem), session.problem),
    )


def _with_last_turn(session: Session, turns: Sequence[Turn]) -> Session:
    if not turns:
        return session
    turn, end = turns[-1], turns[-1].passages[-1]
    if turn.status != "unfinished":
        return session._replace(failed=turn.status == "failed", turn_since=turn.ended_at)
    return session._replace(
        unfinished=True,
        turn_since=turn.started_at,
        pending=end.pending,
        pending_since=end.pending_since,
        pending_may_ask=end.pending_may_ask,
    )


def last_reading(turns: Sequence[Turn]) -> Passage | None:
    """The count of tokens that a resume would start from."""
    return next(
        (turn.reading for turn in reversed(turns) if turn.reading and not turn.undone), None
    )
