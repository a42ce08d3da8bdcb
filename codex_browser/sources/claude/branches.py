"""Putting a session's tree of turns into one row: which were rewound, and which are only copies."""

from collections import defaultdict
from collections.abc import Sequence, Set

from msgspec import Struct

from codex_browser.model import Passage, Turn, count_once
from codex_browser.sources.claude.scanner import Notes, extent_of, has_content, notes_of
from codex_browser.sources.passages import digest
from codex_browser.sources.protocol import Finder, Outline

Node = tuple[int, int]  # a file's position among the session's, and a turn of that file


class Origin(Struct, frozen=True):
    """The session that a fork was copied from."""

    source: str | None = None
    copied_turns: int = 0  # of the first file, besides what comes before its first turn
    inferred: bool = False


def start_name(uuid: str) -> str:
    """Return the name that a file offers if a fork of it could start with this record."""
    return f"start:{uuid}"


def roots_of(notes: Notes, passages: Sequence[Passage]) -> list[str]:
    """Return what a file's start shares with its relatives, unless it names its source."""
    if notes.other_id:
        return []
    likeness = next((extent_of(passage).likeness for passage in passages if passage.turn), "")
    return [root for root in (notes.root, likeness) if root]


def origin_of(first: Outline, find: Finder) -> Origin:
    notes = notes_of(first)
    if notes.other_id:
        return Origin() if notes.continued else Origin(notes.other_id, notes.copied_turns)
    if not first.complete:
        return Origin()
    # Some releases name no source. Records keep their uuids, which shows what is shared.
    elders = []
    for root in roots_of(notes, first.passages):
        for relative in find(start_name(root)):
            if relative.session not in (None, first.session) and _is_elder(relative, first):
                elders.append(relative)
    if not elders:
        return Origin()
    source = max(elders, key=lambda elder: (_shared_turns(first, elder), -_opened_at(elder)))
    return Origin(source.session, _shared_turns(first, source), inferred=True)


def _opened_at(outline: Outline) -> float:
    return notes_of(outline).opened_at or 0


def _identity(passage: Passage) -> str | None:
    return extent_of(passage).likeness or passage.turn_id


def _turn_starts(outline: Outline) -> list[Passage]:
    return [passage for passage in outline.passages if passage.turn and not passage.continues]


def _identities(outline: Outline) -> set[str | None]:
    return set(map(_identity, _turn_starts(outline))) - {None}


def _shared_turns(outline: Outline, other: Outline) -> int:
    """Return the number of the last turn that the other file has too."""
    theirs = _identities(other)
    shared = [start.turn for start in _turn_starts(outline) if _identity(start) in theirs]
    return max(shared, default=0)


def _is_elder(one: Outline, other: Outline) -> bool:
    notes = notes_of(one)
    other_root = notes_of(other).root
    if other_root != notes.root and other_root in notes.boundaries:
        return True
    return _seniority(one, _identities(other)) < _seniority(other, _identities(one))


def _seniority(outline: Outline, shared: Set[str | None]) -> tuple[float, float, str]:
    """Return a key that sorts a source first. Of two as old, it is the first to go its own way."""
    own = [start for start in _turn_starts(outline) if _identity(start) not in shared]
    parted_at = own[0].started_at if own else None
    return _opened_at(outline), parted_at or 0, outline.unit.key


