"""What follows from a passage's entries, and from a session's turns, whichever agent wrote them."""

import re
from collections.abc import Sequence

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
)
from codex_browser.sources.base import Arrangement, Outline


def is_id(text: object) -> bool:
    """Ids end up in file names, git refs and command lines, so a source lets no other in."""
    return isinstance(text, str) and bool(re.fullmatch(r"\w[\w-]{0,99}", text, re.ASCII))


def describe(passage: Passage, entries: Sequence[Entry]) -> Passage:
    calls = [entry for entry in entries if isinstance(entry, ToolCall)]
    largest = max(calls, key=lambda call: len(call.output), default=None)
    changes = [change for call in calls if call.applied for change in call.changes]
    counts = [count_lines(change.hunks) for change in changes]
    return passage._replace(
        headline=headline(entries),
        prompted=any(isinstance(e, Message) and e.role in ("prompt", "steer") for e in entries),
        compactions=sum(isinstance(e, Notice) and e.kind == "compaction" for e in entries),
        calls=len(calls),
        failures=sum(call.status == "failed" for call in calls),
        changed=sorted({path for c in changes for path in (c.path, c.old_path) if path}),
        added=sum(added for added, _ in counts),
        removed=sum(removed for _, removed in counts),
        commits=[commit for call in calls for commit in call.commits],
        largest_call=one_line(largest.title, 80) if largest else "",
        largest_output=len(largest.output) if largest else 0,
    )


def headline(entries: Sequence[Entry]) -> str:
    fallback = ""
    for entry in entries:
        if isinstance(entry, Message) and entry.role == "prompt":
            return one_line(entry.text) or "(image)"
        if isinstance(entry, Notice) and entry.kind in ("goal", "review"):
            fallback = fallback or f"{entry.kind.title()}: {entry.text}"
        elif isinstance(entry, ToolCall) and entry.by_user:
            fallback = fallback or f"!{entry.title}"
    return one_line(fallback)


def summarise(home: Home, own: Sequence[Outline], arranged: Arrangement) -> Session:
    """The session's row in the list. A title that its source gave it stands."""
    session, turns = arranged.session, arranged.turns
    kept = [turn for turn in turns if not turn.undone]
    headlines = [turn.headline for turn in kept if turn.headline and not turn.inherited]
    title = session.title or _title(headlines)
    checks = [p.check for turn in kept for p in turn.passages if p.check]
    return session._replace(
        agent=home.agent.name,
        home=home.path,
        title=title or _title([turn.headline for turn in turns if turn.headline]),
        own_title=bool(title) or not session.forked_from,
        turn_count=len(kept) if all(outline.complete for outline in own) else None,
        compactions=sum(turn.compactions for turn in kept),
        usage=by_model(u for t in turns if not t.inherited for p in t.passages for u in p.usage),
        skipped_lines=sum(passage.skipped for outline in own for passage in outline.passages),
        last_prompt=headlines[-1] if headlines else None,
        failed=bool(kept) and kept[-1].status == "failed",
        failing=checks[-1:] == ["failed"],
        problem=next((outline.problem for outline in own if outline.problem), session.problem),
    )


def _title(headlines: Sequence[str]) -> str:
    return headlines[0] if headlines else ""


def last_reading(turns: Sequence[Turn]) -> Passage | None:
    """The count of tokens that a resume would start from."""
    return next(
        (turn.reading for turn in reversed(turns) if turn.reading and not turn.undone), None
    )
