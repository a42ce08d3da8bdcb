"""The JSON that scripts rely on. Fields may be added here, but never changed or removed.

Every field is spelled out, so that no change to the model can reach a script.
"""

from collections.abc import Collection, Sequence
from typing import Any

from codex_browser.base.display import iso
from codex_browser.model import (
    Agent,
    Cost,
    Entry,
    Goal,
    Message,
    Notice,
    PlanStep,
    Session,
    ToolCall,
    Turn,
    Usage,
    answer_of,
    prompt_of,
    total,
    trigger_of,
)
from codex_browser.model.checks import result_of

Json = dict[str, Any]


def summary(session: Session) -> Json:
    return {
        "id": session.id,
        "agent": session.agent,
        "home": session.home,
        "elsewhere": session.elsewhere,
        "title": session.title,
        "name": session.name,
        "cwd": session.cwd,
        "moved_from": session.moved_from,
        "repo": session.repo,
        "repo_id": session.repo_id,
        "branch": session.branch,
        "model": session.model,
        "provider": session.provider,
        "source": session.source,
        "archived": session.archived,
        "live": session.live,
        "state": session.state,
        "state_since": iso(session.state_since),
        "state_guessed": session.state_is_guess,
        "asks": session.asks,
        "pinned": session.pinned,
        "tags": list(session.tags),
        "pull_request": session.pull_request,
        "kept": session.kept,
        "imported": session.imported,
        "forked_from": session.forked_from,
        "fork_inferred": session.fork_inferred,
        "handed_from": session.handed_from,
        "parent": session.parent,
        "turn_count": session.turn_count,
        "compactions": session.compactions,
        "context_left": session.context_left,
        "context_tokens": session.context_tokens,
        "tokens": tokens(total(session.usage)),
        **cost(session.cost),
        "family_cost": cost(session.family_cost)["cost"],
        "bytes": session.bytes,
        "files": session.files,
        "skipped_lines": session.skipped_lines,
        "problem": session.problem,
        "created_at": iso(session.created_at),
        "updated_at": iso(session.updated_at),
    }


def tokens(usage: Usage) -> Json:
    return {"input": usage.input, "cached": usage.cached, "output": usage.output}


def cost(cost: Cost) -> Json:
    return {
        "cost": None if cost.dollars is None else round(cost.dollars, 8),
        "cost_estimated": cost.estimated,
        "unpriced_tokens": cost.unpriced_tokens,
    }


def goal(goal: Goal | None) -> Json | None:
    if goal is None:
        return None
    return {
        "objective": goal.objective,
        "status": goal.status,
        "token_budget": goal.token_budget,
        "tokens_used": goal.tokens_used,
    }


def turn(turn: Turn, entries: Sequence[Entry]) -> Json:
    calls = [entry for entry in entries if isinstance(entry, ToolCall)]
    trigger = trigger_of(entries)
    return {
        "number": turn.number,
        "id": turn.id,
        "prompt": prompt_of(entries),
        "trigger": trigger and {"role": trigger.role, "text": trigger.text},
        "steers": [e.text for e in entries if isinstance(e, Message) and e.role == "steer"],
        "answer": answer_of(entries),
        "status": turn.status,
        "inherited": turn.inherited,
        "undone": turn.undone,
        "started_at": iso(turn.started_at),
        "ended_at": iso(turn.ended_at),
        "commands": [_command(call) for call in calls if call.kind == "command"],
    }


def _command(call: ToolCall) -> Json:
    return {
        "command": call.title,
        "exit_code": call.exit_code,
        "result": result_of(call),
        "output": call.output,
        "duration": call.duration,
    }


def entry(entry: Entry) -> Json:
    if isinstance(entry, Message):
        return {
            "type": "message",
            "role": entry.role,
            "text": entry.text,
            "time": iso(entry.time),
            "images": entry.images,
        }
    if isinstance(entry, Notice):
        return {"type": "notice", "kind": entry.kind, "text": entry.text, "time": iso(entry.time)}
    return {
        "type": "tool",
        "kind": entry.kind,
        "title": entry.title,
        "status": entry.status,
        "input": entry.input,
        "output": entry.output,
        "exit_code": entry.exit_code,
        "duration": entry.duration,
        "time": iso(entry.time),
        "changes": [
            {"path": c.path, "old_path": c.old_path, "status": c.status, "diff": c.hunks}
            for c in entry.changes
        ],
        "steps": [plan_step(step) for step in entry.steps],
        "agent": entry.agent,
        "nested": entry.nested,
        "by_user": entry.by_user,
    }


def plan_step(step: PlanStep) -> Json:
    return {"text": step.text, "status": step.status}


def context(agent: Agent, turns: Sequence[Turn]) -> list[Json]:
    return [
        {
            "turn": turn.number,
            "tokens": reading.tokens,
            "window": reading.window,
            "left": agent.context_left(reading.tokens, reading.window),
        }
        for turn in turns
        if (reading := turn.gauge_reading)
    ]


def index(sessions: Collection[Session], index_bytes: int, path: str) -> Json:
    return {
        "sessions": len(sessions),
        "files": sum(len(session.files) for session in sessions),
        "turns": sum(session.turn_count or 0 for session in sessions),
        "bytes": sum(session.bytes for session in sessions),
        "skipped_lines": sum(session.skipped_lines for session in sessions),
        "index_bytes": index_bytes,
        "path": path,
    }
