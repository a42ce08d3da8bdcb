"""resume, fork and rewind."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from codex_browser.changes import rewind as rewinding
from codex_browser.changes.forks import fork_session, forks_on_launch
from codex_browser.changes.timeline import open_timeline
from codex_browser.cli import terminal
from codex_browser.cli.showing import IF_MOVED, open_session
from codex_browser.display import plural
from codex_browser.errors import BrowserError
from codex_browser.manage.actions import carry_out
from codex_browser.manage.plan import make_plan
from codex_browser.service.shapes import summary
from codex_browser.sources.codex.launch import Launch, MissingDirectoryError, reopen


def launch(args: Namespace, make: Callable[[str | None], Launch], **facts: object) -> int:
    """`make` takes the directory that the person chose, if any."""
    chosen, status = make(args.cd), None
    if not args.no_launch:
        try:
            chosen.check()
        except MissingDirectoryError as error:
            if not (other := terminal.ask(f"{error} Open Codex in which directory instead?")):
                raise BrowserError(f"{error} Name another with -C DIR.") from None
            chosen = make(other)
        status = chosen.run()
    elif not os.path.isdir(chosen.directory):
        terminal.note(f"The directory {chosen.directory} is gone. Name another with -C DIR.")
    facts |= {"command": chosen.command, "cwd": chosen.directory, "exit_code": status}
    terminal.report(args, facts, [chosen.command] * args.no_launch)
    return int(bool(status))


def resume(args: Namespace) -> int:
    library = terminal.open_library(args)
    session = terminal.resolve(library, args.id)
    resuming = partial(reopen, library.home, "resume", session, arguments=args.passed_on)
    resuming()  # what it refuses is refused before anything is unarchived
    if session.live and not (args.anyway or args.no_launch):
        raise BrowserError("Another Codex has this session open. Fork it, or resume it --anyway.")
    if session.archived and (args.unarchive or not args.no_launch):
        if not (args.unarchive or terminal.agrees("This session is archived. Unarchive it?")):
            raise BrowserError("This session is archived. Add --unarchive to bring it back first.")
        for _, reason in carry_out(library.home, make_plan(library, "unarchive", [session])).failed:
            raise BrowserError(reason)
    return launch(args, resuming, id=session.id)


def fork(args: Namespace) -> int:
    library, transcript = open_session(args)
    home, session = library.home, transcript.session
    if not args.no_launch and forks_on_launch(transcript, args.turn, args.passed_on):
        forking = partial(reopen, home, "fork", session, arguments=args.passed_on)
        return launch(args, forking, id=session.id)
    made = fork_session(transcript, args.turn, args.cd, args.passed_on)
    forked = terminal.brought_up_to_date(library).resolve(made)
    if not args.no_launch:
        terminal.note(f"Forked as {made}.")
        resuming = partial(reopen, home, "resume", forked, arguments=args.passed_on)
        return launch(args, resuming, id=made)
    terminal.report(args, summary(forked), [made])
    return 0


def rewind(args: Namespace) -> int:
    library, transcript = open_session(args)
    with open_timeline(library, transcript, args.repo) as timeline:
        if timeline.limitation:
            raise BrowserError(f"{timeline.limitation} {IF_MOVED}")
        if args.turn and not (args.no_fork or shutil.which(library.home.program)):
            raise BrowserError("Codex was not found. Without it, --no-fork rewinds the code alone.")
        made = rewinding.rewind(
            transcript, timeline, args.turn, args.to, not args.no_fork, args.passed_on
        )
    later = rewinding.left_behind(timeline, args.turn)
    paths = sorted({file.path for step in later for file in step.files})
    opening = rewinding.opening(transcript, made, args.passed_on)
    moment = f"after turn {args.turn}" if args.turn else "before the session"
    lines = [
        f"{made.worktree}, on branch {made.branch}, has the code as it was {moment}.",
        rewinding.certainty(made.exact, made.missing),
    ]
    if paths:
        lines.append(f"Left behind, in {plural(len(paths), 'file')}: {', '.join(paths[:12])}")
    if not args.no_fork:
        lines.append(f"Carry on with: {opening.command}")
    data = {
        field: getattr(made, field) for field in ("worktree", "branch", "fork", "exact", "missing")
    }
    terminal.report(args, data | {"left_behind": paths}, lines)
    at_terminal = terminal.is_interactive() and sys.stdout.isatty()
    if args.no_fork or args.no_launch or args.json or not at_terminal:
        return 0
    return int(bool(opening.run()))
