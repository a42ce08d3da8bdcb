"""A job's lines in the list."""

from rich.console import Console
from rich.text import Text

from codex_browser.base import display
from codex_browser.jobs.summaries import JobSummary
from codex_browser.ui.draw.text import joined, spread

# A sign, a word and their style, by state.
_LOOKS = {
    "running": ("●", "", "good"),
    "waiting": ("◆", "approve", "warning"),
    "stopped": ("◇", "stopped", "bad"),
    "failed": ("◇", "failed", "bad"),
    "cancelled": (" ", "cancelled", "muted"),
    "done": (" ", "done", "good"),
}


def job_lines(job: JobSummary, _: Console, width: int) -> list[Text]:
    sign, word, style = _LOOKS[job.state]
    when = joined((f"{word} ", style), (display.age(job.updated_at), "muted"))
    facts = job.repo if job.has_ended else f"{job.repo} · {job.phase}"
    return [
        spread(joined((f"{sign} ", style), job.title), when, width),
        spread(joined(("  job ", "violet"), (display.one_line(facts), "muted")), "", width),
    ]
