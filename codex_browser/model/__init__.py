"""What a session is, free of any file format. Times are Unix seconds.

What the catalogue stores is a named tuple, since that is a list in JSON.
"""

from codex_browser.model.entries import (
    CallKind,
    CallStatus,
    ChangeStatus,
    Entry,
    FileChange,
    Message,
    Notice,
    NoticeKind,
    PlanStep,
    Role,
    Speaker,
    ToolCall,
    answer_of,
    count_lines,
    prompt_of,
    trigger_of,
)
from codex_browser.model.sessions import Agent, Goal, Home, Presence, Session, State
from codex_browser.model.transcript import Spot, Transcript
from codex_browser.model.turns import Passage, Turn, TurnStatus, Unit, count_once
from codex_browser.model.usage import Cost, Usage, by_model, by_rate, total, total_cost

__all__ = [
    "Agent", "CallKind", "CallStatus", "ChangeStatus", "Cost", "Entry", "FileChange", "Goal",
    "Home", "Message", "Notice", "NoticeKind", "Passage", "PlanStep", "Presence", "Role", "Session",
    "Speaker", "Spot", "State", "ToolCall", "Transcript", "Turn", "TurnStatus", "Unit", "Usage",
    "answer_of", "by_model", "by_rate", "count_lines", "count_once", "prompt_of", "total",
    "total_cost", "trigger_of",
]  # fmt: skip
