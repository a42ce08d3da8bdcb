"""The rows of the session list: forks under their source, folds, headings and the rule."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from codex_browser.display import plural
from codex_browser.model import Session
from codex_browser.service.listing import Listing

# More forks than this are folded away, as subagents always are.
_OPEN_FORKS = 3


@dataclass(frozen=True)
class Folding:
    grouped: bool = False  # by repository
    unfolded: frozenset[str] = frozenset()  # the roots of trees that show whole


class Row(NamedTuple):
    key: str  # a session's id, or after a prefix that of the session whose fold this is
    session: Session | None = None
    kind: Literal["session", "fold", "heading", "rule"] = "session"
    label: str = ""  # of any row but a session's
    branch: str = ""  # the lines that join it to the row that it is under
    root: str = ""  # the session at the top of its tree


def rows_of(listing: Listing, folding: Folding) -> list[Row]:
    if listing.search is None and listing.explanation is None:
        return tree_rows(listing.matching, folding)
    rows = [Row(session.id, session) for session in listing.matching]
    if listing.closest:
        label = "closest" if rows else "none has every word; closest"
        label = label if listing.search else "matched by content"
        rows.append(Row("", kind="rule", label=label))
        rows += [Row(session.id, session) for session in listing.closest]
    return rows


def root_of(session: Session, sessions: Mapping[str, Session]) -> Session:
    """In a circle of forks, each is its own root."""
    chain, current = {session.id}, session
    while origin := sessions.get(current.parent or current.forked_from or ""):
        if origin.id in chain:
            return session if origin is session else origin
        chain.add(origin.id)
        current = origin
    return current


def tree_rows(ordered: Sequence[Session], folding: Folding) -> list[Row]:
    """A tree is placed by its first session, so that a busy fork lifts its source."""
    by_id = {session.id: session for session in ordered}
    trees: defaultdict[str, list[Session]] = defaultdict(list)
    for session in ordered:
        has_origin = session.parent or session.forked_from
        trees[root_of(session, by_id).id if has_origin else session.id].append(session)
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for root, members in trees.items():
        rows = groups[(by_id[root].repo or "(no repository)") if folding.grouped else ""]
        rows.append(Row(root, by_id[root], root=root))
        if len(members) > 1:
            others = [each for each in members if each.id != root]
            rows += _branches(root, others, root in folding.unfolded)
    if not folding.grouped:
        return groups[""]
    headed = ([Row("", kind="heading", label=repo), *rows] for repo, rows in groups.items())
    return [row for rows in headed for row in rows]


def _branches(root: str, members: list[Session], unfolded: bool) -> Iterator[Row]:
    forks = [each for each in members if not each.subagent]
    agents = [each for each in members if each.subagent]
    shown = forks + agents if unfolded else forks[:_OPEN_FORKS]
    hidden = [(len(forks) - _OPEN_FORKS, "more fork"), (len(agents), "subagent")]
    label = "" if unfolded else ", ".join(plural(*each) for each in hidden if each[0] > 0)
    for session in shown:
        is_last = session is shown[-1] and not label
        yield Row(session.id, session, branch="└" if is_last else "├", root=root)
    if label:
        yield Row(f"fold {root}", kind="fold", label=label, branch="└", root=root)
