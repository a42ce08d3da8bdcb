"""The commands that rename, mark, archive, delete and restore sessions, and show disk use."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial

from codex_browser.base.display import age, one_line, plural, short_id, size
from codex_browser.base.errors import UsageError
from codex_browser.cli import homes, terminal
from codex_browser.cli.arguments import Commands, add_confirmation, add_flag, count
from codex_browser.manage import disk_usage, operations, selection
from codex_browser.manage.home_actions import Progress
from codex_browser.manage.operations import Outcome
from codex_browser.manage.planning import Action, Plan
from codex_browser.manage.trash import Trashed
from codex_browser.model import Session
from codex_browser.service.browser import Browser


def add_commands(commands: Commands) -> None:
    parser = _with_targets(commands.add("rename", rename, "name sessions"))
    parser.add_argument("name", metavar="NAME")
    _with_targets(commands.add("pin", pin, "pin sessions to the top"))
    _with_targets(commands.add("unpin", pin, "unpin sessions"))
    parser = commands.add("tag", tag, "add tags to a session, or remove them")
    parser.add_argument("id", metavar="ID", help="leave it out with --query")
    parser.add_argument("names", nargs="*", metavar="NAME")
    add_flag(parser, "--remove", "take these tags away")
    _with_query(parser)
    _with_targets(commands.add("archive", archive, "archive sessions, with their subagents"))
    _with_targets(commands.add("unarchive", archive, "bring archived sessions back"))
    parser = _with_targets(commands.add("delete", delete, "move sessions to the trash"))
    add_flag(parser, "--forever", "skip the trash, and erase them from the index")
    add_flag(parser, "--with-forks", "also the forks that need their history")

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


def _with_targets(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("ids", nargs="*", metavar="ID")
    return _with_query(parser)


def _with_query(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("-q", "--query", help="act on every session that has these whole words")
    add_confirmation(parser)
    return parser


def rename(args: Namespace) -> int:
    name = operations.valid_name(args.name)
    browser = _open(args)
    sessions = _targets(args, browser)
    return _label(args, browser, sessions, partial(operations.rename, browser, sessions, name))


def pin(args: Namespace) -> int:
    browser = _open(args)
    pinned = args.command == "pin"
    sessions = _targets(args, browser)
    return _label(args, browser, sessions, partial(operations.pin, browser, sessions, pinned))


def tag(args: Namespace) -> int:
    args.ids = [args.id] if args.query is None else []
    names = operations.tags_in(args.names if args.ids else [args.id, *args.names])
    if not names:
        raise UsageError("Name a session and its tags: tag ID NAME…")
    browser = _open(args)
    sessions = _targets(args, browser)
    if args.remove:
        act = partial(operations.tag, browser, sessions, set(), names)
    else:
        act = partial(operations.tag, browser, sessions, names, set())
    return _label(args, browser, sessions, act, Action.UNTAG if args.remove else Action.TAG)


def archive(args: Namespace) -> int:
    browser = _open(args)
    bulk = args.query is not None
    plan = operations.plan(browser, Action(args.command), _targets(args, browser), bulk=bulk)
    return _carry_out(args, browser, plan, risky=bulk)


def delete(args: Namespace) -> int:
    browser = _open(args)
    if args.forever and (entries := disk_usage.only_in_trash(browser, args.ids)):
        return _purge(args, browser, entries)
    action = Action.ERASE if args.forever else Action.TRASH
    sessions = _targets(args, browser)
    bulk = args.query is not None
    plan = operations.plan(browser, action, sessions, args.with_forks, bulk)
    if plan.forks:
        ids = ", ".join(short_id(fork.id) for fork in plan.forks)
        terminal.note(f"These forks need that history; --with-forks takes them too: {ids}")
        if not (args.yes or args.dry_run) and terminal.agrees("Include them?"):
            plan = operations.plan(browser, action, sessions, with_forks=True, bulk=bulk)
    return _carry_out(args, browser, plan, risky=True)


def _open(args: Namespace) -> Browser:
    if args.ids and args.query is not None:
        raise UsageError("Name sessions, or give --query, but not both.")
    if not args.ids and args.query is None:
        example = "ID NAME" if args.command == "rename" else "ID…"
        raise UsageError(f"Name a session ({args.command} {example}), or give --query.")
    if args.query is None or selection.names_homes(args.query):
        return homes.open_browser(args)
    return homes.open_browser(args, homes.default_scope_of(args))


def _targets(args: Namespace, browser: Browser) -> list[Session]:
    if args.query is None:
        return selection.named(browser, args.ids)
    homes.note_left_out(browser.scope.others, "--agent all covers every home.")
    choice = selection.matching(browser, args.query)
    terminal.note(*choice.notes)
    return list(choice.sessions)


def _label(
    args: Namespace,
    browser: Browser,
    sessions: Sequence[Session],
    act: Callable[[Progress], Outcome],
    action: Action | None = None,
) -> int:
    action = action or Action(args.command)
    if args.query and sessions and not args.dry_run:
        terminal.confirm(args, f"{action.title()} {plural(len(sessions), 'session')}?")
    return run_action(args, browser, Outcome(action, sessions), act)


def _carry_out(args: Namespace, browser: Browser, plan: Plan, risky: bool) -> int:
    if plan.families and not args.dry_run:
        terminal.confirm(args, plan.question, plan.details(), risky)
    expected = Outcome(plan.action, plan.sessions, plan.refused, plan.notes)
    return run_action(args, browser, expected, partial(operations.carry_out, browser, plan))


def restore(args: Namespace) -> int:
    browser = homes.open_browser(args)
    entries = disk_usage.named(browser, args.ids)
    expected = Outcome(Action.RESTORE, [session for entry in entries for session in entry.sessions])
    return run_action(args, browser, expected, partial(operations.restore, browser, entries))


def list_or_empty(args: Namespace) -> int:
    browser = homes.unindexed_browser(args)  # a full disk may have no room for an index
    contents = disk_usage.contents(browser)
    terminal.note(*(f"Cannot read {problem}" for problem in contents.unreadable))
    if args.empty:
        return _purge(args, browser, contents.entries)
    lines = [_trash_line(entry) for entry in contents.entries] or ["The trash is empty."]
    terminal.report(args, [disk_usage.entry_json(entry) for entry in contents.entries], lines)
    return 0


def _trash_line(entry: Trashed) -> str:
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


def run_action(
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
    lines = [f"{verb} {short_id(session.id)}  {one_line(session.title, 60)}" for session in done]
    if len(done) > 1 or not (done or outcome.failed):
        lines.append(f"{plural(len(done), 'session')}, {size(outcome.bytes)}.")
    data = {"action": args.command, "dry_run": args.dry_run} | outcome.as_json()
    terminal.report(args, data, lines)
    failures = [f"Failed for {short_id(session.id)}: {why}" for session, why in outcome.failed]
    terminal.note(*failures, *outcome.notes)
    if outcome.action is Action.TRASH and done and not args.dry_run:
        terminal.note("`restore ID` brings a session back, and `trash --empty` frees the disk.")
    return 1 if outcome.failed else 0


def _purge(args: Namespace, browser: Browser, entries: Sequence[Trashed]) -> int:
    if entries and not args.dry_run:
        terminal.confirm(args, disk_usage.purge_question(entries))
    expected = Outcome(Action.ERASE, [session for entry in entries for session in entry.sessions])
    return run_action(args, browser, expected, partial(operations.purge, browser, entries))
