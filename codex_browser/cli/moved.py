"""The moved command: record where a repository, a folder of them or a home is now."""

from argparse import Namespace

from codex_browser.base.display import plural
from codex_browser.base.errors import UsageError
from codex_browser.base.moves import read_moves
from codex_browser.cli import arguments, homes, terminal
from codex_browser.service import moving

_NONE = "No move is remembered."


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("moved", run, "remember that a folder, and all below it, has moved")
    parser.add_argument("old", nargs="?", metavar="OLD", help="without it, list the moves")
    parser.add_argument("new", nargs="?", metavar="NEW")
    arguments.add_flag(parser, "--forget", "forget the move of OLD")


def run(args: Namespace) -> None:
    if args.forget and (args.old is None or args.new is not None):
        raise UsageError("Name only the old path: moved --forget OLD")
    if args.old is not None and args.new is None and not args.forget:
        raise UsageError("Name the new path too: moved OLD NEW")
    if args.old is None:
        browser = homes.open_browser(args)
        moves = read_moves().moves
    else:
        browser = homes.unindexed_browser(args)
        moves = moving.remember(browser, args.old, args.old if args.forget else args.new).moves
    listed = [moving.move_json(browser, move) for move in moves]
    lines = [f"{m['old']} → {m['new']}  ({plural(m['sessions'], 'session')})" for m in listed]
    terminal.report(args, listed, lines or [_NONE])
