"""retention: what an agent is about to delete by itself."""

from argparse import Namespace
from collections.abc import Iterator, Sequence

from codex_browser.base.display import one_line, short_id
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import open_browser
from codex_browser.cli.hooks import apply_edit
from codex_browser.integrations import retention
from codex_browser.integrations.retention import SUGGESTED_DAYS, Outlook

_NONE = "No agent here deletes sessions by itself."


def add_commands(commands: arguments.Commands) -> None:
    summary = "which sessions an agent will delete within a week"
    verbs = commands.add_with_verbs("retention", summary)
    verbs.add("status", status, summary)

    parser = verbs.add("raise", raise_period, "have the agent keep sessions for longer")
    parser.add_argument(
        "--days", type=arguments.count, metavar="N", help=f"default {SUGGESTED_DAYS}"
    )
    arguments.add_confirmation(parser)


def status(args: Namespace) -> None:
    outlooks = retention.outlooks(open_browser(args).library)
    data = [retention.outlook_json(outlook) for outlook in outlooks]
    terminal.report(args, data, _lines(outlooks) if outlooks else [_NONE])


def _lines(outlooks: Sequence[Outlook]) -> Iterator[str]:
    for outlook in outlooks:
        yield f"{outlook.home.path}: {outlook.summary}"
        yield from (f"  {short_id(s.id)}  {one_line(s.title, 64)}" for s in outlook.expiring)
    if any(outlook.expiring for outlook in outlooks):
        yield "`retention raise` has the agent keep them, and `setup keep` keeps a copy of each."


def raise_period(args: Namespace) -> None:
    outlooks = retention.outlooks(open_browser(args).library)
    if not outlooks:
        raise BrowserError(_NONE)
    if len(outlooks) > 1:
        paths = ", ".join(outlook.home.path for outlook in outlooks)
        raise UsageError(f"Name one of these with --home: {paths}.")
    days = max(SUGGESTED_DAYS, outlooks[0].days) if args.days is None else args.days
    apply_edit(args, retention.plan_raise(outlooks[0], days))
