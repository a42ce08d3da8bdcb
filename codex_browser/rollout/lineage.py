"""Putting a session's turns in order across its files, its rollbacks and its fork's source."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from codex_browser.model import Passage, Turn
from codex_browser.rollout.files import differs, is_named_by_codex
from codex_browser.rollout.header import Header
from codex_browser.rollout.passages import outline, replay
from codex_browser.rollout.records import open_rollout


class Outline(NamedTuple):
    key: str
    path: str
    header: Header
    passages: Sequence[Passage]


class History(NamedTuple):
    turns: list[Turn]
    turns_before: dict[str, int]  # for each of the session's own files
    problem: str | None


def history(
    own: Sequence[Outline], current: Outline, find: Callable[[str], Outline | None]
) -> History:
    """`own` holds the session's files, oldest first; `current` is the one that Codex resumes."""
    originals = _originals(own)
    chain, problem = _chain(originals.get(current.key, current), find)
    cuts = {file.key: cut for file, cut in chain}
    own_keys = {file.key for file in own}
    turns: list[Turn] = []
    for file, cut in reversed(chain):
        if file.key not in own_keys:
            _extend(turns, file.path, list(_up_to(file, cut)), None, inherited=True)
    turns_before = {}
    for file in own:
        if file.key not in originals:
            turns_before[file.key] = len(turns)
            _extend(turns, file.path, file.passages, cuts.get(file.key, 0), inherited=False)
    for copy in own:
        if original := originals.get(copy.key):
            turns_before[copy.key] = turns_before[original.key]
            if _prompts(copy) != _prompts(original)[: len(_prompts(copy))]:
                problem = problem or differs(copy.path, original.path)
    return History(turns, turns_before, problem)


def _originals(own: Sequence[Outline]) -> dict[str, Outline]:
    """The fullest file for each copy that was given a new name, and so is told by its header."""
    originals: dict[str, Outline] = {}
    for renamed in (file for file in own if not is_named_by_codex(file.path)):
        copies = [file for file in own if file.header == renamed.header]
        fullest = max(copies, key=_fullness)
        originals |= {copy.key: fullest for copy in copies if copy is not fullest}
    return originals


def _fullness(file: Outline) -> tuple[int, bool]:
    return file.passages[-1].end if file.passages else 0, is_named_by_codex(file.path)


def _prompts(file: Outline) -> list[tuple[int, str | None]]:
    return [(passage.start, passage.headline) for passage in file.passages if passage.prompted]


def _chain(
    file: Outline, find: Callable[[str], Outline | None]
) -> tuple[list[tuple[Outline, int | None]], str | None]:
    """The files that the model's history runs through, newest first, and where it leaves each."""
    chain: list[tuple[Outline, int | None]] = [(file, None)]
    while key := file.header.base:
        if any(link.key == key for link, _ in chain):
            return chain, f"Its history runs in a circle through {key}."
        if (base := find(key)) is None:
            return chain, f"Its earlier turns were in {key}, which is gone."
        chain.append((base, file.header.base_end))
        file = base
    return chain, None


def _up_to(file: Outline, cut: int | None) -> Iterator[Passage]:
    """A source may have gone on since it was forked, even within a turn."""
    for passage in file.passages:
        if cut is None or passage.end <= cut:
            yield passage
        elif passage.opened < cut:
            ranges = [(start, min(end, cut)) for start, end in passage.ranges if start < cut]
            part = passage._replace(ranges=ranges, end=cut)
            try:
                with open_rollout(file.path) as stream:
                    builder = replay(stream, part)
            except OSError:  # moved meanwhile: the next update comes back here
                yield part
            else:
                yield outline(part, builder, builder.entries())


def _extend(
    turns: list[Turn], path: str, passages: Sequence[Passage], cut: int | None, inherited: bool
) -> None:
    for number, group in groupby(passages, key=lambda passage: passage.turn):
        parts = list(group)
        if number:
            undone = cut is not None and parts[0].opened >= cut
            turns.append(Turn(len(turns) + 1, path, parts, inherited or parts[0].copied, undone))
        if count := sum(passage.rolled_back for passage in parts):
            _roll_back(turns, count)


def _roll_back(turns: list[Turn], count: int) -> None:
    """Codex counts prompts, so a compaction or a `!command` after one goes with it."""
    for position in reversed(range(len(turns))):
        if count > 0 and not turns[position].undone:
            turns[position] = turns[position]._replace(undone=True)
            count -= turns[position].passages[0].prompted
