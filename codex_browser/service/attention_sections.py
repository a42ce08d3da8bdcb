"""The list's sections while something is live: what needs the person, has finished or works."""

from collections.abc import Mapping, Sequence

from codex_browser.model import Session

NEEDS_YOU = "Needs you"
FINISHED = "Finished"
WORKING = "Working"
EARLIER = "Earlier"
LIVE_SECTIONS = (NEEDS_YOU, FINISHED, WORKING)

_BY_URGENCY = ("approval", "question", "failure", "finished", None)


def own_section(session: Session) -> str | None:
    """Return the live section that a session is in for its own sake, if any.

    A subagent's work counts as its parent's, until it asks for something.
    """
    if session.attention:
        return FINISHED if session.attention == "finished" else NEEDS_YOU
    if session.state == "working" and not session.subagent:
        return WORKING
    return None


def sections(ordered: Sequence[Session]) -> dict[str, list[Session]]:
    """Divide a list into the four sections. Live ones go by urgency, then by longest wait."""
    by_id = {session.id: session for session in ordered}
    live = [session for session in ordered if session.live and own_section(session)]
    live.sort(key=_urgency)
    divided: dict[str, list[Session]] = {name: [] for name in (*LIVE_SECTIONS, EARLIER)}
    placed = {}
    for session in live:
        placed[session.id] = own_section(session) or EARLIER
        divided[placed[session.id]].append(session)
    live_ids = set(placed)
    for session in live:  # it brings its source along, to sit under
        if session.origin in by_id:
            placed.setdefault(session.origin, placed[session.id])
    for session in ordered:
        if session.id not in live_ids:
            divided[_section_of(session, by_id, placed)].append(session)
    return divided


def _urgency(session: Session) -> tuple[int, float]:
    return _BY_URGENCY.index(session.attention), session.state_since or 0


def _section_of(session: Session, by_id: Mapping[str, Session], placed: Mapping[str, str]) -> str:
    """Return the section of the nearest origin that has one: forks and subagents stay with it."""
    visited = set()
    while session.id not in placed:
        visited.add(session.id)
        if session.origin in visited or session.origin not in by_id:
            return EARLIER
        session = by_id[session.origin]
    return placed[session.id]
