"""What an action on some sessions would take with it, and what it has to refuse."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from enum import StrEnum

from msgspec import Struct

from codex_browser.base import display
from codex_browser.base.display import first_few
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.manage.guards import Guards, why_hidden_by_wsl
from codex_browser.model import Session
from codex_browser.sources.abilities import Family
from codex_browser.sources.protocol import Ability, Source


class Action(StrEnum):
    RENAME = "rename"
    PIN = "pin"
    UNPIN = "unpin"
    TAG = "tag"
    UNTAG = "untag"
    ARCHIVE = "archive"
    UNARCHIVE = "unarchive"
    TRASH = "delete"
    RESTORE = "restore"
    ERASE = "erase"  # to delete for ever


Refusal = tuple[Session, str]
Dependants = Mapping[str, Set[str]]

NO_UNDO = "Checkpoints, and handoffs in the default vault, go too. There is no undo."
_NEEDED = "A fork still needs its history. Include the forks, or archive it."
_QUESTIONS = {
    Action.ARCHIVE: "Archive {}?",
    Action.UNARCHIVE: "Unarchive {}?",
    Action.TRASH: "Move {} to the trash?",
    Action.ERASE: "Delete {} for ever?",
}


class Plan(Struct, frozen=True):
    action: Action
    families: Sequence[Family] = ()  # a fork before its source
    refused: Sequence[Refusal] = ()
    forks: Sequence[Session] = ()  # outside the plan, and needing the history of those asked for
    pinned: Sequence[Session] = ()  # skipped, since they or their subagents are pinned
    warnings: Sequence[tuple[Session, str]] = ()  # what a delete loses, or leaves elsewhere
    skips_pinned: bool = False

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
        lines = []
        if self.pinned:
            count = display.plural(len(self.pinned), "pinned session")
            lines.append(f"Skipping {count}; unpin one, or act on it by itself:")
            lines += first_few([_line(session) for session in self.pinned])
        by_warning = defaultdict(list)
        for session, warning in self.warnings:
            by_warning[warning].append(_line(session))
        for warning, sessions in by_warning.items():
            lines += [f"{warning}:", *first_few(sessions)]
        return lines

    def details(self) -> list[str]:
        lines = first_few([_line(family[0]) for family in self.families]) + self.notes
        if self.refused:
            lines += [
                "Refused:",
                *first_few([f"{_line(s)}\n    {why}" for s, why in self.refused]),
            ]
        if self.forks:
            keeps = "; they keep working" if self.action == Action.ARCHIVE else ""
            lines.append(f"Forks that depend on this history{keeps}:")
            lines += first_few([_line(fork) for fork in self.forks])
        if self.action == Action.ERASE and self.families:
            lines.append(NO_UNDO)
        return lines


def _line(session: Session) -> str:
    return f"  {display.short_id(session.id)}  {display.one_line(session.title, 56)}"


def joined(action: Action, plans: Sequence[Plan]) -> Plan:
    """Join the plans for several homes into one."""
    return Plan(
        action,
        [family for plan in plans for family in plan.families],
        [refusal for plan in plans for refusal in plan.refused],
        [fork for plan in plans for fork in plan.forks],
        [session for plan in plans for session in plan.pinned],
        [warning for plan in plans for warning in plan.warnings],
        any(plan.skips_pinned for plan in plans),
    )


def make_plan(
    guards: Guards,
    action: Action,
    targets: Iterable[Session],
    with_forks: bool = False,
    bulk: bool = False,
) -> Plan:
    """Plan an action in one home. With `bulk`, pinned targets are skipped."""
    home = guards.home
    deleting = action in (Action.TRASH, Action.ERASE)
    if deleting and (reason := _why_not_deletable(home.source, action)):
        return Plan(action, refused=[(session, reason) for session in targets])
    needs = guards.forks()
    skips_pinned = bulk and action != Action.UNARCHIVE
    pinned: dict[str, Session] = {}
    refused: dict[str, Refusal] = {}
    roots = list(targets)
    while True:
        families = _families(home, roots)
        if skips_pinned:
            families = _without_pinned(guards, families, pinned, refused)
        outsiders = _outsiders(home, families, needs)
        forks = [fork for fork in outsiders if fork.id not in pinned and fork.id not in refused]
        if not (forks and with_forks and deleting):
            break
        roots = [family[0] for family in families] + forks
    why_open = guards.why_open(families)
    allowed = []
    for family in families:
        root = family[0]
        if reason := why_open.get(root.id) or _why_needless(action, root):
            refused[root.id] = (root, reason)
        else:
            allowed.append(family)
    warnings = []
    if deleting:
        allowed, blocked = _forks_first(allowed, needs)
        refused |= {family[0].id: (family[0], _NEEDED) for family in blocked}
        warnings = _warnings(guards, action, allowed)
    if action == Action.UNARCHIVE:
        forks = []
    return Plan(
        action,
        allowed,
        list(refused.values()),
        forks,
        list(pinned.values()),
        warnings,
        skips_pinned,
    )


def _why_not_deletable(source: Source, action: Action) -> str | None:
    """Return why no session of a home can be deleted in this way, if that is so."""
    if reason := source.why_unable(Ability.MANAGER) or why_hidden_by_wsl(source):
        return reason
    return source.why_no_trash if action == Action.TRASH else None


def _without_pinned(
    guards: Guards, families: list[Family], pinned: dict[str, Session], refused: dict[str, Refusal]
) -> list[Family]:
    """Return the families that have no pin. The others are added to `pinned` or `refused`."""
    free = []
    for family in families:
        root = family[0]
        try:
            if any(map(guards.is_pinned, family)):
                pinned[root.id] = root
            else:
                free.append(family)
        except BrowserError as error:
            refused[root.id] = (root, str(error))
    return free


def _warnings(guards: Guards, action: Action, families: list[Family]) -> list[tuple[Session, str]]:
    """Say where a deleted session stays, where else it goes from, and what an undo would lack."""
    warnings = []
    with guards.home.source.manager() as manager:
        for family in families:
            root = family[0]
            lines = [f"A copy stays in {place}" for place in guards.surviving_copies(root)]
            for other in guards.sharing([root]):
                lines.append(f"Also gone from {other.path}, which shares the file")
            if action == Action.TRASH and (lost := manager.not_restored(family)):
                lines.append(f"A restore will not bring back {lost}")
            warnings += [(root, line) for line in lines]
    return warnings


def _why_needless(action: Action, session: Session) -> str | None:
    if action == Action.ARCHIVE and session.archived:
        return "It is already archived."
    if action == Action.UNARCHIVE and not session.archived:
        return "It is not archived."
    return None


def _families(home: IndexedHome, roots: list[Session]) -> list[Family]:
    """Group the sessions into families. One that is named with its parent goes with the parent."""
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
    outside = {fork for session_id in inside for fork in needs.get(session_id, ())} - inside
    return [
        home.sessions[session_id] for session_id in sorted(outside) if session_id in home.sessions
    ]


def _forks_first(waiting: list[Family], needs: Dependants) -> tuple[list[Family], list[Family]]:
    """Return the families that can go, forks before their sources, and those still needed."""
    ordered: list[Family] = []
    gone: set[str] = set()
    while True:
        blocked = []
        for family in waiting:
            ids = {session.id for session in family}
            if all(
                fork in gone or fork in ids
                for session_id in ids
                for fork in needs.get(session_id, ())
            ):
                ordered.append(family)
                gone |= ids
            else:
                blocked.append(family)
        if len(blocked) == len(waiting):
            return ordered, blocked
        waiting = blocked
