"""The state of a session's work, read off its record and git. Nothing here is invented."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct, field
from msgspec.structs import replace

from codex_browser.base import display
from codex_browser.base.errors import BrowserError
from codex_browser.base.recorded_paths import relative
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.handoffs.handoff_file import Record, handoff_in, texts_of
from codex_browser.model import Entry, Goal, Notice, PlanStep, Session, ToolCall, Transcript, Turn
from codex_browser.model.checks import Result, is_check, result_of
from codex_browser.model.wording import STEP_MARKS
from codex_browser.stats.context_usage import own_usage

_REWRITES = re.compile(r"\b(sed|perl) -\w*i|\bgit (apply|restore|revert|merge|pull|stash)\b|\btee ")
_RUNS_FILE = re.compile(
    r"(?:\w+=\S* )*(?:(?:python3?|node|bash|sh|ruby|go run) |(?=\./))(\S+)[^\n]*"
)


class Instruction(Struct, frozen=True):
    turn: int
    text: str
    correction: bool  # given while a turn was under way
    before_compaction: bool = False  # so the agent has it at best as a retelling
    carried: bool = False  # a constraint of the handoff that the session started from


class Exchange(Struct, frozen=True):
    """What was said in a turn."""

    turn: Turn
    instructions: list[Instruction] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)  # the calls that have no result
    plan: list[PlanStep] = field(default_factory=list)  # as the turn left it, if it touched it


class Subagent(Struct, frozen=True):
    session: Session
    depth: int
    turn: int | None
    state: str
    tokens: int | None
    files: list[str]


class ChangedFile(Struct, frozen=True):
    path: str
    turns: list[int]


class Check(Struct, frozen=True):
    command: str
    turn: int
    result: Result
    exit_code: int | None
    stale: bool = False  # files changed after it ran
    output: str = ""  # of one that failed


class Touched(Struct, frozen=True):
    """Files that changed in a turn, or between it and the next."""

    turn: int
    after: bool
    paths: Sequence[str]


class Journal:
    def __init__(
        self, home: IndexedHome, transcript: Transcript, touched: Sequence[Touched] | None = None
    ) -> None:
        """Read the journal. Without `touched` from git, the changed files come from patches."""
        self.session = transcript.session
        self.goal = transcript.goal
        self.goal_turn: int | None = None
        self.instructions: list[Instruction] = []
        self.plan: Sequence[PlanStep] = ()
        self.plan_turn: int | None = None
        self.exchanges: list[Exchange] = []
        self.handoff: Record = {}  # that it started from
        self.trials: list[str] = []  # commands that tried the last edit out, but are no known check
        self._checks: dict[str, Check] = {}
        self._files: dict[str, list[int]] = {}
        self._spawned: dict[str, int] = {}
        for turn, entries in transcript.read():
            self._exchange = Exchange(turn)
            for entry in entries:
                self._note(turn, entry)
            if not turn.undone and (turn.headline or self._exchange.answers):
                self.exchanges.append(self._exchange)
        if touched is not None:
            self._take_files(touched)
        self.files = [ChangedFile(path, turns) for path, turns in sorted(self._files.items())]
        self.checks = list(self._checks.values())
        self.agents = list(self._agents(home, home.children(), self.session, ()))

    def _note(self, turn: Turn, entry: Entry) -> None:
        if isinstance(entry, ToolCall):
            self._note_call(turn, entry)
        elif turn.undone:
            return
        elif isinstance(entry, Notice):
            if entry.kind == "compaction":
                self.instructions = [
                    replace(given, before_compaction=True) for given in self.instructions
                ]
            self.goal_turn = turn.number if entry.kind == "goal" else self.goal_turn
        elif entry.role in ("prompt", "steer") and entry.text.strip():
            given = [Instruction(turn.number, entry.text, entry.role == "steer")]
            if handoff := handoff_in(entry.text):
                self.handoff = handoff
                rules = texts_of(handoff, "constraints")
                given = [Instruction(turn.number, text, False, carried=True) for text in rules]
            self.instructions += given
            self._exchange.instructions.extend(given)
        elif entry.role in ("answer", "proposal") and entry.text.strip():
            self._exchange.answers.append(entry.text)

    def _note_call(self, turn: Turn, call: ToolCall) -> None:
        """Record a tool call. An undone turn's edits count, since they are still on disk."""
        for change in call.changes if call.applied else ():
            for path in filter(None, (change.old_path, change.path)):
                self._changed(relative(path, self.session.recorded_cwd), turn.number)
        edits = (call.changes and call.applied) or _REWRITES.search(call.title)
        if edits:
            self._outdate_checks(turn.number + 1)
            self.trials = []
        elif self._files and _tries_out(call, self._files):
            self.trials = [call.title]
        if call.status in ("interrupted", "unfinished"):
            self._exchange.unfinished.append(call.title)
        if call.agent:
            self._spawned.setdefault(call.agent, turn.number)
        if call.steps and not turn.undone:
            self.plan = call.steps
            self.plan_turn = turn.number
            self._exchange.plan[:] = call.steps
        if is_check(call):
            self._checks.pop(call.title, None)
            result = result_of(call)
            output = call.output if result == "failed" else ""
            self._checks[call.title] = Check(
                call.title, turn.number, result, call.exit_code, output=output
            )

    def _changed(self, path: str, turn: int) -> None:
        if turn not in (turns := self._files.setdefault(path, [])):
            turns.append(turn)

    def _outdate_checks(self, before_turn: int) -> None:
        for command, check in self._checks.items():
            if check.turn < before_turn and not check.stale:
                self._checks[command] = replace(check, stale=True)

    def _take_files(self, touched: Sequence[Touched]) -> None:
        """Take the changed files from git, which also sees subagents, the shell and the user."""
        self._files = {}
        for change in touched:
            self._outdate_checks(change.turn + 1 if change.after else change.turn)
            if not change.after:
                for path in change.paths:
                    self._changed(path, change.turn)

    def _agents(
        self,
        home: IndexedHome,
        children: dict[str, list[Session]],
        parent: Session,
        above: tuple[str, ...],
    ) -> Iterator[Subagent]:
        for child in children.get(parent.id, ()):
            if child.id not in (*above, parent.id):
                turns: Sequence[Turn] = ()
                with suppress(BrowserError):
                    turns = home.transcript(child).turns
                own = [turn for turn in turns if not turn.inherited]
                state = own[-1].status if own else "unfinished"
                changed = {path for turn in own for path in turn.changed}
                spent = own_usage(turns)
                yield Subagent(
                    child,
                    len(above),
                    self._spawned.get(child.id),
                    "running" if child.live and state == "unfinished" else state,
                    spent.input + spent.output or None,
                    sorted(relative(path, child.recorded_cwd) for path in changed),
                )
                yield from self._agents(home, children, child, (*above, parent.id))


