"""Finds in a session's timeline the turns that wrote, or committed, the lines in question."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct

from codex_browser.changes.blame import Arrival, File
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.hunks import LineIndex
from codex_browser.changes.repository_paths import path_in_worktree
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline, names_of
from codex_browser.model import Turn

Role = Literal["wrote", "committed"]

# A run of lines with fewer letters than this, such as `return None`, could be anybody's.
_TELLING_LETTERS = 16
# How many places of a line that is there many times are tried.
_MOST_TWINS = 50
# Past this many characters times lines, only a command's whole lines are compared.
_MOST_SEARCHED = 10**8
# Git keeps whole seconds.
CLOCK_SLACK = 1


class DiffLine(Struct, frozen=True):
    """Where a line is in a turn's diff."""

    path: str
    position: int  # among the lines of the file's hunks


class Attribution(Struct, frozen=True):
    """Says that a turn wrote or committed a line, or made a commit."""

    turn: Turn
    role: Role
    arrival: Arrival
    exact: bool  # False where only the content links the turn to the line
    line: tuple[File, int] | None = None  # None for a commit as a whole
    shown_at: DiffLine | None = None


def changed_texts(hunks: str) -> set[str]:
    """Return the added and removed lines, stripped.

    Removed ones count because git and a patch can differ on which of two swapped lines moved.
    """
    return {line[1:].strip() for line in hunks.split("\n") if line.startswith(("+", "-"))}


def line_attributions(timeline: Timeline, file: File, root: str) -> Iterator[Attribution]:
    """Attribute each line in question that a turn changed. `root` is the repository's."""
    names = names_of(timeline, file.names)
    for number, step in enumerate(timeline.steps):
        if not step.turn or step.turn.inherited:
            continue
        matches = [
            *_in_commands(step, file),
            *_in_diffs(step, file, names),
            *_in_worktrees(step, file, root),
        ]
        if not matches:
            continue
        later = timeline.steps[number:]
        arrivals = {file.wanted[position] for position, _, _ in matches}
        possible = {
            arrival
            for arrival in arrivals
            if began_before(step.turn, arrival) or _made(later, arrival)
        }
        linked = {arrival for arrival in possible if _is_linked(later, arrival)}
        for position, role, shown_at in matches:
            arrival = file.wanted[position]
            if arrival in possible:
                is_seen = shown_at is not None and shown_at.path not in step.uncertain
                exact = is_seen and arrival in linked
                yield Attribution(step.turn, role, arrival, exact, (file, position), shown_at)


def commit_attributions(timeline: Timeline, commit: Arrival) -> Iterator[Attribution]:
    """Attribute a commit to the turn that made it, or made the one it is a rewritten copy of."""
    for step in timeline.turns:
        if not step.turn or step.turn.inherited:
            continue
        originals = {(made.subject, made.time) for made in step.commits}
        if _made([step], commit):
            yield Attribution(step.turn, "committed", commit, exact=True)
        elif (commit.subject, commit.authored) in originals:
            yield Attribution(step.turn, "committed", commit, exact=False)


def began_before(turn: Turn, arrival: Arrival) -> bool:
    """Return whether a turn began before the lines were committed, if they were."""
    return not arrival.commit or (turn.started_at or 0) <= arrival.time + CLOCK_SLACK


def _made(steps: Sequence[Step], arrival: Arrival) -> bool:
    """Return whether one of these steps made the commit that brought the lines in."""
    shas = [commit.sha for step in steps for commit in step.commits]
    announced = [sha for step in steps for sha in step.announced]
    return (arrival.commit or "").startswith((*shas, *announced))


def _is_linked(later: Sequence[Step], arrival: Arrival) -> bool:
    """Return whether the lines arrived in the session's own history, or right on top of it."""
    if _made(later, arrival):
        return True
    shas = [commit.sha for step in later for commit in step.commits]
    announced = (sha for step in later for sha in step.announced)
    if not all(any(whole.startswith(sha) for whole in shas) for sha in announced):
        return False  # it committed, and that commit is no more
    end = later[-1].after
    return end is not None and end.head == arrival.parent


