"""The work of indexing: some rollouts in, one segment out. It runs in any process."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import BinaryIO, NamedTuple

from codex_browser.index.catalogue import Rollout, Slotted, encode
from codex_browser.index.inversion import Inverter
from codex_browser.index.segment import SegmentFile
from codex_browser.index.words import searchable
from codex_browser.model import Entry, Passage
from codex_browser.sources.codex.rollout.header import Header
from codex_browser.sources.codex.rollout.records import open_rollout
from codex_browser.sources.codex.rollout.scan import scan

_FINGERPRINT_BYTES = 2**16


class Task(NamedTuple):
    rollout: Rollout
    header: Header
    first: int  # the number of the first passage in `tail`
    tail: list[Passage]


class Reading(NamedTuple):
    rollout: Rollout
    passages: list[Slotted]
    read_to: int
    fingerprint: int
    finished: bool
    problem: str | None = None


Job = tuple[SegmentFile | None, list[Reading]]


def read_tasks(tasks: Sequence[Task], folder: str, budget: int) -> Job:
    """Stops once the segment is full or `budget` bytes are read, even within a file."""
    readings = []
    with closing(Inverter()) as inverter:
        for task in tasks:
            readings.append(_try_reading(task, inverter, budget))
            budget -= readings[-1].read_to - task.rollout.read_to
            if budget <= 0 or inverter.full:
                break
        return inverter.write(folder) if inverter.slots else None, readings


def _try_reading(task: Task, inverter: Inverter, budget: int) -> Reading:
    rollout = task.rollout
    try:
        with open_rollout(rollout.file.path) as stream:
            return _read(task, stream, inverter, budget)
    except OSError as error:
        problem = f"Cannot read {rollout.file.path}: {error.strerror}."
        return Reading(rollout, [], rollout.read_to, rollout.fingerprint, True, problem)


def _read(task: Task, stream: BinaryIO, inverter: Inverter, budget: int) -> Reading:
    passages, known, finished = list(task.tail), len(task.tail), True
    slotted: dict[int, Slotted] = {}
    for position, passage, entries in scan(stream, task.header, passages):
        number, slot = task.first + position, inverter.add(_texts(entries))
        slotted[number] = Slotted(number, slot, passage.turn, passage.copied, encode(passage))
        # The next scan reads the last passage again, so stopping at that one gains nothing.
        spent = passage.end - task.rollout.read_to > budget or inverter.full
        if spent and position == len(passages) - 1 and position >= known:
            finished = False
            break
    read_to = passages[-1].end if passages else 0
    mark = 0 if task.rollout.file.compressed else fingerprint(stream, read_to)
    return Reading(task.rollout, list(slotted.values()), read_to, mark, finished)


def _texts(entries: Sequence[Entry]) -> dict[str, str]:
    texts = defaultdict(list)
    for entry in entries:
        for kind, text in searchable(entry):
            texts[kind].append(text)
    return {kind: "\n".join(parts) for kind, parts in texts.items()}


def fingerprint(stream: BinaryIO, end: int) -> int:
    """A checksum of both ends of what was read, to tell a file that grew from one rewritten."""
    span = min(end, _FINGERPRINT_BYTES)
    stream.seek(0)
    head = stream.read(span)
    stream.seek(end - span)
    return zlib.crc32(stream.read(span), zlib.crc32(head))
