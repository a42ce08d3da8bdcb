"""Building a passage: its entries, and the facts that follow from them, for every agent alike."""

import zlib
from collections.abc import Sequence
from hashlib import blake2b
from typing import TypeGuard

from codex_browser.base.display import one_line
from codex_browser.model import (
    Entry,
    Message,
    Notice,
    NoticeKind,
    Passage,
    Role,
    ToolCall,
    TurnStatus,
    Usage,
    by_rate,
    count_lines,
    prompt_of,
    trigger_of,
)
from codex_browser.model.checks import is_check, result_of, status_of
from codex_browser.model.visited_directories import named_directories
from codex_browser.sources import titles
from codex_browser.sources.tools import question_of

_DAMAGED = Notice("damaged")
_UNKNOWN_CALL = ToolCall("other", "(unknown tool)", "unfinished")


class PassageBuilder:
    """Collects the entries and figures of one passage, as its records are read."""

    def __init__(self, cwd: str | None = None) -> None:
        self.entries: list[Entry] = []
        self.time: float | None = None  # of the record that is being read
        self.cwd = cwd
        self.turn_id: str | None = None
        self.status: TurnStatus = "unfinished"
        self.copied = False  # from the source of a fork
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self.model: str | None = None
        self.provider: str | None = None
        self.tokens: int | None = None  # in the context, after the last reply
        self.peak_tokens = 0
        self.window: int | None = None
        self.skipped = 0
        self.output_size = 0  # of all results, which may come from other files than the records
        self.calls: dict[str, int] = {}  # by id, where each call is among the entries
        self.open_calls: set[str] = set()  # the ids of those that have no result yet
        self.requests: dict[str | int, Usage] = {}  # by id, or else by position
        self._said: dict[tuple[str, Role], int] = {}  # where each `restate`d text is in the entries

    def work_at(self, time: float | None) -> None:
        """Set the time of a record that is part of the turn's work, and so of its duration."""
        self.time = time
        if time is None:
            return
        if self.started_at is None or time < self.started_at:
            self.started_at = time
        if self.ended_at is None or time > self.ended_at:
            self.ended_at = time

    def say(self, role: Role, text: str, images: Sequence[str] = ()) -> None:
        """Add a message, unless it is empty."""
        if images or text.strip():
            self.entries.append(Message(role, text, self.time, images))

    def restate(self, message_id: str, role: Role, text: str, images: Sequence[str] = ()) -> None:
        """Add a message, in place of what an earlier version of it said."""
        if not (images or text.strip()):
            return
        if message_id and (message_id, role) in self._said:
            self.entries[self._said[message_id, role]] = Message(role, text, self.time, images)
        else:
            self._said[message_id, role] = len(self.entries)
            self.say(role, text, images)

    def notice(self, kind: NoticeKind, text: str = "") -> None:
        self.entries.append(Notice(kind, text, self.time))

    def fail(self, error: str) -> None:
        """Add an error. It ends the turn, unless that has ended already."""
        self.notice("error", error)
        if self.status == "unfinished":
            self.work_at(self.time)
            self.status = "failed"

    def interrupt(self) -> None:
        """End the turn as one that the person stopped."""
        self.notice("interrupted")
        self.work_at(self.time)
        self.status = "interrupted"

    def damaged(self) -> None:
        """Count a record that cannot be read. A run of them gets one notice."""
        self.skipped += 1
        if self.entries[-1:] != [_DAMAGED]:
            self.entries.append(_DAMAGED)

    def call(self, call_id: str, call: ToolCall) -> None:
        """Add a tool call. One that is unfinished waits for its `result`."""
        self.calls[call_id] = len(self.entries)
        self.entries.append(call if call.time else call._replace(time=self.time))
        self.output_size += len(call.output)
        if call.status == "unfinished":
            self.open_calls.add(call_id)

    def user_command(self, call_id: str, call: ToolCall) -> None:
        """Add a command that the person ran. Before any prompt, it is a whole turn."""
        self.call(call_id, call._replace(by_user=True))
        if not self.started_at:
            self.work_at(self.time)
            self.status = "completed"

    def called(self, call_id: str) -> ToolCall:
        """Return the call with this id. If its record was lost, add one that stands in for it."""
        if call_id not in self.calls:
            self.call(call_id, _UNKNOWN_CALL)
        call = self.entries[self.calls[call_id]]
        assert isinstance(call, ToolCall)
        return call

    def result(self, call_id: str, finished: ToolCall) -> None:
        """Put a call with its result in the place of the one that `called` returned."""
        self.entries[self.calls[call_id]] = finished
        self.output_size += len(finished.output)
        self.open_calls.discard(call_id)

    def count(self, usage: Usage) -> None:
        """Count one request to a model. A later figure for the same request replaces this one."""
        if not (usage.input or usage.output):
            return
        if usage.request:
            self.requests[usage.request] = usage._replace(request=digest(usage.request))
        else:
            self.requests[len(self.requests)] = usage

    def measure_context(self, tokens: int | None) -> None:
        """Note how many tokens the context holds now."""
        if tokens:
            self.tokens = tokens
            self.peak_tokens = max(self.peak_tokens, tokens)

    def finish(self, place: Passage) -> Passage:
        """Return the passage. `place` has its number, its turn and its locator."""
        requests = list(self.requests.values())
        passage = place._replace(
            turn_id=self.turn_id,
            status=self.status,
            copied=self.copied,
            started_at=self.started_at,
            ended_at=self.ended_at,
            cwd=self.cwd,
            model=self.model,
            provider=self.provider,
            tokens=self.tokens,
            peak_tokens=self.peak_tokens,
            window=self.window,
            usage=by_rate(requests),
            requests=requests if any(usage.request for usage in requests) else (),
            skipped=self.skipped,
        )
        return describe(passage, self.entries)


