"""Rewriting segments: many small ones as one, and any without its removed passages."""

import os
from array import array
from collections import defaultdict
from contextlib import suppress
from itertools import count

from codex_browser.index.catalogue import open_catalogue
from codex_browser.index.segment import (
    MAX_SLOTS,
    SUFFIX,
    Segment,
    SegmentFile,
    SlotsByWord,
    write_segment,
)
from codex_browser.index.words import KINDS

MERGE_COUNT = 8
# Larger segments are left alone, which keeps a merge short and its memory small.
MERGE_BYTES = 2**19

Living = tuple[SegmentFile, list[int]]


def tidy(folder: str, erase: bool = False) -> None:
    """With `erase`, no file keeps a word that only removed passages had."""
    with open_catalogue(folder) as catalogue:
        segments = [
            (file, [slot for slot, place in enumerate(memoryview(places).cast("Q")) if place])
            for file, places in catalogue.segments()
        ]
    by_size: defaultdict[int, list[Living]] = defaultdict(list)
    for file, living in segments:
        small = file.size < MERGE_BYTES and file.slots < MAX_SLOTS // MERGE_COUNT
        if len(living) < file.slots * (1 if erase else 0.5):
            _merge(folder, [(file, living)])
        elif small:
            peers = by_size[file.size.bit_length() // 3]
            peers.append((file, living))
            if len(peers) == MERGE_COUNT:
                _merge(folder, peers)
                peers.clear()
    _remove_strays(folder)


def _merge(folder: str, segments: list[Living]) -> None:
    numbers = count()
    moves = {file: dict(zip(living, numbers, strict=False)) for file, living in segments}
    sources = [
        (Segment(os.path.join(folder, f.name), f.slots), moved) for f, moved in moves.items()
    ]

    def words(kind: str) -> SlotsByWord:
        slots_of: defaultdict[bytes, bytes] = defaultdict(bytes)
        for segment, moved in sources:
            for word, slots in segment.sections[kind].items():
                if kept := [moved[slot] for slot in slots if slot in moved]:
                    slots_of[word] += array("H", kept).tobytes()
        return slots_of

    merged = write_segment(folder, map(words, KINDS), next(numbers))
    with open_catalogue(folder, writing=True) as catalogue:
        catalogue.add_segment(merged)
        for file, moved in moves.items():
            catalogue.move_slots(file.name, merged.name, moved)
        catalogue.recount([merged.name, *(file.name for file in moves)])


def _remove_strays(folder: str) -> None:
    """Segments that were replaced, and whatever a killed process left half written."""
    with open_catalogue(folder) as catalogue:
        kept = {file.name for file, _ in catalogue.segments()}
    for name in set(os.listdir(folder)) - kept:
        if name.endswith((SUFFIX, ".tmp")):
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, name))
