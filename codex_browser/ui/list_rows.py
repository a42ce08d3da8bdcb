"""The rows of the session list: forks under their source, folds, headings and the rule."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import plural
from codex_browser.jobs.listing import JobSummary
from codex_browser.model import Session
from codex_browser.service.attention_sections import EARLIER, LIVE_SECTIONS, NEEDS_YOU, sections
from codex_browser.service.listing import Listing

# More forks than this are folded away, as subagents always are.
_OPEN_FORKS = 3
_DEEPEST_INDENT = 3


class Folding(Struct, frozen=True):
    grouped: bool = False  # by repository
    unfolded: frozenset[str] = frozenset()  # the roots of trees that show whole


class Row(Struct, frozen=True, gc=False):
    """One row of the list.

    Each keystroke makes thousands. They form no cycle, so the collector need not visit them.
    """

    key: str  # a session's id, or after a prefix that of the session whose fold this is
    session: Session | None = None
    kind: Literal["session", "fold", "heading", "rule", "job"] = "session"
    label: str = ""  # of any row but a session's
    branch: str = ""  # the lines that join it to the row that it is under
    root: str = ""  # the session at the top of its tree; for a job, its latest
    job: JobSummary | None = None


def rows_of(listing: Listing, folding: Folding, jobs: Sequence[JobSummary] = ()) -> list[Row]:
    if listing.search is None and listing.explanation is None:
        return _browsed_rows(listing, folding, jobs)
    rows = [Row(session.id, session) for session in listing.matching]
    if listing.closest:
        rows.append(Row("", kind="rule", label=_closest_label(listing)))
        rows += [Row(session.id, session) for session in listing.closest]
    return rows


def _closest_label(listing: Listing) -> str:
    """Return the words on the rule above the sessions that are only close."""
    if listing.wants_latest:
        return "from that time" if listing.search and listing.search.question.periods else "latest"
    if listing.explanation and not listing.search:
        if listing.explanation.causes:
            return "matched by content"
        return "perhaps by a shell command in"
    return "closest" if listing.matching else "none has every word; closest"


def job_key(job_id: str) -> str:
    return f"job {job_id}"


def folded_with(root: str, jobs: Sequence[JobSummary]) -> set[str]:
    """Return the trees that fold as one with this: those of its job, if it has one."""
    return {root}.union(*(job.sessions for job in jobs if root in job.sessions))


def root_of(session: Session, sessions: Mapping[str, Session]) -> Session:
    """Return the session at the top of this one's tree. In a circle, each is its own root."""
    chain = {session.id}
    current = session
    while origin := sessions.get(current.origin):
        if origin.id in chain:
            return session if origin is session else origin
        chain.add(origin.id)
        current = origin
    return current


def _browsed_rows(listing: Listing, folding: Folding, jobs: Sequence[JobSummary]) -> list[Row]:
    """Return the rows of a list without a query. Only the usual order is cut into sections."""
    if listing.request.sort != "activity":
        return tree_rows(listing.matching, folding)
    ungrouped = replace(folding, grouped=False)
    ordered, of_jobs = _take_jobs(listing, jobs, ungrouped)
    has_live = any(session.live for session in ordered)
    divided = sections(ordered) if has_live else {EARLIER: ordered}
    earlier = tree_rows(divided[EARLIER], folding)
    groups = {label: tree_rows(divided.get(label, ()), ungrouped) for label in LIVE_SECTIONS}
    plans: list[Row] = []
    for job in jobs:
        if job.state == "waiting":
            plans += of_jobs[job.id]
        elif job.section:
            groups[job.section] += of_jobs[job.id]
        else:
            earlier = _inserted(of_jobs[job.id], job, earlier, folding)
    groups[NEEDS_YOU] = _after_approvals(plans, groups[NEEDS_YOU])
    rows = _headed(groups)
    if rows and not folding.grouped:
        return rows + _headed({EARLIER: earlier})
    return rows + earlier


def _after_approvals(new: list[Row], rows: list[Row]) -> list[Row]:
    """Insert rows after the trees that wait for an approval, which lead the section."""
    roots = {row.root for row in rows if row.session and row.session.attention == "approval"}
    position = sum(row.root in roots for row in rows)
    return rows[:position] + new + rows[position:]


def _take_jobs(
    listing: Listing, jobs: Sequence[JobSummary], folding: Folding
) -> tuple[Sequence[Session], dict[str, list[Row]]]:
    """Return the sessions that belong to no job, and the rows of each job."""
    if not jobs:
        return listing.matching, {}
    owners = {session: job.id for job in jobs for session in job.sessions}
    members: defaultdict[str | None, list[Session]] = defaultdict(list)
    for session in listing.matching:
        members[owners.get(root_of(session, listing.known).id)].append(session)
    return members[None], {job.id: _job_rows(job, members[job.id], folding) for job in jobs}


