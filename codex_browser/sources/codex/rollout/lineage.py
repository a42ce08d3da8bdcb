"""Putting a session's turns in order across its files, its rollbacks and its fork's source."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from codex_browser.model import Passage, Turn, Unit
from codex_browser.sources.codex.rollout.files import differs, is_named_by_codex
from codex_browser.sources.codex.rollout.header import Header
from codex_browser.sources.codex.rollout.passages import extent_of, outline, replay
from codex_browser.sources.jsonl import open_jsonl


class Rollout(NamedTuple):
    unit: Unit
    header: Header
    passages: Sequence[Passage]


class History(NamedTuple):
    turns: list[Turn]
    problem: str | None


def history(
    own: Sequence[Rollout], current: Rollout, find: Callable[[str], Rollout | None]
) -> History:
    """`own` holds the session's files, oldest first; `current` is the one that Codex resumes."""
    originals = _originals(own)
    chain, problem = _chain(originals.get(current.unit.key, current), find)
    cuts = {file.unit.key: cut for file, cut in chain}
    own_keys = {file.unit.key for file in own}
    turns: list[Turn] = []
    for file, cut in reversed(chain):
        if file.unit.key not in own_keys:
            _extend(turns, file.unit, list(_up_to(file, cut)), None, inherited=True)
    for file in own:
        if file.unit.key not in originals:
            _extend(turns, file.unit, file.passages, cuts.get(file.unit.key, 0), inherited=False)
    for copy in own:
        original = originals.get(copy.unit.key)
        if original and _prompts(copy) != _prompts(original)[: len(_prompts(copy))]:
            problem = problem or differs(copy.unit.path, original.unit.path)
    return History(turns, problem)


def _originals(own: Sequence[Rollout]) -> dict[str, Rollout]:
    """The fullest file for each copy that was given a new name, and so is told by its header."""
    originals: dict[str, Rollout] = {}
    for renamed in (file for file in own if not is_named_by_codex(file.unit.path)):
        copies = [file for file in own if file.header == renamed.header]
        fullest = max(copies, key=_fullness)
        originals |= {copy.unit.key: fullest for copy in copies if copy is not fullest}
    return originals


def _fullness(file: Rollout) -> tuple[int, bool]:
    end = extent_of(file.passages[-1]).end if file.passages else 0
    return end, is_named_by_codex(file.unit.path)


def _prompts(file: Rollout) -> list[tuple[int, str | None]]:
    return [(extent_of(p).start, p.headline) for p in file.passages if p.prompted]


def _chain(
    file: Rollout, find: Callable[[str], Rollout | None]
) -> tuple[list[tuple[Rollout, int | None]], str | None]:
    """The files that the model's history runs through, newest first, and where it leaves each."""
    chain: list[tuple[Rollout, int | None]] = [(file, None)]
    while key := file.header.base:
        if any(link.unit.key == key for link, _ in chain):
            return chain, f"Its history runs in a circle through {key}."
        if (base := find(key)) is None:
            return chain, f"Its earlier turns were in {key}, which is gone."
        chain.append((base, file.header.base_end))
        file = base
    return chain, None


def _up_to(file: Rollout, cut: int | None) -> Iterator[Passage]:
    """A source may have gone on since it was forked, even within a turn."""
    for passage in file.passages:
        extent = extent_of(passage)
        if cut is None or extent.end <= cut:
            yield passage
        elif extent.opened < cut:
            ranges = [(start, min(end, cut)) for start, end in extent.ranges if start < cut]
            part = passage._replace(locator=extent._replace(ranges=ranges, end=cut))
            try:
                with open_jsonl(file.unit.path) as stream:
                    builder = replay(stream, part)
            except OSError:  # moved meanwhile: the next update comes back here
                yield part
            else:
                yield outline(part, builder, builder.entries())


def _extend(
    turns: list[Turn], unit: Unit, passages: Sequence[Passage], cut: int | None, inherited: bool
) -> None:
    for number, group in groupby(passages, key=lambda passage: passage.turn):
        parts = list(group)
        if number:
            undone = cut is not None and extent_of(parts[0]).opened >= cut
            turns.append(Turn(len(turns) + 1, unit, parts, inherited or parts[0].copied, undone))
        if count := sum(extent_of(passage).rolled_back for passage in parts):
            _roll_back(turns, count)


def _roll_back(turns: list[Turn], count: int) -> None:
    """Codex counts prompts, so a compaction or a `!command` after one goes with it."""
    for position in reversed(range(len(turns))):
        if count > 0 and not turns[position].undone:
            turns[position] = turns[position]._replace(undone=True)
            if turns[position].passages[0].prompted:
                count -= 1
