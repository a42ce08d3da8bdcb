"""Reading the passages that a search points at. The index keeps no copy of their text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from codex_browser.display import one_line
from codex_browser.index.catalogue import Rollout, open_catalogue
from codex_browser.index.corpus import Address
from codex_browser.index.matching import Matcher, Needle
from codex_browser.index.words import KINDS, fold, searchable
from codex_browser.model import Passage, Session, ToolCall
from codex_browser.sources.codex.rollout.passages import is_applied, read_passage
from codex_browser.sources.codex.rollout.skimming import hides_text, passage_bytes, shows

_REMEMBERED_PASSAGES = 48


class Hit(NamedTuple):
    turn: int | None  # None for a hit in the name
    kind: str
    snippet: str
    offset: int = 0  # where its passage starts in the turn's file
    entry: int = 0  # which entry of the passage it is in
    rating: int = 0


class Text(NamedTuple):
    entry: int
    kind: str
    text: str
    folded: str


class Excerpts:
    """Holds for one revision of the catalogue."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._read = lru_cache(_REMEMBERED_PASSAGES)(self._read_address)
        self.changed_files = cache(self._changed_files)

    def _changed_files(self) -> dict[str, str]:
        with open_catalogue(self._folder) as catalogue:
            return catalogue.changed_files()

    def _locate(self, addresses: Iterable[Address]) -> dict[Address, tuple[str, int, Passage]]:
        with open_catalogue(self._folder) as catalogue:
            return {each: found for each in addresses if (found := catalogue.passage_in(*each))}

    def _read_address(self, address: Address) -> tuple[int, int, list[Text]]:
        for path, turns_before, passage in self._locate([address]).values():
            return turns_before + passage.turn, passage.start, _texts(path, passage)
        return 0, 0, []

    def skim(self, addresses: Iterable[Address], needle: Needle) -> Iterator[Address]:
        """Those whose bytes show the needle. That is twenty times as fast as reading, but rough."""
        for address, (path, _, passage) in self._locate(addresses).items():
            if shows(passage_bytes(path, passage), needle.pieces):
                yield address

    def holds(self, addresses: Iterable[Address], needle: Needle, kinds: Sequence[str]) -> bool:
        for address, (path, _, passage) in self._locate(addresses).items():
            raw = passage_bytes(path, passage)
            if hides_text(raw) or shows(raw, needle.pieces):
                texts = self._read(address)[2]
                if any(text.kind in kinds and needle.is_in(text.folded) for text in texts):
                    return True
        return False

    def hit(self, address: Address, matcher: Matcher, kinds: Sequence[str]) -> Hit | None:
        turn, offset, texts = self._read(address)
        rated = [(matcher.rate(t.folded), t) for t in texts if t.kind in kinds]
        if not any(rating for rating, _ in rated):
            return None
        rating, best = max(rated, key=lambda pair: (pair[0], -KINDS.index(pair[1].kind)))
        return Hit(turn or None, best.kind, matcher.snippet(best.text), offset, best.entry, rating)

    def changes(self, session: Session, pattern: re.Pattern[str], limit: int) -> list[Hit]:
        """Where a session changed the files that a `file:` filter names."""
        with open_catalogue(self._folder) as catalogue:
            rollouts = catalogue.rollouts(session=session.id)
            stored = [(r, passage) for r in rollouts for passage in catalogue.passages(r.id)]
        hits = (
            hit
            for rollout, passage in stored
            if not passage.copied and (hit := _change(rollout, passage, pattern))
        )
        return list(islice(hits, limit))


def _change(rollout: Rollout, passage: Passage, pattern: re.Pattern[str]) -> Hit | None:
    if not (path := next((each for each in passage.changed if pattern.search(fold(each))), None)):
        return None
    snippet = f"{path.removeprefix(f'{passage.cwd}/')} · {passage.headline}".removesuffix(" · ")
    for number, entry in enumerate(read_passage(rollout.file.path, passage)):
        changes = entry.changes if isinstance(entry, ToolCall) and entry.applied else ()
        if any(path in (change.path, change.old_path) for change in changes):
            turn = rollout.turns_before + passage.turn
            return Hit(turn, "patch", one_line(snippet), passage.start, number)
    return None


def _texts(path: str, passage: Passage) -> list[Text]:
    return [
        Text(number, kind, text, fold(text))
        for number, entry in enumerate(read_passage(path, passage))
        for kind, text in searchable(entry)
    ]
