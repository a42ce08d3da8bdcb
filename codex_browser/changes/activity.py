"""Collects each turn's edits and shell commands, including those of its subagents."""

from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.changes.diffs import Origin
from codex_browser.model import Entry, FileChange, ToolCall, Transcript, Turn
from codex_browser.model.shell import only_reads
from codex_browser.sources.abilities import TurnTrees

_NOWHERE = Origin(0, 0, 0)


class Edit(Struct, frozen=True):
    """A change to one file that a tool call recorded."""

    change: FileChange
    origin: Origin
    applied: bool
    time: float | None
    ended: float | None = None


class Command(Struct, frozen=True):
    """A shell command or script that may have written something."""

    text: str
    announced: list[str]  # the commits that its output names
    time: float | None
    ended: float | None
    doubtful: Sequence[str] = ()  # the announced commits that it may only have printed


class Activity(Struct, frozen=True):
    """Everything in one turn that can change a repository, in order."""

    turn: Turn
    actions: list[Edit | Command]
    trees: TurnTrees = TurnTrees()  # from the agent's snapshots
    net: Sequence[FileChange] | None = None  # the diff between those, where one has expired

    @property
    def edits(self) -> list[Edit]:
        return [action for action in self.actions if isinstance(action, Edit)]

    @property
    def commands(self) -> list[Command]:
        return [action for action in self.actions if isinstance(action, Command)]

    @property
    def announced(self) -> list[str]:
        return [sha for command in self.commands for sha in command.announced]


def read_activity(transcript: Transcript, subagents: Sequence[Transcript]) -> list[Activity]:
    """Return one activity for each turn of the transcript."""
    by_turn = {turn.number: Activity(turn, []) for turn in transcript.turns}
    spawning_calls: dict[str, Origin] = {}  # by the subagent's session id
    for turn, passage, entries in transcript.read_passages(transcript.turns):
        start = Origin(turn.number, passage.number, 0)
        by_turn[turn.number].actions.extend(actions_of(entries, passage.ended_at, start))
        for number, entry in enumerate(entries):
            if isinstance(entry, ToolCall) and entry.agent:
                spawning_calls[entry.agent] = replace(start, entry=number)
    activities = list(by_turn.values())
    if activities:
        for subagent in subagents:
            _add_subagent(activities, subagent, spawning_calls.get(subagent.session.id))
    return activities


def _add_subagent(
    activities: Sequence[Activity], subagent: Transcript, spawning_call: Origin | None
) -> None:
    """Add each of a subagent's actions to the turn during which it happened."""
    starts = [activity.turn.started_at or 0 for activity in activities]
    own_turns = [turn for turn in subagent.turns if not turn.inherited]
    for _, passage, entries in subagent.read_passages(own_turns):
        for action in actions_of(entries, passage.ended_at):
            position = bisect_right(starts, _start_time(action)) - 1
            activity = activities[max(0, position)]
            if isinstance(action, Edit):
                turn = activity.turn
                origin = spawning_call or Origin(turn.number, turn.passages[0].number, 0)
                action = replace(action, origin=replace(origin, agent=subagent.session.title))
            insort(activity.actions, action, key=_start_time)


def _start_time(action: Edit | Command) -> float:
    return action.time or 0


def actions_of(
    entries: Sequence[Entry], end: float | None, start: Origin = _NOWHERE
) -> Iterator[Edit | Command]:
    """Yield the edits of a passage, and the commands that may have written something."""
    ends = _next_times(entries, end)
    for number, call in enumerate(entries):
        if not isinstance(call, ToolCall):
            continue
        for change in call.changes:
            origin = replace(start, entry=number)
            yield Edit(change, origin, call.applied, time=call.time, ended=ends[number])
        text = call.input if call.kind == "script" else call.title
        if call.kind in ("command", "script") and not only_reads(text):
            began = call.time
            if began and call.nested:  # a nested command is recorded when it ends
                began -= call.duration or 0
            yield Command(text, call.commits, began, ends[number], call.doubtful_commits)


def _next_times(entries: Sequence[Entry], end: float | None) -> list[float | None]:
    """Return for each entry the time of the next one that is later, or else `end`."""
    times = [end] * len(entries)
    waiting: list[int] = []
    for number, entry in enumerate(entries):
        while waiting and (entries[waiting[-1]].time or 0) < (entry.time or 0):
            times[waiting.pop()] = entry.time
        waiting.append(number)
    return times