def _in_diffs(step: Step, file: File, names: set[str]) -> Iterator[tuple[int, Role, DiffLine]]:
    """Find the lines in a turn's diffs of the file.

    Short of a snapshot, a line that is in no patch is only known to be in the turn's commit.
    """
    patches = [diff for diff in step.recorded if diff.path in names]
    patched = set().union(*(changed_texts(diff.hunks) for diff in patches))
    shown = [diff for diff in step.files if diff.path in names]
    rejected = [diff for diff in patches if step.after and diff.path in step.after.rejected]
    is_seen = not step.commits or (step.from_snapshots and not step.unseen_commands)
    for diff in (*shown, *rejected):
        for position, in_diff in _written(diff, file):
            role: Role = "wrote" if is_seen or file.lines[position] in patched else "committed"
            yield position, role, DiffLine(diff.path, in_diff if diff in shown else 0)


def _in_worktrees(step: Step, file: File, root: str) -> Iterator[tuple[int, Role, DiffLine]]:
    """Find the lines in patches to the file's twin in a worktree that the session went into."""
    endings = tuple(f"/{name}" for name in file.names)
    for diff in step.recorded:
        if diff.path.endswith(endings) and path_in_worktree(diff.path, root) in file.names:
            for position, in_diff in _written(diff, file):
                yield position, "wrote", DiffLine(diff.path, in_diff)


def _written(diff: FileDiff, file: File) -> Iterator[tuple[int, int]]:
    """Yield the position in the file, and in the diff, of each line in question that it changes.

    Each hunk is laid over the file where it fits best, so that a line that is there many times is
    told from its twins by its neighbours.
    """
    rows = enumerate(diff.hunks.split("\n"))
    for is_header, group in groupby(rows, lambda row: row[1].startswith("@@")):
        side = [(n, row) for n, row in group if row[:1] in (" ", file.sign)]
        texts = [row[1:].strip() for _, row in side]
        if is_header or file.wanted_texts.isdisjoint(texts):
            continue
        for start, place, length in _matching_runs(texts, file.index):
            for position, (in_diff, row) in enumerate(side[start : start + length], place):
                if row[0] == file.sign and position in file.wanted:
                    yield position, in_diff


def _matching_runs(texts: list[str], file: LineIndex) -> Iterator[tuple[int, int, int]]:
    """Yield the runs of `texts` that are in the file: their start in each, and their length."""
    if (place := file.nearest(texts, 0, 0)) is not None:
        yield 0, place, len(texts)
        return
    start = 0
    earliest = 0
    while start < len(texts):
        positions = file.positions.get(texts[start], [])
        first = bisect_left(positions, earliest)
        # The run's neighbours come first, then the lines that it may have been moved above.
        candidates = positions[first : first + _MOST_TWINS] + positions[: min(first, _MOST_TWINS)]
        lengths = [_run_length(texts, start, file.lines, place) for place in candidates]
        length = max(lengths, default=0)
        if length and is_telling(texts[start : start + length]):
            place = candidates[lengths.index(length)]
            yield start, place, length
            earliest = place + length
        start += max(length, 1)


def _run_length(texts: Sequence[str], start: int, lines: Sequence[str], place: int) -> int:
    longest = min(len(texts) - start, len(lines) - place)
    length = 0
    while length < longest and texts[start + length] == lines[place + length]:
        length += 1
    return length


def _in_commands(step: Step, file: File) -> Iterator[tuple[int, Role, None]]:
    """Find the lines that a shell command on the file spells out, as a here-document does."""
    for command in step.unseen_commands:
        if any(os.path.basename(name) in command.text for name in file.names):
            spelled = file.wanted_texts.intersection(map(str.strip, command.text.split("\n")))
            if len(command.text) * len(file.wanted_texts) <= _MOST_SEARCHED:
                spelled |= {text for text in file.wanted_texts if text in command.text}
            telling = {text for text in spelled if is_telling([text])}
            for position in file.wanted if telling else ():
                if file.lines[position] in telling:
                    yield position, "wrote", None


def is_telling(lines: Sequence[str]) -> bool:
    """Return whether the lines say enough to be told from anybody else's."""
    return len(re.sub(r"\W", "", "".join(lines))) >= _TELLING_LETTERS
