"""Running an action that changes sessions, and saying how it went."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

from codex_browser.base.display import one_line, plural, size
from codex_browser.cli import terminal
from codex_browser.manage import disk_usage, operations
from codex_browser.manage.home_actions import Progress
from codex_browser.manage.operations import Outcome
from codex_browser.manage.planning import Action
from codex_browser.manage.trash import Trashed
from codex_browser.service.browser import Browser


def run(
    args: Namespace, browser: Browser, expected: Outcome, act: Callable[[Progress], Outcome]
) -> int:
    """Run an action and report it. A dry run reports `expected` instead."""
    if args.dry_run:
        outcome = expected
        verb = "Would delete" if outcome.action is Action.ERASE else f"Would {outcome.action}"
    else:
        with terminal.progress("Done") as show:
            outcome = operations.settled(browser, act(show))
        verb = outcome.verb
    done = outcome.done
    lines = [f"{verb} {session.id}  {one_line(session.title, 60)}" for session in done]
    if len(done) > 1 or not (done or outcome.failed):
        lines.append(f"{plural(len(done), 'session')}, {size(outcome.bytes)}.")
    data = {"action": args.command, "dry_run": args.dry_run} | outcome.as_json()
    terminal.report(args, data, lines)
    terminal.note(*(f"Failed for {s.id}: {reason}" for s, reason in outcome.failed), *outcome.notes)
    if outcome.action is Action.TRASH and done and not args.dry_run:
        terminal.note("`restore ID` brings a session back, and `trash --empty` frees the disk.")
    return 1 if outcome.failed else 0


def purge(args: Namespace, browser: Browser, entries: Sequence[Trashed]) -> int:
    if entries and not args.dry_run:
        terminal.confirm(args, disk_usage.purge_question(entries))
    expected = Outcome(Action.ERASE, [session for entry in entries for session in entry.sessions])
    return run(args, browser, expected, partial(operations.purge, browser, entries))
