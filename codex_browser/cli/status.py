"""The status command: one line for a status bar, on which sessions need the person."""

from argparse import Namespace
from collections import Counter

from codex_browser.base.display import iso
from codex_browser.cli import arguments, homes
from codex_browser.cli.terminal import report
from codex_browser.jobs.listing import job_summaries
from codex_browser.service.attention_sections import FINISHED, NEEDS_YOU, WORKING, own_section
from codex_browser.service.rate_limits import RateLimit, limits_line, newest_limits, unexpired


def add_commands(commands: arguments.Commands) -> None:
    commands.add("status", status, "one line on who needs you, for a status bar")


def status(args: Namespace) -> None:
    sessions = homes.open_browser(args).sessions.values()
    jobs = job_summaries()
    in_jobs = {session_id for job in jobs for session_id in job.sessions}
    counts = Counter(job.section for job in jobs)
    for session in sessions:
        if session.live and session.id not in in_jobs:
            counts[own_section(session)] += 1
    limits = unexpired(newest_limits(sessions))
    fields = {
        "needs_you": counts[NEEDS_YOU],
        "finished": counts[FINISHED],
        "working": counts[WORKING],
        "limits": [_limit_json(limit) for limit in limits],
    }
    words = {
        NEEDS_YOU: "needs you" if counts[NEEDS_YOU] == 1 else "need you",
        FINISHED: "finished",
        WORKING: "working",
    }
    parts = [f"{counts[section]} {word}" for section, word in words.items() if counts[section]]
    if limits:
        parts.append(limits_line(limits))
    report(args, fields, [" · ".join(parts)])


def _limit_json(limit: RateLimit) -> dict[str, object]:
    return {
        "agent": limit.agent,
        "home": limit.home,
        "used_percent": limit.used_percent,
        "window_minutes": limit.window_minutes,
        "resets_at": iso(limit.resets_at),
    }
