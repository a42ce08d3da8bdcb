"""The rows of the session list: what is shown, in which order, and under what."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from codex_browser.display import plural
from codex_browser.model import Session

SORTS: dict[str, Callable[[Session], float]] = {
    "activity": lambda session: -session.updated_at,
    "size": lambda session: -session.bytes,
    "turns": lambda session: -(session.turn_count or 0),
    "context left": lambda session: 101 if session.context_left is None else session.context_left,
}
SCOPES = ("all", "repository", "directory")
# More forks than this are folded away, as subagents always are.
_OPEN_FORKS = 3


class Row(NamedTuple):
    key: str  # a session's id, or that of the session whose fold or group this is after a prefix
    session: Session | None = None
    label: str = ""  # of a group's heading or a fold
    branch: str = ""  # the lines that join it to the row that it is under
    root: str = ""  # the session at the top of its tree


class FlatRows(Sequence[Row]):
    """Search results. Of thousands, only those that are looked at become rows."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        self._sessions = sessions

    def __len__(self) -> int:
        return len(self._sessions)

    def __getitem__(self, number: Any) -> Any:
        return Row(self._sessions[number].id, self._sessions[number])


def root_of(session: Session, sessions: Mapping[str, Session]) -> Session:
    """In a circle of forks, each is its own root."""
    chain, current = {session.id}, session
    while origin := sessions.get(current.parent or current.forked_from or ""):
        if origin.id in chain:
            return session if origin is session else origin
        chain.add(origin.id)
        current = origin
    return current


def tree_rows(
    sessions: Collection[Session], sort: str, grouped: bool, unfolded: Collection[str]
) -> list[Row]:
    """A tree is placed by its best session, so that a busy fork lifts its source."""
    by_id = {session.id: session for session in sessions}
    ordered = sorted(sorted(sessions, key=SORTS[sort]), key=lambda session: not session.pinned)
    trees: defaultdict[str, list[Session]] = defaultdict(list)
    for session in ordered:
        has_origin = session.parent or session.forked_from
        trees[root_of(session, by_id).id if has_origin else session.id].append(session)
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for root, members in trees.items():
        rows = groups[(by_id[root].repo or "(no repository)") if grouped else ""]
        rows.append(Row(root, by_id[root], root=root))
        if len(members) > 1:
            rows += _branches(root, [each for each in members if each.id != root], root in unfolded)
    if not grouped:
        return groups[""]
    return [row for repo, rows in groups.items() for row in (Row("", label=repo), *rows)]


def _branches(root: str, members: list[Session], unfolded: bool) -> Iterator[Row]:
    forks = [each for each in members if not each.subagent]
    agents = [each for each in members if each.subagent]
    shown = forks + agents if unfolded else forks[:_OPEN_FORKS]
    hidden = [(len(forks) - _OPEN_FORKS, "more fork"), (len(agents), "subagent")]
    label = "" if unfolded else ", ".join(plural(*each) for each in hidden if each[0] > 0)
    for session in shown:
        yield Row(session.id, session, "", "├" if label or session is not shown[-1] else "└", root)
    if label:
        yield Row(f"fold {root}", None, label, "└", root)
