"""How entries and turns are described, on the screen and in every export alike."""

from codex_browser.base import display
from codex_browser.base.recorded_paths import relative
from codex_browser.model import Agent, Cost, FileChange, Notice, Role, ToolCall, Turn
from codex_browser.model.checks import result_of, status_of

_SPEAKERS = {
    "prompt": "You", "steer": "You, mid-turn", "answer": "{agent}", "proposal": "{agent} proposes",
    "reasoning": "Reasoning", "mail": "Another agent", "scheduled": "Scheduled",
    "context": "Injected context",
}  # fmt: skip
STEP_MARKS = {"completed": "✓", "in_progress": "▸"}
_NOTICES = {
    "compaction": "Context compacted", "interrupted": "Interrupted", "error": "Error",
    "review": "Review", "goal": "Goal", "damaged": "Damaged lines skipped",
    "unknown": "Unknown record", "reset": "Context cleared",
}  # fmt: skip
_MARKS = {
    "command": "$", "patch": "±", "script": "ƒ", "plan": "≡", "mcp": "◇", "web": "@", "image": "□",
    "agent": "»", "other": "·",
}  # fmt: skip


def speaker(role: Role, agent: Agent) -> str:
    return _SPEAKERS[role].format(agent=agent.title)


def notice_title(notice: Notice) -> str:
    return _NOTICES[notice.kind]


def turn_labels(turn: Turn) -> list[str]:
    labels = {
        "inherited": turn.inherited,
        "undone": turn.undone,
        turn.status: turn.status != "completed",
    }
    return [label for label, holds in labels.items() if holds]


def price(cost: Cost) -> str:
    """Format a cost. `~` marks an estimate, and `+` a sum that leaves out unpriced tokens."""
    if cost.dollars is None:
        return "no price" if cost.unpriced_tokens else ""
    amount = "<$0.01" if 0 < cost.dollars < 0.005 else f"${cost.dollars:,.2f}"
    return f"{'~' if cost.estimated else ''}{amount}{'+' if cost.unpriced_tokens else ''}"


def call_mark(call: ToolCall) -> str:
    if status_of(call) == "failed":
        return "✗"
    return "!" if call.by_user else _MARKS[call.kind]


def change_title(change: FileChange, cwd: str | None) -> str:
    paths = (relative(path, cwd) for path in (change.old_path, change.path) if path)
    return " → ".join(paths) + {"A": " (new)", "D": " (deleted)"}.get(change.status, "")


def call_title(call: ToolCall, cwd: str | None) -> str:
    if call.kind == "patch" and call.changes:
        return display.one_line(", ".join(change_title(change, cwd) for change in call.changes))
    return display.one_line(call.title, 400)


def call_outcome(call: ToolCall) -> str:
    if call.kind == "command" and result_of(call) == "not run":
        return "not run"
    said = [f"exit {call.exit_code}"] if call.exit_code is not None and call.kind != "patch" else []
    if call.status != "ok" and not call.exit_code:
        said = [call.status]
    if call.duration is not None and call.kind != "patch":
        said.append(display.duration(call.duration))
    return " · ".join(said) if said or call.status == "ok" else call.status


def plain_output(output: str) -> str:
    """Return output as a terminal would have left it, without its colours."""
    lines = display.without_codes(output).removesuffix("\n").split("\n")
    return "\n".join(map(display.as_printed, lines))
