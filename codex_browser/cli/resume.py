"""The resume, fork and rewind commands."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial

from codex_browser.base import clipboard, tmux
from codex_browser.base.display import plural, visible
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.changes.rewind import certainty, unseen_lines
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import open_browser, open_session
from codex_browser.cli.show import IF_MOVED
from codex_browser.model import Session
from codex_browser.model.public_json import summary
from codex_browser.service import attention, launching, moving, paste_reply
from codex_browser.service.browser import Browser
from codex_browser.sources.agent_command import Launch, MissingDirectoryError

_ONLY_PRINT = "print the command instead of opening the agent"


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("resume", resume, "open a session in its agent")
    arguments.add_id(parser, optional=True)
    arguments.add_flag(parser, "--last", "the latest in this repository or directory, of any agent")
    add_launch_options(parser)
    parser.add_argument(
        "--say", metavar="TEXT", help="send this message; an open session gets it pasted, unsent"
    )
    arguments.add_flag(parser, "--unarchive", "unarchive it first")
    arguments.add_flag(parser, "--anyway", "even if it is open elsewhere")
    arguments.add_passed_on(parser)

    parser = commands.add("fork", fork, "continue a copy of a session")
    arguments.add_id(parser)
    parser.add_argument("--turn", type=arguments.count, metavar="N", help="the last turn to keep")
    add_launch_options(parser, "make the fork without opening it")
    arguments.add_passed_on(parser)

    parser = commands.add("rewind", rewind, "go back to a turn in a new worktree and a fork")
    arguments.add_id(parser)
    parser.add_argument(
        "--turn", type=arguments.count, required=True, metavar="N", help="0 is before the session"
    )
    parser.add_argument("--to", required=True, metavar="DIR", help="the new worktree")
    arguments.add_repo(parser)
    arguments.add_flag(parser, "--no-fork", "only the code")
    arguments.add_flag(parser, "--no-launch", _ONLY_PRINT)
    arguments.add_passed_on(parser)


def add_launch_options(parser: ArgumentParser, no_launch: str = _ONLY_PRINT) -> None:
    parser.add_argument("-C", "--cd", metavar="DIR", help="open the agent in this directory")
    arguments.add_flag(parser, "--no-launch", no_launch)


def launch(args: Namespace, make: Callable[[str | None], Launch], **facts: object) -> int:
    """Run or print a launch. `make` builds it for the directory that the person chose, if any."""
    chosen = make(args.cd)
    terminal.note(*chosen.warnings)
    if args.no_launch:
        if not os.path.isdir(chosen.directory):
            terminal.note(f"The directory {chosen.directory} is gone. Name another with -C DIR.")
        terminal.report(args, facts | launching.launch_json(chosen, None), [chosen.command])
        return 0
    try:
        chosen.check()
    except MissingDirectoryError as error:
        question = f"{error} Open {chosen.home.agent.title} in which directory instead?"
        if not (other := terminal.ask(question)):
            raise BrowserError(f"{error} Name another with -C DIR.") from None
        chosen = make(other)
    # The agent's screen would cover a warning before it is read.
    if chosen.warnings and terminal.is_interactive() and not terminal.agrees("Go on?"):
        raise BrowserError(f"{chosen.home.agent.title} was not opened.")
    status = chosen.run()
    terminal.report(args, facts | launching.launch_json(chosen, status), [])
    return 1 if status else 0


def resume(args: Namespace) -> int:
    if args.last == (args.id is not None):
        raise UsageError("resume takes a session's ID, or --last.")
    if args.say is not None and not args.say.strip():
        raise UsageError("--say needs a message.")
    browser = open_browser(args)
    session = launching.last_session(browser) if args.last else browser.resolve(args.id)
    opens_it = args.anyway or args.no_launch or args.passed_on or args.cd
    if args.say and not opens_it and attention.with_present_state(browser, session).live:
        return _say_to_open_session(args, browser, session)
    is_plain = not (opens_it or args.json or args.say)
    if is_plain and terminal.is_interactive() and (pane := attention.pane_of(browser, session)):
        tmux.go_to(pane.id)
        return 0
    words = [*args.passed_on, *_prompt_arguments(args, browser, session)]
    if not args.cd:
        session = _after_any_move(args, browser, session)
    if not args.no_launch:
        _prepare_resume(args, browser, session)
    elif args.unarchive:
        launching.unarchive(browser, session, args.passed_on)
    reopen = partial(launching.reopen, browser, session, arguments=words)
    return launch(args, reopen, id=session.id)


def _say_to_open_session(args: Namespace, browser: Browser, session: Session) -> int:
    try:
        pane = paste_reply.paste(browser, session, args.say)
    except paste_reply.NotAtPromptError as error:
        raise _not_sent(error, args.say) from None
    terminal.note("Pasted at its prompt. Enter there sends it.")
    facts = {"id": session.id, "command": None, "cwd": session.cwd, "exit_code": None}
    terminal.report(args, facts, [])
    if terminal.is_interactive():
        tmux.go_to(pane)
    return 0


def _prompt_arguments(args: Namespace, browser: Browser, session: Session) -> Sequence[str]:
    try:
        return launching.prompt_arguments(browser, session, args.say) if args.say else ()
    except launching.PromptRefusedError as error:
        raise _not_sent(error, args.say) from None


def _not_sent(reason: BrowserError, message: str) -> BrowserError:
    """Copy a message that cannot be delivered, and return the error that says so."""
    fate = "was copied instead" if clipboard.copy(visible(message)) else "was not sent"
    return BrowserError(f"{reason} The message {fate}.")


def _after_any_move(args: Namespace, browser: Browser, session: Session) -> Session:
    """Offer the current repository for a session whose own is gone, if it has its commits."""
    if not moving.is_lost(session):
        return session
    move = moving.likely_move(browser.transcript(session))
    if move is None:
        return session
    if not args.json and terminal.agrees(f"Has {move.old} moved to {move.new}?"):
        moving.remember(browser, move.old, move.new)
        return browser.resolve(session.id)
    if args.json or not terminal.is_interactive():
        command = shlex.join(["moved", move.old, move.new])
        terminal.note(f"This repository has the session's commits. If it has moved, run: {command}")
    return session


def _prepare_resume(args: Namespace, browser: Browser, session: Session) -> None:
    prepare = partial(launching.prepare_resume, browser, session, args.passed_on)
    try:
        prepare(anyway=args.anyway, unarchiving=args.unarchive)
    except launching.LiveError as error:
        raise BrowserError(f"{error} Fork it, or resume it --anyway.") from None
    except launching.ArchivedError as error:
        if not terminal.agrees(f"{error} Unarchive it?"):
            raise BrowserError(f"{error} Add --unarchive to bring it back first.") from None
        prepare(anyway=args.anyway, unarchiving=True)


def fork(args: Namespace) -> int:
    browser, transcript = open_session(args)
    session = transcript.session
    if args.turn is None and not args.no_launch:
        forking = partial(launching.fork_on_launch, browser, session, arguments=args.passed_on)
        if usual := forking():
            return launch(args, lambda directory: forking(directory) or usual, id=session.id)
    made = launching.fork(browser, transcript, args.turn, args.cd, args.passed_on)
    forked = launching.indexed_fork(browser, session, made)
    if args.no_launch:
        terminal.report(args, summary(forked), [made])
        return 0
    terminal.note(f"Forked as {made}.")
    reopen = partial(launching.reopen, browser, forked, arguments=args.passed_on)
    return launch(args, reopen, id=made)


def rewind(args: Namespace) -> int:
    browser, transcript = open_session(args)
    try:
        made = launching.rewind(
            browser,
            transcript,
            args.turn,
            args.to,
            with_chat=not args.no_fork,
            repository=args.repo,
            arguments=args.passed_on,
        )
    except launching.NoHistoryError as error:
        raise BrowserError(f"{error} {IF_MOVED}") from None
    except launching.NoProgramError as error:
        raise BrowserError(f"{error} Without it, --no-fork rewinds the code alone.") from None
    moment = f"after turn {args.turn}" if args.turn else "before the session"
    lines = [
        f"{made.worktree}, on branch {made.branch}, has the code as it was {moment}.",
        certainty(made.exact, made.missing),
        *unseen_lines(made.unseen_commands),
    ]
    if paths := made.left_behind:
        lines.append(f"Left behind, in {plural(len(paths), 'file')}: {', '.join(paths[:12])}")
    if args.no_fork:
        terminal.report(args, launching.rewound_json(made), lines)
        return 0
    opening = launching.open_rewound(browser, transcript.session, made, args.passed_on)
    lines.append(f"Carry on with: {opening.command}")
    terminal.report(args, launching.rewound_json(made), lines)
    if args.no_launch or args.json or not (terminal.is_interactive() and sys.stdout.isatty()):
        return 0
    return 1 if opening.run() else 0
