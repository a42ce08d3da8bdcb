"""A list is painted from the catalogue, so it can spare loading each agent's parser."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

from codex_browser.model import Entry, Passage, Unit
from codex_browser.sources.base import Arrangement, Finder, Found, Outline, Reader, Source


class LazySource(Source):
    @abstractmethod
    def load_reader(self) -> Reader:
        """Called on first use. It imports the parser itself, so that opening a home does not."""

    @cached_property
    def _reader(self) -> Reader:
        return self.load_reader()

    def peek(self, unit: Unit) -> Outline:
        return self._reader.peek(unit)

    def scan(self, unit: Unit, earlier: Outline | None, found: Found) -> Outline:
        return self._reader.scan(unit, earlier, found)

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        return self._reader.arrange(own, find)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        return self._reader.read(unit, passages)

    def skim(self, unit: Unit, passages: Sequence[Passage], words: Sequence[str]) -> list[Passage]:
        return self._reader.skim(unit, passages, words)
