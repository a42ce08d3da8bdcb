"""A passage's outline from its entries, and its entries back from its byte ranges."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

from codex_browser.display import one_line
from codex_browser.model import Entry, Message, Notice, Passage, ToolCall
from codex_browser.rollout.builder import Builder
from codex_browser.rollout.records import MALFORMED, Record, integer, open_rollout, read_records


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
        headline=_headline(entries),
        prompted=builder.prompted,
        status=builder.outcome or ("completed" if done else "unfinished"),
        cwd=builder.cwd,
        model=builder.model or passage.model,
        tokens=builder.tokens,
        peak_tokens=builder.peak_tokens,
        window=builder.window or passage.window,
        billed=_billed(builder.last_count) if builder.last_count else (),
        limits=_limits(builder.last_limits) if builder.last_limits else (),
        compactions=builder.compactions,
        rolled_back=builder.rolled_back,
        calls=len(calls),
        failures=sum(call.status == "failed" for call in calls),
        changed=sorted(changed),
        largest_call=one_line(largest.title, 80) if largest else "",
        largest_output=len(largest.output) if largest else 0,
        goal=builder.goal,
        running=builder.tools.running(),
        skipped=builder.skipped,
    )


def _billed(record: Record) -> list[int]:
    total = record.body["info"].get("total_token_usage")
    names = ("input_tokens", "cached_input_tokens", "output_tokens")
    return [integer(total.get(name)) or 0 for name in names] if isinstance(total, dict) else []


def _limits(record: Record) -> list[tuple[float, float, float]]:
    limits: list[tuple[float, float, float]] = []
    for name in ("primary", "secondary"):
        with suppress(*MALFORMED):
            window = record.body["rate_limits"][name]
            waited = (record.time or 0) + (integer(window.get("resets_in_seconds")) or 0)
            resets = min(max(0, integer(window.get("resets_at")) or waited), 2**33)
            used = min(max(0, window["used_percent"]), 100)
            limits.append((used, integer(window.get("window_minutes")) or 0, resets))
    return limits


def is_applied(call: ToolCall) -> bool:
    """Whether the call's changes reached the disk. A command can patch and then fail."""
    return call.status == "ok" or call.kind == "command"


def _headline(entries: Sequence[Entry]) -> str:
    fallback = ""
    for entry in entries:
        if isinstance(entry, Message) and entry.role == "prompt":
            return one_line(entry.text) or "(image)"
        if isinstance(entry, Notice) and entry.kind in ("goal", "review"):
            fallback = fallback or f"{entry.kind.title()}: {entry.text}"
        elif isinstance(entry, ToolCall) and entry.by_user:
            fallback = fallback or f"!{entry.title}"
    return one_line(fallback)


def first_prompt(stream: BinaryIO) -> str:
    """A headline from the first lines alone, for a file that has not been read yet."""
    builder = Builder(None)
    for record in islice(read_records(stream), 30):
        builder.feed(record)
        if builder.prompted:
            break
    return _headline(builder.entries())
