"""restore, trash and usage."""

from argparse import Namespace
from functools import partial

from codex_browser.base.display import age, one_line, plural, short_id, size
from codex_browser.cli import homes, outcomes, terminal
from codex_browser.cli.arguments import Commands, add_confirmation, add_flag, count
from codex_browser.manage import disk_usage, operations
from codex_browser.manage.operations import Outcome
from codex_browser.manage.planning import Action
from codex_browser.manage.trash import Trashed


def add_commands(commands: Commands) -> None:
    parser = commands.add("restore", restore, "bring sessions back from the trash")
    parser.add_argument("ids", nargs="+", metavar="ID")
    add_confirmation(parser)

    parser = commands.add("trash", list_or_empty, "list the trash, or empty it")
    add_flag(parser, "--empty", "delete all of it for ever")
    add_confirmation(parser)

    parser = commands.add("usage", usage, "disk use by repository, month and session")
    parser.add_argument(
        "--limit", type=count, default=12, metavar="N", help="rows of each; 0 for all"
    )


def restore(args: Namespace) -> int:
    browser = homes.open_browser(args)
    entries = disk_usage.named(browser, args.ids)
    expected = Outcome(Action.RESTORE, [session for entry in entries for session in entry.sessions])
    return outcomes.run(args, browser, expected, partial(operations.restore, browser, entries))


def list_or_empty(args: Namespace) -> int:
    browser = homes.unindexed_browser(args)  # a full disk may have no room for an index
    contents = disk_usage.contents(browser)
    terminal.note(*(f"Cannot read {problem}" for problem in contents.unreadable))
    if args.empty:
        return outcomes.purge(args, browser, contents.entries)
    lines = [_line(entry) for entry in contents.entries] or ["The trash is empty."]
    terminal.report(args, [disk_usage.entry_json(entry) for entry in contents.entries], lines)
    return 0


def _line(entry: Trashed) -> str:
    session = entry.session
    subagents = len(entry.members) - 1
    more = f" (+{plural(subagents, 'subagent')})" if subagents else ""
    return (
        f"{short_id(session.id)}  {age(entry.deleted_at):>4}  {size(entry.bytes):>6}  "
        f"{one_line(session.title, 70)}{more}"
    )


def usage(args: Namespace) -> None:
    browser = homes.open_browser(args)
    use = disk_usage.usage(browser, args.limit or None)
    lines = [f"{browser.library.extent}, and {size(use.trash_bytes)} in the trash"]
    if use.kept_bytes:
        lines.append(f"Our copies of kept sessions take {size(use.kept_bytes)}")
    for by, shares in use.shares.items():
        lines += ["", f"By {by}"]
        for share in shares:
            which = short_id(share.query) if by == "session" else f"{share.sessions:,}"
            lines.append(f"  {size(share.bytes):>6}  {which:>8}  {one_line(share.label, 70)}")
    terminal.report(args, use.as_json(), lines)
