"""A session's turns in one row: which were rewound, and which a fork only copied."""

from collections import defaultdict
from collections.abc import Sequence, Set

from msgspec import Struct

from codex_browser.model import Passage, Turn
from codex_browser.sources.base import Finder, Outline
from codex_browser.sources.claude.outlining import has_content, notes_of, roots_of, start_name
from codex_browser.sources.claude.transcript.notes import extent_of
from codex_browser.sources.claude.transcript.records import digest

Node = tuple[int, int]  # a file's position among the session's, and a turn of that file


class Origin(Struct, frozen=True):
    source: str | None = None
    copied_turns: int = 0  # of the first file, besides what comes before its first turn
    inferred: bool = False


def origin_of(first: Outline, find: Finder) -> Origin:
    notes = notes_of(first)
    if notes.other_id:
        return Origin() if notes.continued else Origin(notes.other_id, notes.copied_turns)
    # Some releases name no source. Records keep their uuids, which shows what is shared.
    roots = roots_of(notes, first.passages) if first.complete else ()
    relatives = [each for root in roots for each in find(start_name(root))]
    others = [each for each in relatives if each.session not in (None, first.session)]
    elders = [each for each in others if _is_elder(each, first)]
    if not elders:
        return Origin()
    source = max(elders, key=lambda elder: (_shared_turns(first, elder), -_opened(elder)))
    return Origin(source.session, _shared_turns(first, source), inferred=True)


def _opened(outline: Outline) -> float:
    return notes_of(outline).opened_at or 0


def _identity(passage: Passage) -> str | None:
    return extent_of(passage).likeness or passage.turn_id


def _first_passages(outline: Outline) -> list[Passage]:
    return [passage for passage in outline.passages if passage.turn and not passage.continues]


def _turn_ids(outline: Outline) -> set[str | None]:
    return set(map(_identity, _first_passages(outline)))


def _shared_turns(outline: Outline, other: Outline) -> int:
    ids = _turn_ids(other)
    return max((p.turn for p in _first_passages(outline) if _identity(p) in ids), default=0)


def _is_elder(one: Outline, other: Outline) -> bool:
    if (
        notes_of(other).root != notes_of(one).root
        and notes_of(other).root in notes_of(one).boundaries
    ):
        return True
    return _seniority(one, _turn_ids(other)) < _seniority(other, _turn_ids(one))


def _seniority(outline: Outline, shared: Set[str | None]) -> tuple[float, float, str]:
    """Where the times were copied too, the one that went its own way first counts as the source."""
    own = (p.started_at or 0 for p in _first_passages(outline) if _identity(p) not in shared)
    return _opened(outline), next(own, 0), outline.unit.key


def turns_of(files: Sequence[Outline], origin: Origin) -> list[Turn]:
    groups: dict[Node, list[Passage]] = defaultdict(list)
    for position, file in enumerate(files):
        for passage in file.passages:
            groups[position, passage.turn].append(passage)
    parents = {node: (node[0], extent_of(parts[0]).follows) for node, parts in groups.items()}
    live: set[Node] = set()
    node: Node | None = len(files) - 1, notes_of(files[-1]).live_turn
    while node:
        live.add(node)
        node = parents.get(node) if node[1] else _parent_of_file(files, node[0])
    _drop_replays(groups, live)
    turns: list[Turn] = []
    last: Node | None = None  # the one that ends the last of `turns`
    for node, passages in sorted(groups.items()):
        position, number = node
        unit = files[position].unit
        is_aside = extent_of(passages[0]).is_aside
        if is_aside and parents[node] == last and (node in live or turns[-1].undone):
            turns[-1] = turns[-1]._replace(passages=[*turns[-1].passages, *passages])
            last = node
        elif any(map(has_content, passages)):
            inherited = bool(origin.source) and not position and number <= origin.copied_turns
            turns.append(Turn(len(turns) + 1, unit, passages, inherited, node not in live))
            last = node
    return turns


def _drop_replays(groups: dict[Node, list[Passage]], live: set[Node]) -> None:
    """Without a terminal, early releases write the whole history again before each prompt."""
    originals: dict[str, Node] = {}
    on_branch = frozenset(live)
    for node, passages in sorted(groups.items()):
        if likeness := extent_of(passages[0]).likeness:
            original = originals.setdefault(likeness, node)
            if original != node and original not in on_branch:
                del groups[node]
                if node in on_branch:
                    live.add(original)


def _parent_of_file(files: Sequence[Outline], position: int) -> Node | None:
    """The turn of an earlier file from which this one goes on."""
    if not position:
        return None
    wanted = digest(notes_of(files[position]).root_parent)
    for earlier in reversed(range(position)):
        for passage in files[earlier].passages:
            if wanted in extent_of(passage).digests:
                return earlier, passage.turn
    return position - 1, notes_of(files[position - 1]).live_turn
