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
    found = retention.outlooks(open_browser(args).library)
    data = [retention.outlook_json(each) for each in found]
    terminal.report(args, data, _lines(found) if found else [_NONE])


def _lines(found: Sequence[Outlook]) -> Iterator[str]:
    for each in found:
        yield f"{each.home.home.path}: {each.summary}"
        yield from (f"  {short_id(s.id)}  {one_line(s.title, 64)}" for s in each.expiring)
    if any(each.expiring for each in found):
        yield "`retention raise` keeps them."


def raise_period(args: Namespace) -> None:
    found = retention.outlooks(open_browser(args).library)
    if not found:
        raise BrowserError(_NONE)
    if len(found) > 1:
        paths = ", ".join(each.home.home.path for each in found)
        raise UsageError(f"Name one of these with --home: {paths}.")
    days = max(SUGGESTED_DAYS, found[0].days) if args.days is None else args.days
    apply_edit(args, retention.plan_raise(found[0], days))
