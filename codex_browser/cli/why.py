"""The why command: find the turn that wrote a line, a file or a commit."""

import os
from argparse import Namespace
from collections.abc import Iterator
from textwrap import indent

from codex_browser.base import display
from codex_browser.base.errors import UsageError
from codex_browser.changes.explanation import CUT_SHORT, causes_json, conversation, explain
from codex_browser.changes.why import Cause
from codex_browser.cli import arguments
from codex_browser.cli.homes import open_browser
from codex_browser.cli.screen import open_screen
from codex_browser.cli.terminal import note, report
from codex_browser.model import wording
from codex_browser.model.entries import Role

_LONGEST_ASIDE = 160


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("why", why, "find the turn that wrote a line, a file or a commit")
    parser.add_argument("target", metavar="FILE[:LINE]|COMMIT")
    parser.add_argument("--repo", metavar="DIR", help="look for it here, not in this directory")
    arguments.add_flag(parser, "--open", "open the screen on that change")


def why(args: Namespace) -> int:
    if args.open and args.json:
        raise UsageError("--open shows the screen, so it cannot go with --json.")
    browser = open_browser(args)
    explanation = explain(browser, args.target, args.repo)
    if args.open and explanation.causes:
        os.chdir(explanation.repository)  # where the screen looks first
        return open_screen(browser.scope, explanation.query)
    lines = (line for n, cause in enumerate(explanation.causes) for line in _lines(cause, not n))
    report(args, list(causes_json(explanation)), lines)
    if not explanation.causes:
        for line in (explanation.verdict, *explanation.doubts):
            note(line)
    if explanation.is_cut_short:
        note(CUT_SHORT)
    return 0


def _lines(cause: Cause, is_first: bool) -> Iterator[str]:
    """Yield the lines of the answer. Only the most direct cause is quoted whole."""
    session = cause.session
    turn = cause.turn
    when = display.local_time(turn.started_at or session.created_at)
    if not is_first:
        yield ""
    yield f"{display.short_id(session.id)}  {display.one_line(session.title)}"
    yield " · ".join([f"Turn {turn.number}", when, *_account(cause), *wording.turn_labels(turn)])
    prompt, answer = conversation(cause)
    said: dict[Role, str | None] = {"prompt": prompt, "answer": answer}
    for role, text in said.items():
        if text:
            yield wording.speaker(role, cause.transcript.agent)
            yield indent(text.strip() if is_first else display.one_line(text, _LONGEST_ASIDE), "  ")


def _account(cause: Cause) -> Iterator[str]:
    commit = f"{cause.commit:.8}" if cause.commit else None
    if cause.lines:
        yield f"wrote {display.plural(cause.lines, 'line')}"
    if not commit:
        yield "not committed"
    elif cause.role == "wrote":
        yield f"now in {commit}"
    else:
        yield f"committed {'as' if cause.exact else 'what is now'} {commit}"
    if not cause.exact:
        yield "matched by content"
