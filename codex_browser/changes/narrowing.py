"""A session cut down to what bears on some files, so that its timeline is quick however long."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from codex_browser.base.paths import pure_path
from codex_browser.changes.blame import Arrival
from codex_browser.changes.claims import began_before
from codex_browser.model import Entry, Passage, ToolCall, Transcript, Turn, Unit
from codex_browser.model.transcript import Reader

# Shell commands that edit or commit without saying so are looked for in this many passages.
_LATEST_PASSAGES = 40


def narrowed(
    whole: Transcript, read: Reader, paths: Iterable[str], until: Arrival, kept: Collection[int]
) -> Transcript:
    """It ends when the lines arrived. Patches to other files are left out.

    The turns whose numbers are in `kept` are read whatever they changed.
    """
    turns = whole.turns[: max((t.number for t in whole.turns if _matters(t, until)), default=0)]
    passages = [(turn.unit, passage) for turn in turns for passage in turn.passages]
    latest = {(unit.key, passage.number) for unit, passage in passages[-_LATEST_PASSAGES:]}
    for turn in turns:
        if turn.number in kept:
            latest.update((turn.unit.key, passage.number) for passage in turn.passages)
    names = _with_former_names(passages, read, set(map(_name, paths)))

    def is_needed(unit: Unit, passage: Passage) -> bool:
        is_latest = (unit.key, passage.number) in latest
        return is_latest or bool(passage.commits) or _touches(passage, names)

    def read_needed(unit: Unit, wanted: Sequence[Passage]) -> Iterator[list[Entry]]:
        needed = read(unit, [passage for passage in wanted if is_needed(unit, passage)])
        for passage in wanted:
            entries = next(needed) if is_needed(unit, passage) else []
            yield [_with_changes_to(names, entry) for entry in entries]

    return Transcript(whole.agent, whole.session, turns, read_needed)


def is_read_whole(transcript: Transcript) -> bool:
    """Return whether a narrowed transcript is short enough to have kept all its commands."""
    return len(transcript.passages) <= _LATEST_PASSAGES


def _matters(turn: Turn, arrival: Arrival) -> bool:
    return began_before(turn, arrival) or (arrival.commit or "").startswith(tuple(turn.commits))


def _name(path: str) -> str:
    """The folder is left aside, as the repository may have been somewhere else."""
    return pure_path(path).name


def _touches(passage: Passage, names: set[str]) -> bool:
    return not names.isdisjoint(map(_name, passage.changed))


def _with_former_names(
    passages: Sequence[tuple[Unit, Passage]], read: Reader, names: set[str]
) -> set[str]:
    for unit, passage in reversed(passages):
        if len(passage.changed) > 1 and _touches(passage, names):
            calls = [each for each in next(read(unit, [passage])) if isinstance(each, ToolCall)]
            for change in reversed([change for call in calls for change in call.changes]):
                if change.old_path and _name(change.path) in names:
                    names = names | {_name(change.old_path)}
    return names


def _with_changes_to(names: set[str], entry: Entry) -> Entry:
    if not isinstance(entry, ToolCall):
        return entry
    return entry._replace(changes=[each for each in entry.changes if _name(each.path) in names])
