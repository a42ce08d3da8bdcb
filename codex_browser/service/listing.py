"""Which sessions a list shows, and in what order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, field

from codex_browser.base.files import current_directory
from codex_browser.changes.repository_paths import in_scope
from codex_browser.model import Session

if TYPE_CHECKING:
    from codex_browser.changes.explanation import Explanation
    from codex_browser.search.searcher import Search

SORTS: dict[str, Callable[[Session], float]] = {
    "activity": lambda session: -session.updated_at,
    "size": lambda session: -session.bytes,
    "turns": lambda session: -(session.turn_count or 0),
    "context left": lambda session: 101 if session.context_left is None else session.context_left,
}
SCOPES = ("all", "repository", "directory")


class ListRequest(Struct, frozen=True):
    query: str = ""
    sort: str = "activity"
    scope: str = "all"
    agent: str | None = None
    archived: bool = False  # a search always has them


class Listing(Struct, frozen=True):
    request: ListRequest
    known: Mapping[str, Session] = field(default_factory=dict)  # every session that there was
    matching: Sequence[Session] = ()  # in order
    closest: Sequence[Session] = ()  # they lack some word, so no bulk action takes them
    lacks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by each of those ids
    hidden: Mapping[str, int] = field(default_factory=dict)  # how many, by the reason
    search: "Search | None" = None
    complete: bool = True
    explanation: "Explanation | None" = None  # for a query that names a place in the code

    @property
    def is_ranked(self) -> bool:
        return bool(self.search and self.search.query.terms) and self.request.sort == "activity"

    @property
    def wants_latest(self) -> bool:
        """Return whether the query has no subject, so that `closest` is all of a time or place."""
        return bool(self.search and self.search.query.terms and self.search.question.wants_latest)


def latest_first(sessions: Iterable[Session], everything: bool = False) -> list[Session]:
    """Sort sessions for `list`, leaving out archived ones and subagents unless `everything`."""
    if not everything:
        sessions = [session for session in sessions if not (session.archived or session.subagent)]
    return sorted(sessions, key=lambda session: (-session.updated_at, session.id))


def list_without_query(known: Mapping[str, Session], request: ListRequest) -> Listing:
    """Return the list for an empty query."""
    inside, hidden = narrowed(list(known.values()), request)
    shown = [session for session in inside if request.archived or not session.archived]
    shown.sort(key=SORTS[request.sort])
    shown.sort(key=lambda session: not session.pinned)
    return Listing(request, known, shown, hidden=hidden | {"archived": len(inside) - len(shown)})


def in_view(request: ListRequest) -> Callable[[Session], bool]:
    """Return the test for being of the chosen agent and in the chosen scope."""
    if request.scope == "all":
        return lambda session: request.agent in (None, session.agent)
    is_inside = in_scope(request.scope, current_directory())
    return lambda session: request.agent in (None, session.agent) and is_inside(session)


def narrowed(
    sessions: Sequence[Session], request: ListRequest
) -> tuple[list[Session], dict[str, int]]:
    """Return the sessions of the chosen agent and scope, and how many each of those hides."""
    own = [session for session in sessions if request.agent in (None, session.agent)]
    inside = own
    if request.scope != "all":
        inside = list(filter(in_scope(request.scope, current_directory()), own))
    hidden = {"of other agents": len(sessions) - len(own), "elsewhere": len(own) - len(inside)}
    return inside, hidden
