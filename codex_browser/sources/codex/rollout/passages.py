"""A passage's outline from its entries, and its entries back from its byte ranges."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import BinaryIO, NamedTuple

from codex_browser.model import Entry, Passage, Usage, by_rate
from codex_browser.sources import titles
from codex_browser.sources.codex.rollout.builder import Builder
from codex_browser.sources.codex.rollout.prompts import request_line
from codex_browser.sources.codex.rollout.records import read_records
from codex_browser.sources.codex.rollout.tokens import Totals
from codex_browser.sources.passages import describe


class Extent(NamedTuple):
    """A passage's locator: where its bytes are, and what scanning and arranging need of it."""

    ranges: Sequence[Sequence[int]]  # with results that arrived during later passages
    end: int
    opened: int  # offset of its first record that is more than a preamble
    written_at: float | None = None  # its last activity: opening or renaming a session is none
    totals_before: Totals | None = None  # Codex's running totals of tokens
    totals: Totals | None = None
    running: Sequence[str] = ()  # calls whose results may yet arrive
    rolled_back: int = 0
    renamed: Sequence[str] = ()  # a session's id and its new name

    @property
    def start(self) -> int:
        return self.ranges[0][0]


def extent_of(passage: Passage) -> Extent:
    return Extent._make(passage.locator)


def replay(stream: BinaryIO, passage: Passage) -> Builder:
    builder = Builder(passage.cwd, passage.continues)
    for start, end in extent_of(passage).ranges:
        for record in read_records(stream, start, end):
            builder.feed(record)
    return builder


def outline(passage: Passage, builder: Builder, entries: Sequence[Entry]) -> Passage:
    """Fill in what the contents say about a passage whose place is already known."""
    extent, totals = extent_of(passage), builder.tokens.totals()
    model = builder.model or passage.model
    requests = builder.tokens.requests(extent.totals_before)
    usage = by_rate(Usage(model, given, cached, output) for given, cached, output in requests)
    # Before turns had records of their own, an answer was the only sign of an end.
    done = passage.turn_id is None and builder.answered
    return describe(passage, entries)._replace(
        locator=extent._replace(
            totals=totals or extent.totals_before,
            running=builder.tools.running(),
            rolled_back=builder.rolled_back,
            renamed=builder.renamed,
        ),
        headline=_headline(builder, entries),
        prompted=builder.prompted,
        status=builder.outcome or ("completed" if done else "unfinished"),
        cwd=builder.cwd,
        model=model,
        tokens=builder.tokens.context,
        peak_tokens=builder.tokens.peak,
        window=builder.tokens.window or passage.window,
        usage=usage,
        limits=builder.tokens.limits(),
        goal=builder.goal,
        skipped=builder.skipped,
    )


def _headline(builder: Builder, entries: Sequence[Entry]) -> str:
    return titles.headline(entries, partial(request_line, attachments=builder.attachments))


def first_prompt(stream: BinaryIO) -> str:
    """A headline from the first lines alone, for a file that has not been read yet."""
    builder = Builder(None)
    for record in islice(read_records(stream), 30):
        builder.feed(record)
        if builder.prompted:
            break
    return _headline(builder, builder.entries())
