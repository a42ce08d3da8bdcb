"""The JSON that scripts rely on. Fields may be added here, but never changed or removed."""

from collections.abc import Sequence
from typing import Any

from codex_browser.display import iso
from codex_browser.model import (
    Entry,
    Message,
    Session,
    ToolCall,
    Turn,
    answer_of,
    context_left,
    prompt_of,
)

Json = dict[str, Any]

_SUMMARY_FIELDS = (
    "id", "title", "name", "cwd", "repo", "branch", "model", "provider", "source", "archived",
    "live", "pinned", "imported", "forked_from", "parent", "turn_count", "compactions",
    "context_left", "bytes", "files", "skipped_lines", "problem",
)  # fmt: skip


def summary(session: Session) -> Json:
    times = {"created_at": iso(session.created_at), "updated_at": iso(session.updated_at)}
    return {field: getattr(session, field) for field in _SUMMARY_FIELDS} | times


def turn(turn: Turn, entries: Sequence[Entry]) -> Json:
    calls = [entry for entry in entries if isinstance(entry, ToolCall)]
    return {
        "number": turn.number,
        "id": turn.id,
        "prompt": prompt_of(entries),
        "steers": [e.text for e in entries if isinstance(e, Message) and e.role == "steer"],
        "answer": answer_of(entries),
        "status": turn.status,
        "inherited": turn.inherited,
        "undone": turn.undone,
        "started_at": iso(turn.started_at),
        "ended_at": iso(turn.ended_at),
        "commands": [
            {
                "command": c.title,
                "exit_code": c.exit_code,
                "output": c.output,
                "duration": c.duration,
            }
            for c in calls
            if c.kind == "command"
        ],
    }


def entry(entry: Entry) -> Json:
    fields = entry._asdict() | {"time": iso(entry.time)}
    if not isinstance(entry, ToolCall):
        return {"type": "message" if isinstance(entry, Message) else "notice"} | fields
    changes = [
        {"path": c.path, "old_path": c.old_path, "status": c.status, "diff": c.hunks}
        for c in entry.changes
    ]
    return (
        {"type": "tool"}
        | fields
        | {"changes": changes, "steps": [s._asdict() for s in entry.steps]}
    )


def context(turns: Sequence[Turn]) -> list[Json]:
    readings = ((turn.number, turn.reading) for turn in turns)
    return [
        {
            "turn": n,
            "tokens": r.tokens,
            "window": r.window,
            "left": context_left(r.tokens, r.window),
        }
        for n, r in readings
        if r
    ]
