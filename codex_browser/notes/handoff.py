"""Drafting a handoff: the journal as a short record that a person or an agent can finish."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from codex_browser.display import iso, one_line, plural
from codex_browser.errors import BrowserError
from codex_browser.masking.secrets import mask, masked
from codex_browser.notes.fitting import fit
from codex_browser.notes.journal import Check, Journal, describe_goal
from codex_browser.notes.opening import task_of
from codex_browser.notes.record import FORMAT, MAX_FILE_BYTES, Record, dump, parse

# About 2,000 tokens, at a cautious three and a half bytes each.
MAX_BYTES = 7000
TO_FILL = ("phase", "decisions", "facts", "open_questions", "next_action", "stop_conditions")
_LIST_BYTES = 700


def draft(journal: Journal, decisions: Sequence[str] = ()) -> Record:
    """`decisions` are links to notes in the vault."""
    session, goal, last = journal.session, journal.goal, journal.last_turn
    open_steps = [step for step in journal.plan if step.status != "completed"]
    step = next((s for s in open_steps if s.status == "in_progress"), next(iter(open_steps), None))
    done = len(journal.plan) - len(open_steps)
    cut_short = last and last.status != "completed" and last.headline
    budget = (
        goal and goal.token_budget and f"The goal's budget of {goal.token_budget:,} tokens is spent"
    )
    record: Record = {
        "format": FORMAT,
        "task": task_of(session),
        "phase": f"{done} of {plural(len(journal.plan), 'plan step')} done" if journal.plan else "",
        "goal": f"{one_line(goal.objective, 400)} ({describe_goal(goal)})" if goal else "",
        "constraints": [],
        "decisions": list(decisions),
        "facts": _facts(journal),
        "open_questions": re.findall(r"(?m)^[^\n?]{0,300}\?$", journal.last_answer.strip()[-900:]),
        "changed_artifacts": [file.path for file in journal.files],
        "checks_to_run": [check.command for check in reversed(journal.checks)],
        "next_action": one_line(step.text) if step else f"Finish: {cut_short}" if cut_short else "",
        "stop_conditions": [budget] if budget else [],
        "updated_at": iso(int(time.time())),
        "source": {"session": session.id, "cwd": session.cwd, "branch": session.branch},
        "left_out": [],
    }
    record |= _agents_own(journal.last_answer, record)
    return _fitted(masked(record), journal)


def _facts(journal: Journal) -> list[str]:
    facts = [_check_fact(check) for check in journal.checks[::-1][:3]]
    facts += [
        f"Still to do: {one_line(s.text, 120)}" for s in journal.plan if s.status != "completed"
    ]
    if journal.last_answer and "next_action:" not in journal.last_answer:
        facts.insert(0, f"The agent last said: {one_line(mask(journal.last_answer), 300)}")
    return facts


def _check_fact(check: Check) -> str:
    wording = {"not run": "was not run", "unknown": "had an unknown result"}
    result = wording.get(check.result, check.result)
    fact = f"`{one_line(mask(check.command), 80)}` {result} in turn {check.turn}"
    return f"{fact}, and files changed since" if check.stale else fact


def _agents_own(answer: str, record: Record) -> Record:
    """What the agent wrote when its lease ran out."""
    for block in re.findall(r"(?ms)^```ya?ml\n(.*?)^```", answer[:MAX_FILE_BYTES]):
        with suppress(BrowserError):
            written = parse(block, "the answer")
            taken: Record = {}
            for field in (*TO_FILL, "checks_to_run") if "next_action" in written else ():
                value = written.get(field) or []
                texts = [
                    one_line(str(v), 300) for v in (value if isinstance(value, list) else [value])
                ]
                if isinstance(record[field], list):
                    taken[field] = list(dict.fromkeys([*texts, *record[field]]))
                elif texts:
                    taken[field] = one_line(" ".join(texts), 300)
            return taken
    return {}


def _fitted(record: Record, journal: Journal) -> Record:
    for field, values in record.items():
        if isinstance(values, list) and field != "left_out":
            sizes = accumulate(len(value.encode()) + 5 for value in values)
            kept = sum(size <= _LIST_BYTES for size in sizes)
            if kept < len(values):
                record["left_out"].append(f"{len(values) - kept:,} more {field}")
                del values[kept:]
    instructions, others = masked(journal.instructions), record["left_out"]
    room = MAX_BYTES - len(dump(record).encode())
    while True:
        kept_words, cut = fit(instructions, room)
        record["constraints"] = [each.text.strip() for each in kept_words]
        note = f"{plural(cut, 'prompt')} cut or left out; `codex-browser journal` has them all"
        record["left_out"] = [*others, note] if cut else others
        if room <= 0 or len(dump(record).encode()) <= MAX_BYTES:
            return record
        room -= 200
