"""What an action on some sessions would take with it, and what it has to refuse."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Literal

from msgspec import Struct

from codex_browser import display
from codex_browser.catalogue.homes import IndexedHome
from codex_browser.display import first_few
from codex_browser.manage.holdings import dependants, holdings
from codex_browser.model import Presence, Session
from codex_browser.sources.base import UnableError
from codex_browser.sources.managing import Family

Action = Literal["archive", "unarchive", "delete", "erase"]  # "erase" is to delete for ever
Refusal = tuple[Session, str]
Dependants = Mapping[str, Set[str]]

NO_UNDO = "Checkpoints, and handoffs in the default vault, go too. There is no undo."
_NEEDED = "A fork still needs its history. Include the forks, or archive it."
_QUESTIONS = {
    "archive": "Archive {}?", "unarchive": "Unarchive {}?", "delete": "Move {} to the trash?",
    "erase": "Delete {} for ever?",
}  # fmt: skip


class Plan(Struct, frozen=True):
    action: Action
    families: Sequence[Family] = ()  # a fork before its source
    refused: Sequence[Refusal] = ()
    forks: Sequence[Session] = ()  # outside the plan, and needing the history of those asked for
    pinned: Sequence[Session] = ()  # skipped, since they or their subagents are pinned

    @property
    def sessions(self) -> list[Session]:
        return [session for family in self.families for session in family]

    @property
    def bytes(self) -> int:
        return sum(session.bytes for session in self.sessions)

    @property
    def question(self) -> str:
        subagents = len(self.sessions) - len(self.families)
        what = display.plural(len(self.families), "session")
        if subagents:
            what += f" and {display.plural(subagents, 'subagent')}"
        return _QUESTIONS[self.action].format(f"{what} ({display.size(self.bytes)})")

    @property
    def notes(self) -> list[str]:
        if not self.pinned:
            return []
        count = display.plural(len(self.pinned), "pinned session")
        heading = f"Skipping {count}; unpin one, or act on it by itself:"
        return [heading, *first_few([_line(session) for session in self.pinned])]

    def details(self) -> list[str]:
        lines = first_few([_line(family[0]) for family in self.families]) + self.notes
        if self.refused:
            lines += [
                "Refused:",
                *first_few([f"{_line(s)}\n    {why}" for s, why in self.refused]),
            ]
        if self.forks:
            keeps = "; they keep working" if self.action == "archive" else ""
            lines.append(f"Forks that depend on this history{keeps}:")
            lines += first_few([_line(fork) for fork in self.forks])
        if self.action == "erase" and self.families:
            lines.append(NO_UNDO)
        return lines


def _line(session: Session) -> str:
    return f"  {display.short_id(session.id)}  {display.one_line(session.title, 56)}"


def joined(action: Action, plans: Sequence[Plan]) -> Plan:
    """The plans for several homes as one."""
    return Plan(
        action,
        [family for plan in plans for family in plan.families],
        [refusal for plan in plans for refusal in plan.refused],
        [fork for plan in plans for fork in plan.forks],
        [session for plan in plans for session in plan.pinned],
    )


def why_in_use(home: IndexedHome, family: Family, live: Mapping[str, Presence]) -> str | None:
    title = home.home.agent.title
    found = [live[session.id] for session in family if session.id in live]
    if not found:
        return None
    has = "has" if any(presence.certain for presence in found) else "probably has"
    return f"{title} {has} it open. Quit that {title} first."


def make_plan(
    home: IndexedHome,
    action: Action,
    targets: Iterable[Session],
    with_forks: bool = False,
    bulk: bool = False,
) -> Plan:
    """`bulk` targets come from a query or from marked rows, and pinned ones among them stay."""
    try:
        home.source.manager()
    except UnableError as error:
        return Plan(action, refused=[(session, str(error)) for session in targets])
    if action == "delete" and (reason := home.source.why_no_trash):
        return Plan(action, refused=[(session, reason) for session in targets])
    needs, deleting = dependants(holdings(home.source)), action in ("delete", "erase")
    pinned: dict[str, Session] = {}
    roots = list(targets)
    while True:
        families = _families(home, roots)
        if bulk and action != "unarchive":
            pinned |= {f[0].id: f[0] for f in families if any(session.pinned for session in f)}
            families = [family for family in families if family[0].id not in pinned]
        forks = [fork for fork in _outsiders(home, families, needs) if fork.id not in pinned]
        if not (forks and with_forks and deleting):
            break
        roots = [family[0] for family in families] + forks
    live, refused, allowed = home.live_now(), [], []
    for family in families:
        if reason := why_in_use(home, family, live) or _why_needless(action, family[0]):
            refused.append((family[0], reason))
        else:
            allowed.append(family)
    if deleting:
        allowed, blocked = _forks_first(allowed, needs)
        refused += [(family[0], _NEEDED) for family in blocked]
    return Plan(
        action, allowed, refused, [] if action == "unarchive" else forks, [*pinned.values()]
    )


def _why_needless(action: Action, session: Session) -> str | None:
    if action == "archive" and session.archived:
        return "It is already archived."
    if action == "unarchive" and not session.archived:
        return "It is not archived."
    return None


def _families(home: IndexedHome, roots: list[Session]) -> list[Family]:
    """A session that was asked for along with its parent goes with the parent."""
    below = home.descendants(roots)
    families: dict[str, Family] = {}
    taken: set[str] = set()
    for root in sorted(roots, key=lambda root: -len(below[root.id])):
        if root.id not in taken:
            families[root.id] = [root, *below[root.id]]
            taken.update(session.id for session in families[root.id])
    return [families.pop(root.id) for root in roots if root.id in families]


def _outsiders(home: IndexedHome, families: list[Family], needs: Dependants) -> list[Session]:
    inside = {session.id for family in families for session in family}
    outside = {fork for each in inside for fork in needs.get(each, ())} - inside
    return [home.sessions[each] for each in sorted(outside) if each in home.sessions]


def _forks_first(waiting: list[Family], needs: Dependants) -> tuple[list[Family], list[Family]]:
    """Those that can go, in an order in which they can, and those that stay needed."""
    ordered: list[Family] = []
    gone: set[str] = set()
    while True:
        blocked = []
        for family in waiting:
            ids = {session.id for session in family}
            if all(fork in gone or fork in ids for each in ids for fork in needs.get(each, ())):
                ordered.append(family)
                gone |= ids
            else:
                blocked.append(family)
        if len(blocked) == len(waiting):
            return ordered, blocked
        waiting = blocked