def _tries_out(call: ToolCall, changed: Iterable[str]) -> bool:
    """Return whether a command runs a file that was changed."""
    ran = _RUNS_FILE.fullmatch(call.title) if call.kind == "command" else None
    return bool(ran and os.path.normpath(ran[1]) in changed)


def describe_goal(goal: Goal) -> str:
    used = f"{goal.tokens_used or 0:,} of {goal.token_budget:,} tokens" if goal.token_budget else ""
    return ", ".join(filter(None, [goal.status.replace("_", " "), used]))


_STEPS = {
    "completed": ("", "good"),
    "in_progress": ("in progress", "warning"),
    "cancelled": ("cancelled", ""),
}


class Line(Struct, frozen=True):
    text: str
    turn: int | None
    remark: str = ""
    tone: str = ""  # "good", "bad" or "warning"
    session: str | None = None  # a subagent to open
    is_divider: bool = False


def outline(
    journal: Journal, instructions: Sequence[Instruction] | None = None
) -> dict[str, list[Line]]:
    """Return a journal's lines by section, leaving out the empty sections."""
    goal = journal.goal
    sections = {
        "Goal": [Line(goal.objective, journal.goal_turn, describe_goal(goal))] if goal else [],
        "Instructions": _instructions(
            journal.instructions if instructions is None else instructions
        ),
        "Plan": [
            Line(
                f"{STEP_MARKS.get(step.status, '○')} {step.text}",
                journal.plan_turn,
                *_STEPS.get(step.status, ("to do", "")),
            )
            for step in journal.plan
        ],
        "Subagents": list(map(_agent, journal.agents)),
        "Checks": list(map(_check, journal.checks)),
        "Changed files": [
            Line(file.path, file.turns[-1], _how_often(file.turns)) for file in journal.files
        ],
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def _how_often(turns: Sequence[int]) -> str:
    return f"in {len(turns)} turns" if len(turns) > 1 else ""


def _instructions(given: Sequence[Instruction]) -> list[Line]:
    lines = [
        Line(instruction.text, instruction.turn, "mid-turn" if instruction.correction else "")
        for instruction in given
    ]
    if retold := sum(instruction.before_compaction for instruction in given):
        divider = "compacted: the agent has those above only as a retelling"
        lines.insert(retold, Line(divider, None, tone="warning", is_divider=True))
    return lines


def _agent(agent: Subagent) -> Line:
    facts = [agent.state, f"{display.tokens(agent.tokens)} tokens" if agent.tokens else ""]
    files = f"\n{'  ' * agent.depth}  changed {', '.join(agent.files)}" if agent.files else ""
    text = f"{'  ' * agent.depth}» {agent.session.title}{files}"
    tone = {"completed": "good", "failed": "bad"}.get(agent.state, "warning")
    return Line(text, agent.turn, ", ".join(filter(None, facts)), tone, agent.session.id)


def _check(check: Check) -> Line:
    if check.result == "passed" and not check.stale:
        tone = "good"
    elif check.result == "failed":
        tone = "bad"
    else:
        tone = "warning"
    remark = f"{check.result}, files changed since" if check.stale else check.result
    return Line(display.one_line(check.command), check.turn, remark, tone)


def as_text(sections: dict[str, list[Line]]) -> str:
    def text(line: Line) -> str:
        if line.is_divider:
            return f"--- {line.text} ---\n"
        said = line.text.strip("\n")
        where = ", ".join(filter(None, [f"turn {line.turn}" if line.turn else "", line.remark]))
        return f"- {f'({where}) ' if where else ''}{said}\n"

    return "\n".join(f"{head}:\n{''.join(map(text, lines))}" for head, lines in sections.items())
