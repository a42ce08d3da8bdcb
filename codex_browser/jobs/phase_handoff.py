"""From an agent's last message to the handoff that closes its phase."""

import re
import time
from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from codex_browser.base.display import iso, one_line
from codex_browser.base.errors import BrowserError
from codex_browser.handoffs.handoff_file import (
    FORMAT,
    MAX_FILE_BYTES,
    Record,
    dump,
    parse,
    problems_of,
    texts_of,
)
from codex_browser.handoffs.vault import read_handoff
from codex_browser.jobs import store
from codex_browser.jobs.job import Job
from codex_browser.jobs.settings import LIST_FIELDS, JobSettings
from codex_browser.masking.secrets import mask

_BLOCK = re.compile(r"(?ms)^(`{3,})ya?ml[ \t]*\n(.*?)^\1")


class Answer(Struct, frozen=True):
    """What an agent wrote in the form that it was given."""

    fields: Record = field(default_factory=dict)
    problem: str | None = None  # why there are none

    def texts(self, name: str) -> list[str]:
        return [mask(text).strip() for text in texts_of(self.fields, name)]

    def text(self, name: str) -> str:
        return " ".join(self.texts(name))

    def section(self, name: str) -> "Answer":
        """Return the fields under `name`, or all of them if the agent did not indent them."""
        inner = self.fields.get(name)
        return Answer(inner) if isinstance(inner, dict) else self


def read_answer(message: str) -> Answer:
    """Parse the last YAML block of an agent's message."""
    blocks = _BLOCK.findall(message[-MAX_FILE_BYTES:].replace("\r\n", "\n"))
    if not blocks:
        return Answer(problem="The answer has no ```yaml block.")
    try:
        return Answer(parse(blocks[-1][1], "The answer"))
    except BrowserError as error:
        return Answer(problem=str(error))


def draft(job: Job, answer: Answer, settings: JobSettings) -> Record:
    """Build a handoff from the agent's answer and the fields that only the job may write."""
    lists = {name: answer.texts(name) for name in LIST_FIELDS}
    checks = (
        [mask(check) for check in job.checks]
        or lists["checks_to_run"]
        or ["Compare the diff with brief.md"]
    )
    return {
        "format": FORMAT,
        "task": mask(job.title),
        "phase": job.phase,
        "decisions": list(job.decisions),
        "plan": list(job.plan),
        **lists,
        "checks_to_run": checks,
        "next_action": answer.text("next_action"),
        "stop_conditions": [f"A session may take {settings.max_minutes:g} minutes"],
        "updated_at": iso(int(time.time())),
        "source": {
            "session": job.steps[-1].session,
            "agent": job.roles[job.phase].agent,
            "cwd": store.worktree(job.id),
            "branch": job.branch,
        },
    }


def problems(record: Record, answer: Answer, required: Sequence[str]) -> list[str]:
    """Return what `handoff check` would find, and each required field that is empty."""
    if answer.problem:
        return [answer.problem]
    faults = problems_of(record)
    faults += [f"{name}: empty" for name in required if not record.get(name)]
    if len(dump(record).encode()) > MAX_FILE_BYTES:
        faults.append(f"The handoff is over the limit of {MAX_FILE_BYTES:,} bytes.")
    return faults


def latest(job: Job) -> Answer:
    """Read the job's last handoff from its file, which the person may have edited."""
    if not job.handoff:
        return Answer()
    return Answer(read_handoff(store.folder(job.id) / job.handoff))


def save(job: Job, record: Record) -> Job:
    name = f"handoffs/{len(job.steps):02}-{record['phase']}.yaml"
    return replace(job, handoff=store.write(job.id, name, dump(record)))


def shortened(texts: Sequence[str]) -> list[str]:
    """Cut findings to what fits in a handoff. The report has them whole."""
    return [one_line(text, 500) for text in texts[:20]]