def digest(identifier: str) -> str:
    """Return a short stand-in for an id, since the index keeps very many of them."""
    return blake2b(identifier.encode(), digest_size=6).hexdigest() if identifier else ""


def is_path(text: str | None) -> TypeGuard[str]:
    """Return False for text with a NUL, about which the system raises an error when asked."""
    return bool(text and "\0" not in text)


def describe(passage: Passage, entries: Sequence[Entry]) -> Passage:
    """Return the passage with the facts that follow from its entries."""
    calls = []
    prompted = False
    compactions = 0
    unknown = set()
    for entry in entries:
        if isinstance(entry, ToolCall):
            calls.append(entry)
        elif isinstance(entry, Message):
            prompted = prompted or entry.speaker == "person"
        elif entry.kind == "compaction":
            compactions += 1
        elif entry.kind == "unknown":
            unknown.add(one_line(entry.text.partition("\n")[0], 40) or "(no type)")
    trigger = None if passage.continues else trigger_of(entries)
    settled = _count_settled(passage, entries)
    passage = passage._replace(
        settled=settled,
        checksum=_checksum(entries[:settled]),
        cwd=passage.cwd if is_path(passage.cwd) else None,
        handed_from=titles.handoff_source(prompt_of(entries) or ""),
        headline=titles.headline(entries),
        visited=sorted(filter(is_path, {*passage.visited, *named_directories(calls, passage.cwd)})),
        trigger=one_line(trigger.text) if trigger else "",
        triggered_by=trigger.speaker if trigger else None,
        outcome=titles.outcome(entries),
        prompted=prompted,
        unknown_records=sorted(unknown),
        compactions=compactions,
    )
    return _describe_calls(passage, calls) if calls else passage


def was_edited(earlier: Passage, passage: Passage, entries: Sequence[Entry]) -> bool:
    """Return whether a passage that was read again has lost any of its earlier text."""
    if passage.checksum == earlier.checksum:
        return False
    return _checksum(entries[: earlier.settled]) != earlier.checksum


def _count_settled(passage: Passage, entries: Sequence[Entry]) -> int:
    """Count the entries before the first call that may yet get its result."""
    for position, entry in enumerate(entries if passage.status == "unfinished" else ()):
        if isinstance(entry, ToolCall) and entry.status == "unfinished":
            return position
    return len(entries)


def _checksum(entries: Sequence[Entry]) -> int:
    checksum = 0
    for entry in entries:
        if isinstance(entry, ToolCall):
            texts = [entry.title, entry.input, entry.output]
            texts += [change.text for change in entry.changes]
            texts += [step.text for step in entry.steps]
        else:
            texts = [entry.text]
        for text in texts:
            checksum = zlib.crc32(text.encode(errors="replace"), checksum)
    return checksum


def _describe_calls(passage: Passage, calls: Sequence[ToolCall]) -> Passage:
    changed: set[str] = set()
    commits: list[str] = []
    doubtful_commits: list[str] = []
    added = 0
    removed = 0
    failures = 0
    open_steps = None
    pending = None
    question = None
    for call in calls:
        applied = call.changes if call.applied else ()
        for change in applied:
            changed.update(filter(is_path, (change.path, change.old_path)))
            lines_added, lines_removed = count_lines(change.hunks)
            added += lines_added
            removed += lines_removed
        if announced := call.commits:
            commits += announced
            doubtful_commits += call.doubtful_commits
        if status_of(call) == "failed":
            failures += 1
        if call.steps:
            open_steps = [one_line(step.text, 120) for step in call.steps if step.is_open]
        # A question stays the pending call, since those after it wait for its answer too.
        if call.status == "unfinished" and not call.output and not question:
            pending = call
            question = question_of(call)
    last_check = next(filter(is_check, reversed(calls)), None)
    return passage._replace(
        calls=len(calls),
        failures=failures,
        changed=sorted(changed),
        added=added,
        removed=removed,
        commits=commits,
        doubtful_commits=doubtful_commits,
        check=result_of(last_check) if last_check else None,
        check_command=one_line(last_check.title, 80) if last_check else "",
        open_steps=open_steps,
        largest_output=max(len(call.output) for call in calls),
        pending=one_line(question or pending.title) if pending else "",
        pending_is_question=bool(question),
        pending_since=pending.time if pending else None,
        pending_may_ask=pending is not None and pending.kind in ("command", "patch", "script"),
    )
