"""Hits and their snippets, read from the sessions' files. The index keeps no copy of the text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby, islice

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import one_line
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.model import Passage, Session, ToolCall
from codex_browser.search.corpus import Corpus
from codex_browser.search.matching import Matcher, Needle
from codex_browser.search.schema import Address
from codex_browser.search.tokenizer import KINDS, fold, searchable

_REMEMBERED_PASSAGES = 48
_SKIMMED_AT_ONCE = 8


class Hit(Struct, frozen=True):
    turn: int | None  # None for a hit in the name
    kind: str
    snippet: str
    passage: int | None = None  # its number, as `Transcript.spot` takes it
    entry: int = 0  # which entry of the passage it is in
    rating: int = 0


class Text(Struct, frozen=True):
    turn: int | None
    entry: int
    kind: str
    text: str
    folded: str


class Excerpts:
    """Reads the passages that a search points at, and caches the latest."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._texts = lru_cache(_REMEMBERED_PASSAGES)(partial(_texts, corpus))

    def holding(self, keys: Iterable[int], needle: Needle, kinds: Sequence[str]) -> Iterator[int]:
        """Yield the keys of the passages that have the needle."""
        remaining = iter(keys)
        while batch := list(islice(remaining, _SKIMMED_AT_ONCE)):
            for key in self._skim(batch, needle):
                if any(t.kind in kinds and needle.is_in(t.folded) for t in self._texts(key)):
                    yield key

    def _skim(self, keys: Sequence[int], needle: Needle) -> list[int]:
        likely = set()
        addresses = map(Address.of, sorted(keys))
        for first, run in groupby(addresses, key=lambda address: replace(address, number=0)):
            numbers = [address.number for address in run]
            kept = self._corpus.homes[first.home].skim(first.unit, numbers, needle.pieces)
            likely |= {first.key + number for number in kept}
        return [key for key in keys if key in likely]

    def hits(
        self, keys: Iterable[int], matcher: Matcher, kinds: Sequence[str], limit: int
    ) -> list[Hit]:
        """Return the best place in each passage that has one, up to `limit`."""
        hits = (self._hit(key, matcher, kinds) for key in keys)
        return list(islice(filter(None, hits), limit))

    def _hit(self, key: int, matcher: Matcher, kinds: Sequence[str]) -> Hit | None:
        texts = [t for t in self._texts(key) if t.kind in kinds]
        rated = [(matcher.rate_folded(t.folded, t.text), t) for t in texts]
        if not any(rating for rating, _ in rated):
            return None
        rating, best = max(rated, key=lambda pair: (pair[0], -KINDS.index(pair[1].kind)))
        snippet = matcher.snippet(best.text)
        return Hit(best.turn, best.kind, snippet, Address.of(key).number, best.entry, rating)

    def changes(self, session: Session, pattern: re.Pattern[str], limit: int) -> list[Hit]:
        """Return the places where a session changed the files that a `file:` filter names."""
        index = self._corpus.homes[self._corpus.home_number(session)]
        with open_catalogue(index.home) as tables:
            units = tables.units(session=session.id)
            own = []
            for unit in units:
                passages = tables.outline(unit).passages
                own += [(unit.id, passage) for passage in passages if not passage.copied]
        hits = (_change(index, unit, passage, pattern) for unit, passage in own)
        return list(islice(filter(None, hits), limit))


def _change(
    index: IndexedHome, unit: int, passage: Passage, pattern: re.Pattern[str]
) -> Hit | None:
    path = next((changed for changed in passage.changed if pattern.search(fold(changed))), None)
    excerpt = index.read(unit, passage.number) if path else None
    if not (path and excerpt and excerpt.position):
        return None
    snippet = f"{path.removeprefix(f'{passage.cwd}/')} · {passage.headline}".removesuffix(" · ")
    for number, entry in enumerate(excerpt.entries):
        changes = entry.changes if isinstance(entry, ToolCall) and entry.applied else ()
        if any(path in (change.path, change.old_path) for change in changes):
            return Hit(excerpt.position.turn, "patch", one_line(snippet), passage.number, number)
    return None


def _texts(corpus: Corpus, key: int) -> list[Text]:
    address = Address.of(key)
    excerpt = corpus.homes[address.home].read(address.unit, address.number)
    if excerpt is None:
        return []
    turn = excerpt.position.turn if excerpt.position else None
    return [
        Text(turn, number, kind, text, fold(text))
        for number, entry in enumerate(excerpt.entries)
        for kind, text in searchable(entry)
    ]
