"""Sessions as units: peeking, redoing the passages whose rows changed, and reading them back."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from codex_browser.model import Entry, Home, Passage, Unit
from codex_browser.sources.base import Arrangement, Finder, Found, Outline, Reader
from codex_browser.sources.opencode.arranging import arrange, links
from codex_browser.sources.opencode.layout import database_paths
from codex_browser.sources.opencode.passages import (
    build_passages,
    locator_of,
    read_entries,
    stamp_of,
)
from codex_browser.sources.opencode.settings import Settings
from codex_browser.sources.opencode.stored import Header
from codex_browser.sources.opencode.stores import Stores, is_json


class OpenCodeReader(Reader):
    def __init__(self, home: Home, stores: Stores) -> None:
        self.home, self._stores = home, stores

    def peek(self, unit: Unit) -> Outline:
        try:
            with self._stores.session(unit) as session:
                header = session.header
        except OSError:  # it is listed all the same, and scanning it says what is wrong
            header = Header("", "", "", None, 0, unit.modified, False, {})
        return Outline(unit, unit.key, list(header))

    def scan(self, unit: Unit, earlier: Outline | None, found: Found) -> Outline:
        known = earlier.passages if earlier else ()
        with self._stores.session(unit) as session:
            header, stamps = session.header, session.stamps()
            # Where a passage ends depends on what follows, so the last unchanged one is redone.
            passages = list(known[: max(0, _count_unchanged(known, stamps) - 1)])
            start = known[len(passages)] if known else Passage(0, None, 1)
            done = sum(len(locator_of(passage).messages) for passage in passages)
            rest = dict(islice(stamps.items(), done, None))
            settings = Settings(header.directory)
            for passage, entries in build_passages(self.home.path, session, rest, start):
                window = settings.window(locator_of(passage).provider, passage.model)
                passages.append(passage._replace(window=window))
                if passage.number >= len(known) or _differs(known[passage.number], passages[-1]):
                    found(passages[-1], entries)
        needs, offers = links(passages)
        return Outline(unit, unit.key, list(header), passages, True, needs, offers)

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        (outline,) = own
        # An OpenCode that has a database no longer looks at the files.
        left_behind = is_json(outline.unit.path) and bool(database_paths(self.home.path))
        return arrange(outline, find, resumable=not left_behind)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        for passage in passages:
            # No transaction stays open for as long as the caller takes.
            with self._stores.session(unit) as session:
                entries = read_entries(self.home.path, session, passage)
            yield entries


def _count_unchanged(passages: Sequence[Passage], stamps: Mapping[str, object]) -> int:
    """How many of the first passages still have the same messages."""
    remaining = iter(stamps)
    for passage in passages:
        locator = locator_of(passage)
        if stamp_of(islice(remaining, len(locator.messages)), stamps) != locator.fingerprint:
            return passage.number
    return len(passages)


def _differs(old: Passage, new: Passage) -> bool:
    def facts(passage: Passage) -> object:
        place = passage.turn, passage.continues, passage.status, passage.cwd, passage.window
        return locator_of(passage).fingerprint, place

    return facts(old) != facts(new)
