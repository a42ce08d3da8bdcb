"""The JSON of journals and memories. As in `export.contract`, fields may only be added."""

from collections.abc import Iterable

from codex_browser.display import iso
from codex_browser.model import Session
from codex_browser.notes.journal import Agent, Check, Instruction, Journal
from codex_browser.notes.memories import MemoryFile
from codex_browser.notes.remembering import Verdict
from codex_browser.service.shapes import Json, goal, plan_step, summary
from codex_browser.sources.codex.memory_settings import Settings


def journal(journal: Journal) -> Json:
    return summary(journal.session) | {
        "goal": goal(journal.goal),
        "instructions": [_instruction(each) for each in journal.instructions],
        "plan": [plan_step(step) | {"turn": journal.plan_turn} for step in journal.plan],
        "subagents": [_subagent(agent) for agent in journal.agents],
        "changed_files": [{"path": file.path, "turns": file.turns} for file in journal.files],
        "checks": [_check(check) for check in journal.checks],
    }


def _instruction(instruction: Instruction) -> Json:
    return {
        "turn": instruction.turn,
        "text": instruction.text,
        "correction": instruction.correction,
        "before_compaction": instruction.before_compaction,
    }


def _subagent(agent: Agent) -> Json:
    return {
        "session": agent.session.id,
        "depth": agent.depth,
        "turn": agent.turn,
        "state": agent.state,
        "tokens": agent.tokens,
        "files": agent.files,
        "task": agent.session.title,
    }


def _check(check: Check) -> Json:
    return {
        "command": check.command,
        "turn": check.turn,
        "result": check.result,
        "exit_code": check.exit_code,
        "stale": check.stale,
    }


def memories(
    settings: Settings,
    files: Iterable[MemoryFile],
    verdicts: Iterable[tuple[Session, Verdict]],
    has_database: bool,
) -> Json:
    return {
        "settings": {
            name: {"value": value, "default": default}
            for name, value, default in settings.beside_defaults()
        },
        "files": [
            {"name": f.name, "kind": f.kind, "path": f.path, "session": f.session} for f in files
        ],
        "sessions": [_verdict(session, verdict) for session, verdict in verdicts],
        "database": has_database,
    }


def _verdict(session: Session, verdict: Verdict) -> Json:
    return {
        "id": session.id,
        "title": session.title,
        "state": verdict.state,
        "reason": verdict.reason,
        "eligible_at": iso(verdict.eligible_at),
        "uses": verdict.uses,
        "summary_file": verdict.summary_file,
    }


def memory_file(file: MemoryFile) -> Json:
    return {"name": file.name, "kind": file.kind, "path": file.path, "text": file.text}


def memory_line(file: MemoryFile, number: int, text: str) -> Json:
    return {"name": file.name, "line": number, "text": text, "session": file.session}
