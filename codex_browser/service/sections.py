"""The list's sections while something is live: who needs the person, who works, and the rest."""

from collections.abc import Mapping, Sequence

from codex_browser.model import Session

NEEDS_YOU, WORKING, EARLIER = "Needs you", "Working", "Earlier"


def sections(ordered: Sequence[Session]) -> dict[str, list[Session]]:
    """All three, in order. Approvals lead, and then whichever has been so the longest."""
    by_id = {session.id: session for session in ordered}
    live = sorted(filter(_stands_alone, ordered), key=lambda each: each.state_since or 0)
    live.sort(key=lambda session: (not session.waiting, session.state != "approval"))
    placed = {session.id: NEEDS_YOU if session.waiting else WORKING for session in live}
    for session in live:  # it brings its source along, to sit under
        if session.origin in by_id:
            placed.setdefault(session.origin, placed[session.id])
    found: dict[str, list[Session]] = {NEEDS_YOU: [], WORKING: [], EARLIER: []}
    for session in live:
        found[placed[session.id]].append(session)
    for session in ordered:
        if not _stands_alone(session):
            found[_section_of(session, by_id, placed)].append(session)
    return found


def _stands_alone(session: Session) -> bool:
    """A subagent's work is its parent's, until it asks for something."""
    return session.waiting or (session.state == "working" and not session.subagent)


def _section_of(session: Session, by_id: Mapping[str, Session], placed: Mapping[str, str]) -> str:
    """Forks and subagents stay with their origin."""
    seen = set()
    while session.id not in placed:
        seen.add(session.id)
        if session.origin in seen or session.origin not in by_id:
            return EARLIER
        session = by_id[session.origin]
    return placed[session.id]
