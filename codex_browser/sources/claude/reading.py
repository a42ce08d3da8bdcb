"""Transcripts as outlines, turns and entries."""

from collections.abc import Iterator, Sequence

from codex_browser.model import Entry, Passage, Unit
from codex_browser.sources.base import Arrangement, Finder, Found, Outline, Reader
from codex_browser.sources.claude import outlining, summary
from codex_browser.sources.claude.transcript.notes import extent_of
from codex_browser.sources.claude.transcript.scan import replay
from codex_browser.sources.jsonl import open_jsonl


class ClaudeReader(Reader):
    def peek(self, unit: Unit) -> Outline:
        return outlining.peek(unit)

    def scan(self, unit: Unit, earlier: Outline | None, found: Found) -> Outline:
        return outlining.read_on(unit, earlier, found)

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        return summary.arrange(own, find)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        with open_jsonl(unit.path) as stream:
            for passage in passages:
                yield replay(stream, unit, extent_of(passage), {}).entries
