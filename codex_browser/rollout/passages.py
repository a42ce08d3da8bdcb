"""A passage's outline from its entries, and its entries back from its byte ranges."""

from collections.abc import Sequence
from itertools import islice
from typing import BinaryIO

from codex_browser.checks import status_of
from codex_browser.display import one_line
from codex_browser.model import Entry, Passage, ToolCall
from codex_browser.rollout.builder import Builder
from codex_browser.rollout.records import open_rollout, read_records
from codex_browser.rollout.titles import headline


def replay(stream: BinaryIO, passage: Passage) -> Builder:
    builder = Builder(passage.cwd, passage.continues)
    for start, end in passage.ranges:
        for record in read_records(stream, start, end):
            builder.feed(record)
    return builder


def read_passage(path: str, passage: Passage) -> list[Entry]:
    """Nothing, if the file was just moved: the index is about to say where to."""
    try:
        with open_rollout(path) as stream:
            return replay(stream, passage).entries()
    except OSError:
        return []


def outline(passage: Passage, builder: Builder, entries: Sequence[Entry]) -> Passage:
    """Fill in what the contents say about a passage whose place is already known."""
    calls = [entry for entry in entries if isinstance(entry, ToolCall)]
    largest = max(calls, key=lambda call: len(call.output), default=None)
    applied = (change for call in calls if is_applied(call) for change in call.changes)
    changed = {path for change in applied for path in (change.path, change.old_path) if path}
    # Before turns had records of their own, an answer was the only sign of an end.
    done = passage.turn_id is None and builder.answered
    return passage._replace(
        headline=headline(entries, builder.attachments),
        prompted=builder.prompted,
        status=builder.outcome or ("completed" if done else "unfinished"),
        cwd=builder.cwd,
        model=builder.model or passage.model,
        tokens=builder.tokens.context,
        peak_tokens=builder.tokens.peak,
        window=builder.tokens.window or passage.window,
        billed=builder.tokens.billed(),
        limits=builder.tokens.limits(),
        compactions=builder.compactions,
        rolled_back=builder.rolled_back,
        calls=len(calls),
        failures=sum(status_of(call) == "failed" for call in calls),
        changed=sorted(changed),
        largest_call=one_line(largest.title, 80) if largest else "",
        largest_output=len(largest.output) if largest else 0,
        goal=builder.goal,
        running=builder.tools.running(),
        skipped=builder.skipped,
        renamed=builder.renamed,
    )


def is_applied(call: ToolCall) -> bool:
    """Whether the call's changes reached the disk. A command can patch and then fail."""
    return call.status == "ok" or call.kind == "command"


def first_prompt(stream: BinaryIO) -> str:
    """A headline from the first lines alone, for a file that has not been read yet."""
    builder = Builder(None)
    for record in islice(read_records(stream), 30):
        builder.feed(record)
        if builder.prompted:
            break
    return headline(builder.entries(), builder.attachments)