def turns_of(files: Sequence[Outline], origin: Origin) -> list[Turn]:
    """Return a session's turns in the order in which they started."""
    groups: dict[Node, list[Passage]] = {}
    exits: dict[Node, int] = {}
    for position, file in enumerate(files):
        groups[position, 0] = []
        for passage in file.passages:
            groups.setdefault((position, passage.turn), []).append(passage)
        for number, offset in notes_of(file).exits:
            exits[position, number] = offset
    parents = {}
    for (position, number), passages in groups.items():
        if number:
            parents[position, number] = (position, extent_of(passages[0]).follows)
        elif position:
            parents[position, number] = _parent_of_file(files, position)
    undone = _rewound(groups, parents, exits)
    _drop_replays(groups, undone)
    turns: list[Turn] = []
    last: Node | None = None  # the one that ends the last of `turns`
    for node, passages in sorted(groups.items()):
        position, number = node
        is_aside = bool(number) and extent_of(passages[0]).is_aside
        if is_aside and parents[node] == last and (node not in undone or turns[-1].undone):
            turns[-1] = turns[-1]._replace(passages=[*turns[-1].passages, *passages])
            last = node
        elif any(map(has_content, passages)):
            inherited = bool(origin.source) and not position and number <= origin.copied_turns
            unit = files[position].unit
            turns.append(Turn(len(turns) + 1, unit, passages, inherited, node in undone))
            last = node
    return turns


def _rewound(
    groups: dict[Node, list[Passage]], parents: dict[Node, Node], exits: dict[Node, int]
) -> set[Node]:
    """Return the turns that a rewind undid.

    A rewind and a second terminal both start a branch beside an older one. After a rewind nothing
    more is written to the older branch, while the first terminal goes on with it or exits from it.
    `exits` has the offset at which a process last exited from a turn.
    """
    children: dict[Node, list[Node]] = defaultdict(list)
    for node in sorted(parents):
        children[parents[node]].append(node)
    forks = [branches for branches in children.values() if len(branches) > 1]
    if not forks:
        return set()
    # For each turn with all that follows it: the file and offset of the last sign of life.
    ends: dict[Node, tuple[int, int]] = {}
    for node in sorted(groups, reverse=True):
        offset = exits.get(node, 0)
        for passage in groups[node]:
            offset = max(offset, extent_of(passage).last_message_at)
        ends[node] = max([(node[0], offset), *(ends[child] for child in children[node])])
    undone = set()
    for branches in forks:
        surviving: list[Node] = []
        for branch in branches:
            position, number = branch
            offset = extent_of(groups[branch][0]).ranges[0][0] if number else 0
            ended = [older for older in surviving if ends[older] < (position, offset)]
            if ended:
                replaced = max(ended, key=ends.__getitem__)
                surviving.remove(replaced)
                undone.add(replaced)
            surviving.append(branch)
    for node in sorted(parents):
        if parents[node] in undone:
            undone.add(node)
    return undone


def _drop_replays(groups: dict[Node, list[Passage]], undone: set[Node]) -> None:
    """Drop the history that early releases, without a terminal, write again before each prompt."""
    originals: dict[str, Node] = {}
    off_branch = frozenset(undone)
    for node, passages in sorted(groups.items()):
        if passages and (likeness := extent_of(passages[0]).likeness):
            original = originals.setdefault(likeness, node)
            if original != node and original in off_branch:
                del groups[node]
                if node not in off_branch:
                    undone.discard(original)


def _parent_of_file(files: Sequence[Outline], position: int) -> Node:
    """Return the turn of an earlier file from which this one goes on."""
    wanted = digest(notes_of(files[position]).root_parent)
    for earlier in reversed(range(position)):
        for passage in files[earlier].passages:
            if wanted in extent_of(passage).digests:
                return earlier, passage.turn
    return position - 1, notes_of(files[position - 1]).live_turn


def without_parents_work(turns: Sequence[Turn], parent: Sequence[Passage]) -> list[Turn]:
    """Count none of the requests that a subagent copied, and mark whole copied turns inherited."""
    parent_turns = {passage.turn_id for passage in parent if passage.turn_id}
    own: list[Turn] = []
    for written, turn in zip(turns, count_once(turns, parent), strict=True):
        is_copy = not turn.usage and (bool(written.usage) or turn.id in parent_turns)
        if is_copy and not turn.passages[0].turn:  # only the reply that started the subagent
            continue
        own.append(turn._replace(number=len(own) + 1, inherited=is_copy))
    return own
