"""What each turn did that can change a repository, its subagents' doings included."""

from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codex_browser.changes.diffs import Origin
from codex_browser.model import Entry, FileChange, ToolCall, Transcript, Turn
from codex_browser.model.shell import only_reads
from codex_browser.sources.abilities import TurnTrees

_NOWHERE = Origin(0, 0, 0)


class Edit(NamedTuple):
    change: FileChange
    origin: Origin
    applied: bool
    time: float | None
    ended: float | None = None


class Command(NamedTuple):
    text: str
    announced: list[str]  # the commits that its output names
    time: float | None
    ended: float | None


class Activity(NamedTuple):
    turn: Turn
    actions: list[Edit | Command]
    trees: TurnTrees = TurnTrees()  # from the agent's snapshots
    net: Sequence[FileChange] | None = None  # the diff between those, where one has expired

    @property
    def edits(self) -> list[Edit]:
        return [action for action in self.actions if isinstance(action, Edit)]

    @property
    def commands(self) -> list[Command]:
        """Those that may have written something."""
        return [action for action in self.actions if isinstance(action, Command)]

    @property
    def announced(self) -> list[str]:
        return [sha for command in self.commands for sha in command.announced]


def read_activity(transcript: Transcript, subagents: Sequence[Transcript]) -> list[Activity]:
    activities = {turn.number: Activity(turn, []) for turn in transcript.turns}
    spawns: dict[str, Origin] = {}
    for turn, passage, entries in transcript.read_passages(transcript.turns):
        start = Origin(turn.number, passage.number, 0)
        activities[turn.number].actions.extend(actions_of(entries, passage.ended_at, start))
        for number, entry in enumerate(entries):
            if isinstance(entry, ToolCall) and entry.agent:
                spawns[entry.agent] = start._replace(entry=number)
    ordered = list(activities.values())
    starts = [activity.turn.started_at or 0 for activity in ordered]
    for subagent in subagents if ordered else ():
        own = [turn for turn in subagent.turns if not turn.inherited]
        for _, passage, entries in subagent.read_passages(own):
            for action in actions_of(entries, passage.ended_at):
                turn, actions, *_ = ordered[max(0, bisect_right(starts, action.time or 0) - 1)]
                if isinstance(action, Edit):
                    origin = spawns.get(subagent.session.id)
                    origin = origin or Origin(turn.number, turn.passages[0].number, 0)
                    action = action._replace(origin=origin._replace(agent=subagent.session.title))
                insort(actions, action, key=lambda each: each.time or 0)
    return ordered


def actions_of(
    entries: Sequence[Entry], end: float | None, start: Origin = _NOWHERE
) -> Iterator[Edit | Command]:
    """Yield the edits of a passage, and the commands that may have written something."""
    ends = _next_times(entries, end)
    for number, call in enumerate(entries):
        if not isinstance(call, ToolCall):
            continue
        for change in call.changes:
            yield Edit(change, start._replace(entry=number), call.applied, call.time, ends[number])
        text = call.input if call.kind == "script" else call.title
        if call.kind in ("command", "script") and not only_reads(text):
            # A nested command is recorded when it ends, and others when they are asked for.
            began = call.time - (call.duration or 0) if call.time and call.nested else call.time
            yield Command(text, call.commits, began, ends[number])


def _next_times(entries: Sequence[Entry], end: float | None) -> list[float | None]:
    """Return for each entry the time of the next one that is later, or else `end`."""
    times = [end] * len(entries)
    waiting: list[int] = []
    for number, entry in enumerate(entries):
        while waiting and (entries[waiting[-1]].time or 0) < (entry.time or 0):
            times[waiting.pop()] = entry.time
        waiting.append(number)
    return times
