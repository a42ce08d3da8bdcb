"""What is sent to a chat: short, plain and masked."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from codex_browser.base.display import first_few, one_line, visible
from codex_browser.jobs import control
from codex_browser.jobs.job import Job
from codex_browser.masking.secrets import mask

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
_MESSAGE_UNITS = 4000
_PAGE_UNITS = 3000


class Button(Struct, frozen=True):
    label: str
    data: str  # what a press sends back; at most 64 bytes


class Message(Struct, frozen=True):
    """Make one with `plain` or `about`, which mask it."""

    text: str
    buttons: tuple[Button, ...] = ()


def plain(text: str, buttons: Iterable[Button] = ()) -> Message:
    """Return a message that is masked, and cut if it is too long."""
    start, *rest = _pages(text, _MESSAGE_UNITS)
    return Message(f"{start}…" if rest else start, tuple(buttons))


def about(job: Job) -> Message:
    """Return the receipt, with the plan and its buttons, or with what can be done next."""
    if job.waiting_for == "plan":
        return plan_page(job, 1)
    parts = [control.receipt(job)]
    buttons = []
    if job.waiting_for == "diff":
        parts.append(diff_is_not_sent(job))
        parts.append(_how_to_deny(job))
        buttons.append(_button("Deny", "deny", _request_name(job)))
    elif job.state in ("stopped", "failed"):
        parts.append(f"To go on: /jobresume {job.id}")
    elif job.has_work_to_merge:
        parts.append(f"The work is on the branch {job.branch}. Nothing is merged.")
    for heading, names in job.warnings.items():
        lines = first_few([f"  {one_line(name, 100)}" for name in names])
        parts.append("\n".join([f"{heading}:", *lines]))
    return plain("\n\n".join(parts), buttons)


def plan_pages(job: Job) -> list[str]:
    return _pages(job.plan_text, _PAGE_UNITS)


def plan_page(job: Job, number: int) -> Message:
    """Return one page of a plan. Each leads to the next, and only the last can approve."""
    pages = plan_pages(job)
    name = _request_name(job)
    parts = [control.receipt(job), pages[number - 1]]
    if len(pages) > 1:
        parts.append(f"This is part {number} of {len(pages)} of the plan.")
    if number < len(pages):
        forward = _button("Read on", "page", f"{name}:{number + 1}")
    elif number > 1:
        forward = _button("Approve", "approve", f"{name}:{number}")
    else:
        forward = _button("Approve", "approve", name)
    text = "\n\n".join([*parts, _how_to_deny(job)])
    return plain(text, [forward, _button("Deny", "deny", name)])


def diff_is_not_sent(job: Job) -> str:
    return (
        "A diff is not sent here. At your computer, read it with "
        f"`codex-browser job diff {job.id}`, and approve it there."
    )


def confirmation(project: str, task: str, token: str) -> Message:
    """Return the question whether to start a job. It shows the task's end, where a cut would be."""
    shown = mask(task)
    if len(shown) > 1000:
        shown = f"{shown[:500]}\n…\n{shown[-500:]}"
    return plain(f"Start this job in {project}?\n\n{shown}", [_button("Start", "start", token)])


def listing(latest_first: Sequence[Job]) -> Message:
    lines = [f"{job.id} {job.state}: {job.title}" for job in latest_first[:_LISTED_JOBS]]
    if earlier := latest_first[_LISTED_JOBS:]:
        lines.append(f"And {len(earlier):,} more.")
    return plain("\n".join(lines) or "There are no jobs.")


def usage(projects: Iterable[str]) -> Message:
    lines = [f"/{name} {summary}" for name, summary in COMMANDS.items()]
    names = ", ".join(projects) or "none yet. Add [jobs.projects.NAME] to the settings"
    return plain("\n".join([*lines, f"Projects: {names}."]))


def utf16_length(text: str) -> int:
    """Return a text's length as Telegram counts it."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def _request_name(job: Job) -> str:
    return f"{job.id}-{job.approval}"


def _how_to_deny(job: Job) -> str:
    return f"With a reason: /jobdeny {_request_name(job)} REASON"


def _button(label: str, verb: str, subject: str) -> Button:
    return Button(label, f"{BUTTON_PREFIX}:{verb}:{subject}")


def _pages(text: str, units: int) -> list[str]:
    """Split a text, after a line where possible. It is masked first, so no secret is halved."""
    rest = visible(mask(text))
    pages = []
    while utf16_length(rest) > units:
        page = rest.encode("utf-16-le")[: 2 * units].decode("utf-16-le", errors="ignore")
        line_end = page.rfind("\n", len(page) // 2)
        if line_end > 0:
            page = page[: line_end + 1]
        pages.append(page)
        rest = rest[len(page) :]
    return [*pages, rest]
