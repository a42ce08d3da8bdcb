"""What is sent to a chat: short, plain and masked."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from codex_browser.display import visible
from codex_browser.jobs.job import Job
from codex_browser.masking.secrets import mask
from codex_browser.service import jobs

BUTTON_PREFIX = "codex-browser"
COMMANDS = {
    "job": "PROJECT TASK starts a job",
    "jobs": "[ID] shows the latest jobs, or one",
    "jobdeny": "PLAN REASON sends a plan back",
    "jobcancel": "ID ends a job",
    "jobresume": "ID takes up one that has stopped",
}
_LISTED_JOBS = 10
# Telegram takes 4,096 UTF-16 units, and a plan has to leave room for what surrounds it.
_MESSAGE_UNITS, _PLAN_UNITS = 4000, 3000


class Button(Struct, frozen=True):
    label: str
    data: str  # what a press sends back; at most 64 bytes


class Message(Struct, frozen=True):
    """Make one with `plain` or `about`, which mask it."""

    text: str
    buttons: tuple[Button, ...] = ()


def plain(text: str, buttons: Iterable[Button] = ()) -> Message:
    return Message(_fitted(text, _MESSAGE_UNITS, "…"), tuple(buttons))


def about(job: Job) -> Message:
    """The receipt, with the plan and its buttons, or with what can be done next."""
    receipt = jobs.receipt(job)
    match job.state:
        case "waiting":
            name = f"{job.id}-{job.approval}"
            rest = f"…\nThe plan goes on: `codex-browser job status {job.id}` shows all of it."
            plan = _fitted(job.plan_text, _PLAN_UNITS, rest)
            buttons = [
                Button(verb.title(), f"{BUTTON_PREFIX}:{verb}:{name}")
                for verb in ("approve", "deny")
            ]
            return plain(f"{receipt}\n\n{plan}\n\nWith a reason: /jobdeny {name} REASON", buttons)
        case "stopped" | "failed":
            return plain(f"{receipt}\n\nTo go on: /jobresume {job.id}")
        case "done":
            return plain(f"{receipt}\n\nThe work is on the branch {job.branch}. Nothing is merged.")
    return plain(receipt)


def listing(latest_first: Sequence[Job]) -> Message:
    lines = [f"{job.id} {job.state}: {job.title}" for job in latest_first[:_LISTED_JOBS]]
    if earlier := latest_first[_LISTED_JOBS:]:
        lines.append(f"And {len(earlier):,} more.")
    return plain("\n".join(lines) or "There are no jobs.")


def usage(projects: Iterable[str]) -> Message:
    lines = [f"/{name} {summary}" for name, summary in COMMANDS.items()]
    names = ", ".join(projects) or "none yet. Add [jobs.projects.NAME] to the settings"
    return plain("\n".join([*lines, f"Projects: {names}."]))


def _fitted(text: str, units: int, ending: str) -> str:
    """Masked before it is cut, since half a secret is harder to recognise."""
    encoded = visible(mask(text)).encode("utf-16-le", errors="replace")
    kept = encoded[: 2 * units].decode("utf-16-le", errors="ignore")
    return kept + ending if len(encoded) > 2 * units else kept