def _job_rows(job: JobSummary, members: Sequence[Session], folding: Folding) -> list[Row]:
    """Return a job's rows.

    One that is over and seen has its sessions folded, and is listed only while one of them is.
    """
    if job.has_ended and not job.section and not members:
        return []
    trees = tree_rows(members[::-1], folding)
    last = trees[-1].root if trees else ""
    rows = [Row(job_key(job.id), kind="job", root=last, job=job)]
    roots = {row.root for row in trees}
    is_wanted = any(member.live or member.pinned for member in members) or roots & folding.unfolded
    if not job.section and len(roots) > 1 and not is_wanted:
        label = plural(len(roots), "session")
        return [*rows, Row(f"fold {last}", kind="fold", label=label, branch="└", root=last)]
    for row in trees:
        if row.branch:
            rows.append(replace(row, branch=("  " if row.root == last else "│ ") + row.branch))
        else:
            rows.append(replace(row, branch="└" if row.root == last else "├"))
    return rows


def _inserted(new: list[Row], job: JobSummary, rows: list[Row], folding: Folding) -> list[Row]:
    """Insert a job before the first older tree, within its repository's group if it has one."""
    if not new:
        return rows
    start = 0
    end = len(rows)
    if folding.grouped:
        headings = [number for number, row in enumerate(rows) if row.kind == "heading"]
        own = next((number for number in headings if rows[number].label == job.repo), None)
        if own is None:
            return rows + _headed({job.repo: new})
        start = own
        end = next((number for number in headings if number > own), end)
    older = (number for number in range(start, end) if _is_older(rows[number], job))
    position = next(older, end)
    return rows[:position] + new + rows[position:]


def _is_older(row: Row, job: JobSummary) -> bool:
    session = None if row.branch else row.session
    return bool(session and not session.pinned and session.updated_at < job.updated_at)


def _headed(groups: Mapping[str, Sequence[Row]]) -> list[Row]:
    """Join the groups that have rows, each under its heading."""
    headed = []
    for label, rows in groups.items():
        if rows:
            headed += [Row("", kind="heading", label=label), *rows]
    return headed


def tree_rows(ordered: Sequence[Session], folding: Folding) -> list[Row]:
    """Put forks under their sources. A tree is placed by its first session in the order."""
    by_id = {session.id: session for session in ordered}
    trees: defaultdict[str, list[Session]] = defaultdict(list)
    for session in ordered:
        trees[root_of(session, by_id).id if session.origin else session.id].append(session)
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for root, members in trees.items():
        rows = groups[(by_id[root].repo_label or "(no repository)") if folding.grouped else ""]
        rows.append(Row(root, by_id[root], root=root))
        if len(members) > 1:
            others = [member for member in members if member.id != root]
            rows += _branches(root, others, root in folding.unfolded)
    return _headed(groups) if folding.grouped else groups[""]


def _branches(root: str, members: list[Session], unfolded: bool) -> Iterator[Row]:
    forks = [member for member in members if not member.subagent]
    agents = [member for member in members if member.subagent]
    shown = forks + agents
    if not unfolded:
        shown = [member for n, member in enumerate(forks) if n < _OPEN_FORKS or member.live]
        shown += [member for member in agents if member.waiting]
    shown = _with_origins(shown, members)
    shown_agents = sum(member.subagent for member in shown)
    more_forks = len(forks) - (len(shown) - shown_agents)
    hidden = {"more fork": more_forks, "subagent": len(agents) - shown_agents}
    label = ", ".join(plural(count, noun) for noun, count in hidden.items() if count > 0)
    under: defaultdict[str, list[Session]] = defaultdict(list)
    for session in shown:
        under[session.origin].append(session)
    stack = [(session, "") for session in reversed(under[root])]
    while stack:
        session, indent = stack.pop()
        is_last = session is under[session.origin][-1] and not (label and session.origin == root)
        yield Row(session.id, session, branch=indent + ("└" if is_last else "├"), root=root)
        deeper = (indent + ("  " if is_last else "│ "))[: 2 * _DEEPEST_INDENT]
        stack += [(member, deeper) for member in reversed(under[session.id])]
    if label:
        yield Row(f"fold {root}", kind="fold", label=label, branch="└", root=root)


def _with_origins(shown: Sequence[Session], members: Sequence[Session]) -> list[Session]:
    """Add the origins of the shown sessions, which they need to sit under."""
    by_id = {member.id: member for member in members}
    kept: dict[str, Session] = {}
    for session in shown:
        current: Session | None = session
        while current and current.id not in kept:
            kept[current.id] = current
            current = by_id.get(current.origin)
    return list(kept.values())
