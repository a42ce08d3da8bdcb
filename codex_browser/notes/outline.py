"""The journal as headed lines, for the screen, the command line and the agent alike."""

from collections.abc import Sequence
from typing import NamedTuple

from codex_browser.base import display
from codex_browser.model.wording import STEP_MARKS
from codex_browser.notes.journal import Check, Instruction, Journal, Subagent, describe_goal

_STEPS = {
    "completed": ("", "good"),
    "in_progress": ("in progress", "warning"),
    "cancelled": ("cancelled", ""),
}


class Line(NamedTuple):
    text: str
    turn: int | None
    remark: str = ""
    tone: str = ""  # "good", "bad" or "warning"
    session: str | None = None  # a subagent to open
    is_divider: bool = False


def outline(
    journal: Journal, instructions: Sequence[Instruction] | None = None
) -> dict[str, list[Line]]:
    """Sections with nothing in them are left out."""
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
    lines = [Line(each.text, each.turn, "mid-turn" if each.correction else "") for each in given]
    if retold := sum(each.before_compaction for each in given):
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
    holds = check.result == "passed" and not check.stale
    tone = "good" if holds else "bad" if check.result == "failed" else "warning"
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
