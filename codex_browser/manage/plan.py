"""What an action on some sessions would take with it, and what it has to refuse."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from codex_browser import display
from codex_browser.index.catalogue import open_catalogue
from codex_browser.index.library import Library
from codex_browser.model import Session
from codex_browser.sources.codex.locks import live_sessions
from codex_browser.sources.codex.rollout.files import find_rollouts, thread_in_name
from codex_browser.sources.codex.rollout.header import read_header
from codex_browser.sources.codex.rollout.records import open_rollout

Action = Literal["archive", "unarchive", "delete", "erase"]  # "erase" is to delete for ever
Family = Sequence[Session]  # a session, then its subagents
Refusal = tuple[Session, str]

IN_USE = "Codex has it open. Quit that Codex first."
_QUESTIONS = {
    "archive": "Archive {}?", "unarchive": "Unarchive {}?", "delete": "Move {} to the trash?",
    "erase": "Delete {} for ever?",
}  # fmt: skip


class Plan(NamedTuple):
    action: Action
    families: list[Family]  # a fork before its source
    refused: list[Refusal]
    forks: list[Session]  # outside the plan, with history in the files of those asked for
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
        return [heading, *_first_few([_line(session) for session in self.pinned])]

    def details(self) -> list[str]:
        lines = _first_few([_line(family[0]) for family in self.families]) + self.notes
        if self.refused:
            lines += [
                "Refused:",
                *_first_few([f"{_line(s)}\n    {why}" for s, why in self.refused]),
            ]
        if self.forks:
            keeps = "; they keep working" if self.action == "archive" else ""
            lines.append(f"Forks that depend on this history{keeps}:")
            lines += _first_few([_line(fork) for fork in self.forks])
        if self.action == "erase" and self.families:
            lines.append(
                "Checkpoints, and handoffs in the default vault, go too. There is no undo."
            )
        return lines


def _first_few(lines: list[str], most: int = 8) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"  … and {len(lines) - most:,} more"]


def _line(session: Session) -> str:
    return f"  {display.short_id(session.id)}  {display.one_line(session.title, 56)}"


def dependants(library: Library) -> dict[str, set[str]]:
    """For each session, the others whose history is partly in its files."""
    with open_catalogue(library.home.cache) as catalogue:
        rollouts = catalogue.rollouts()
    owners, found = {rollout.key: rollout.session for rollout in rollouts}, defaultdict(set)
    for rollout in rollouts:
        if (owner := owners.get(rollout.base or "", rollout.session)) != rollout.session:
            found[owner].add(rollout.session)
    # The index lags while it is being built, and on a full disk.
    for key, file in find_rollouts(library.home.path).items():
        if key not in owners:
            fork = thread_in_name(file.path)
            with suppress(OSError), open_rollout(file.path) as stream:
                if (owner := owners.get(read_header(stream, file.path).base or "", fork)) != fork:
                    found[owner].add(fork)
    return found


def make_plan(
    library: Library,
    action: Action,
    targets: Iterable[Session],
    with_forks: bool = False,
    bulk: bool = False,
) -> Plan:
    """`bulk` targets come from a query or from marked rows, and pinned ones among them stay."""
    needs, deleting = dependants(library), action in ("delete", "erase")
    pinned: dict[str, Session] = {}
    roots = list(targets)
    while True:
        families = _families(library, roots)
        if bulk and action != "unarchive":
            pinned |= {f[0].id: f[0] for f in families if any(session.pinned for session in f)}
            families = [family for family in families if family[0].id not in pinned]
        forks = [fork for fork in _outsiders(library, families, needs) if fork.id not in pinned]
        if not (forks and with_forks and deleting):
            break
        roots = [family[0] for family in families] + forks
    skipped = list(pinned.values())
    live, refused, kept = live_sessions(library.home), [], []
    for family in families:
        if any(session.id in live for session in family):
            refused.append((family[0], IN_USE))
        elif not deleting and family[0].archived == (action == "archive"):
            refused.append(
                (family[0], f"It is {'already' if family[0].archived else 'not'} archived.")
            )
        else:
            kept.append(family)
    if not deleting:
        return Plan(action, kept, refused, forks if action == "archive" else [], skipped)
    ordered, blocked = _forks_first(kept, needs)
    needed = "A fork still needs its history. Include the forks, or archive it."
    refused += [(family[0], needed) for family in blocked]
    return Plan(action, ordered, refused, forks, skipped)


def _families(library: Library, roots: list[Session]) -> list[Family]:
    """A session that was asked for along with its parent goes with the parent."""
    below = library.descendants(roots)
    families: dict[str, Family] = {}
    taken: set[str] = set()
    for root in sorted(roots, key=lambda root: -len(below[root.id])):
        if root.id not in taken:
            families[root.id] = [root, *below[root.id]]
            taken.update(session.id for session in families[root.id])
    return [families.pop(root.id) for root in roots if root.id in families]


def _outsiders(
    library: Library, families: list[Family], needs: dict[str, set[str]]
) -> list[Session]:
    inside = {session.id for family in families for session in family}
    outside = {fork for each in inside for fork in needs.get(each, ())} - inside
    return [library.sessions[each] for each in sorted(outside) if each in library.sessions]


def _forks_first(
    waiting: list[Family], needs: dict[str, set[str]]
) -> tuple[list[Family], list[Family]]:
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
