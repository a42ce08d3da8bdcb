"""What Codex's memory pipeline kept from two of the sessions."""

import os
from pathlib import Path

from msgspec import Struct

from codex_browser.demo.codex_session import Session

SUMMARY = """\
v1

## User Profile

Maintains a Python web shop and its billing service.

## User preferences

- Wants the cause explained before a fix, and small commits.

## What's in Memory

- shop: webhook retries, idempotency
- billing: Decimal, rounding half up
"""

SKILL = """\
---
name: check-money
description: Check a change to billing for float arithmetic and lost cents.
---

1. Search for `round(` and `float(`. Only `to_cents` may round.
2. Check that the parts of any split add up to the whole.
3. Run `pytest -q`.
"""


class Memory(Struct, frozen=True):
    session: Session
    slug: str
    title: str
    outcome: str
    lessons: str

    @property
    def summary_file(self) -> str:
        started = self.session.file.started
        return f"{started:%Y-%m-%dT%H-%M-%S}-{self.session.id[-4:]}-{self.slug}.md"

    @property
    def origin(self) -> dict[str, object]:
        return {
            "updated_at": self.session.file.now.isoformat(timespec="seconds"),
            "rollout_path": self.session.file.path,
            "cwd": self.session.project.path,
        }


def write(home: Path, webhooks: Session, decimals: Session) -> None:
    memories = (
        Memory(
            webhooks,
            "webhook_retries",
            "Payment webhook retries",
            "success. Four attempts with jittered backoff and an idempotency key.",
            "- Retry only 5xx and 429.\n- Every attempt carries the same `Idempotency-Key`.\n",
        ),
        Memory(
            decimals,
            "decimal_money",
            "Money as Decimal",
            "partial. The code is converted; the backfill and the column migration remain.",
            "- Round only with `billing.money.to_cents`, half up.\n"
            "- Never recalculate an issued invoice.\n",
        ),
    )
    files = {
        "memory_summary.md": SUMMARY,
        "MEMORY.md": "\n".join(map(_task_group, memories)),
        "raw_memories.md": "\n".join(["# Raw Memories\n", *map(_raw_memory, memories)]),
        "skills/check-money/SKILL.md": SKILL,
        **{f"rollout_summaries/{m.summary_file}": _rollout_summary(m) for m in memories},
    }
    consolidated = decimals.file.now.timestamp() + 8 * 3600
    for name, text in files.items():
        path = home / "memories" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        os.utime(path, (consolidated, consolidated))


def _header(fields: dict[str, object]) -> str:
    return "".join(f"{name}: {value}\n" for name, value in fields.items())


def _rollout_summary(memory: Memory) -> str:
    header = _header({"thread_id": memory.session.id, **memory.origin, "git_branch": "main"})
    return f"{header}\n# {memory.title}\n\nOutcome: {memory.outcome}\n"


def _raw_memory(memory: Memory) -> str:
    header = _header(memory.origin | {"rollout_summary_file": memory.summary_file})
    return f"## Thread `{memory.session.id}`\n{header}\ntask: {memory.title}\n{memory.lessons}"


def _task_group(memory: Memory) -> str:
    return (
        f"# Task Group: {memory.title}\n\napplies_to: cwd={memory.session.project.path}\n\n"
        f"## Reusable knowledge\n\n{memory.lessons}\n### rollout_summary_files\n\n"
        f"- rollout_summaries/{memory.summary_file} (thread_id={memory.session.id})\n"
    )
