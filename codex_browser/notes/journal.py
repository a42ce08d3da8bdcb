"""The state of a session's work, read off its rollout and git. Nothing here is invented."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from codex_browser.changes.timeline import Timeline
from codex_browser.errors import BrowserError
from codex_browser.index.library import Library
from codex_browser.index.transcript import Transcript, load_transcript
from codex_browser.model import Entry, Goal, Notice, PlanStep, Session, ToolCall, Turn
from codex_browser.model.checks import Result, is_check, result_of
from codex_browser.notes.opening import persons_words
from codex_browser.notes.usage import own_usage
from codex_browser.paths import relative

_REWRITES = re.compile(r"\b(sed|perl) -\w*i|\bgit (apply|restore|revert|merge|pull|stash)\b|\btee ")


class Instruction(NamedTuple):
    turn: int
    text: str
    correction: bool  # given while a turn was under way
    before_compaction: bool = False  # so the agent has it at best as a retelling


class Agent(NamedTuple):
    session: Session
    depth: int
    turn: int | None
    state: str
    tokens: int | None
    files: list[str]


class ChangedFile(NamedTuple):
    path: str
    turns: list[int]


class Check(NamedTuple):
    command: str
    turn: int
    result: Result
    exit_code: int | None
    stale: bool = False  # files changed after it ran


class Journal:
    def __init__(self, library: Library, transcript: Transcript, timeline: Timeline | None) -> None:
        """Without a timeline, the changed files are those of the recorded patches."""
        self.session, self.goal = transcript.session, transcript.goal
        self.goal_turn: int | None = None
        self.instructions: list[Instruction] = []
        self.plan: Sequence[PlanStep] = ()
        self.plan_turn: int | None = None
        self.last_answer = ""
        self.last_turn: Turn | None = None
        self._checks: dict[str, Check] = {}
        self._files: dict[str, list[int]] = {}
        self._spawned: dict[str, int] = {}
        for turn, entries in transcript.read():
            for entry in entries:
                self._note(turn, entry)
            self.last_turn = self.last_turn if turn.undone else turn
        if timeline:
            self._add_timeline(timeline)
        self.files = [ChangedFile(path, turns) for path, turns in sorted(self._files.items())]
        self.checks = list(self._checks.values())
        self.agents = list(self._agents(library, library.children(), self.session, ()))

    def _note(self, turn: Turn, entry: Entry) -> None:
        if isinstance(entry, ToolCall):
            self._note_call(turn, entry)
        elif turn.undone:
            return
        elif isinstance(entry, Notice):
            if entry.kind == "compaction":
                self.instructions = [i._replace(before_compaction=True) for i in self.instructions]
            self.goal_turn = turn.number if entry.kind == "goal" else self.goal_turn
        elif entry.role in ("prompt", "steer") and entry.text.strip():
            for text in persons_words(entry.text):
                self.instructions.append(Instruction(turn.number, text, entry.role == "steer"))
        elif entry.role == "answer":
            self.last_answer = entry.text

    def _note_call(self, turn: Turn, call: ToolCall) -> None:
        """An undone turn's edits count, since they are still on disk."""
        for change in call.changes if call.applied else ():
            for path in filter(None, (change.old_path, change.path)):
                self._changed(relative(path, self.session.cwd), turn.number)
        edits = (call.changes and call.applied) or _REWRITES.search(call.title)
        if edits:
            self._outdate_checks(turn.number + 1)
        if call.agent:
            self._spawned.setdefault(call.agent, turn.number)
        if call.steps and not turn.undone:
            self.plan, self.plan_turn = call.steps, turn.number
        if is_check(call):
            self._checks.pop(call.title, None)
            self._checks[call.title] = Check(
                call.title, turn.number, result_of(call), call.exit_code
            )

    def _changed(self, path: str, turn: int) -> None:
        if turn not in (turns := self._files.setdefault(path, [])):
            turns.append(turn)

    def _outdate_checks(self, before_turn: int) -> None:
        for command, check in self._checks.items():
            if check.turn < before_turn and not check.stale:
                self._checks[command] = check._replace(stale=True)

    def _add_timeline(self, timeline: Timeline) -> None:
        """It also knows of subagents' edits, shell edits and the person's own commits."""
        self._files, number = {}, 0
        for step in timeline.steps:
            number = step.turn.number if step.turn else number
            if step.files:
                self._outdate_checks(number if step.turn else number + 1)
            for file in step.files if step.turn else ():
                for path in file.paths:
                    self._changed(path, number)

    def _agents(
        self,
        library: Library,
        children: dict[str, list[Session]],
        parent: Session,
        above: tuple[str, ...],
    ) -> Iterator[Agent]:
        for child in children.get(parent.id, ()):
            if child.id not in (*above, parent.id):
                turns: Sequence[Turn] = ()
                with suppress(BrowserError):
                    turns = load_transcript(library.home, child).turns
                own = [turn for turn in turns if not turn.inherited]
                state = own[-1].status if own else "unfinished"
                changed = {path for turn in own for p in turn.passages for path in p.changed}
                billed = own_usage(turns)
                yield Agent(
                    child,
                    len(above),
                    self._spawned.get(child.id),
                    "running" if child.live and state == "unfinished" else state,
                    billed.input + billed.output or None,
                    sorted(relative(path, child.cwd) for path in changed),
                )
                yield from self._agents(library, children, child, (*above, parent.id))


def describe_goal(goal: Goal) -> str:
    used = f"{goal.tokens_used or 0:,} of {goal.token_budget:,} tokens" if goal.token_budget else ""
    return ", ".join(filter(None, [goal.status.replace("_", " "), used]))
