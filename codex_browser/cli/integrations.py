"""The hooks, mcp and retention commands, which each set up one thing in an agent."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial

from codex_browser.base.display import one_line, plural, short_id
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import (
    default_scope_of,
    note_left_out,
    open_browser,
    request_of,
    scope_of,
    unindexed_browser,
)
from codex_browser.integrations import hooks, plan, retention, servers
from codex_browser.integrations.plan import diff_of, edit_json
from codex_browser.integrations.retention import SUGGESTED_DAYS, Outlook
from codex_browser.service.scope import EVERY_AGENT, homes_to_set_up
from codex_browser.sources.config_edits import Edit
from codex_browser.sources.protocol import require_home

_HOOK_NAMES = "checkpoint, journal, lease or state"
_NO_RETENTION = "No agent here deletes sessions by itself."


def add_commands(commands: arguments.Commands) -> None:
    _add_hooks(commands)
    _add_mcp(commands)
    _add_retention(commands)


def _add_hooks(commands: arguments.Commands) -> None:
    verbs = commands.add_with_verbs("hooks", "opt-in hooks: checkpoints, journal, lease and state")
    verbs.add("status", hooks_status, "say which are installed, and whether they would run")

    parser = verbs.add("install", hooks_install, "add hooks; checkpoint unless others are named")
    parser.add_argument("names", nargs="*", metavar="HOOK", help=_HOOK_NAMES)
    arguments.add_confirmation(parser)
    summary = f"the lease's turns; default {hooks.LEASE_TURNS}, 0 for any"
    parser.add_argument("--turns", type=arguments.count, metavar="N", help=summary)
    summary = f"its compactions; default {hooks.LEASE_COMPACTIONS}"
    parser.add_argument("--compactions", type=arguments.count, metavar="N", help=summary)

    parser = verbs.add("uninstall", hooks_uninstall, "remove hooks; all unless some are named")
    parser.add_argument("names", nargs="*", metavar="HOOK", help=_HOOK_NAMES)
    arguments.add_confirmation(parser)

    parser = verbs.add("prune", hooks_prune, "drop old checkpoints")
    summary = "older than this; default 30"
    parser.add_argument("--days", type=arguments.count, default=30, metavar="N", help=summary)
    parser.add_argument("--repo", metavar="DIR", help="only in this repository")
    arguments.add_confirmation(parser)


def _one_home(args: Namespace) -> IndexedHome:
    if args.agent == EVERY_AGENT:
        raise UsageError("hooks takes one agent's name. `setup` covers every agent.")
    return unindexed_browser(args, default_scope_of(args)).home


def hooks_status(args: Namespace) -> None:
    installed = hooks.status(_one_home(args).source)
    lines = installed.lines
    if installed.last_error:
        lines.append(f"Last error: {installed.last_error}")
    terminal.report(args, hooks.status_json(installed), lines)


def hooks_install(args: Namespace) -> None:
    index = _one_home(args)
    require_home(index.home)
    _apply_edit(args, hooks.plan_install(index.source, args.names, args.turns, args.compactions))


def hooks_uninstall(args: Namespace) -> None:
    _apply_edit(args, hooks.plan_uninstall(_one_home(args).source, args.names))


def _apply_edit(args: Namespace, edit: Edit) -> None:
    diff = diff_of(edit)
    unseen = diff or ["There is nothing to change."]
    if diff and not args.dry_run:
        terminal.confirm(args, f"Write {edit.path}?", diff, risky=False)
        edit.write()
        terminal.note(f"Written. {edit.remark}")
        unseen = diff if args.yes or not terminal.is_interactive() else []
    terminal.report(args, edit_json(edit, args.dry_run), unseen)


def hooks_prune(args: Namespace) -> None:
    scope = default_scope_of(args)
    browser = unindexed_browser(args, scope) if args.repo else open_browser(args, scope)
    if not args.repo:
        note_left_out(scope.others, "--agent all covers their sessions' repositories too.")
    pruning = hooks.plan_pruning(browser.sessions.values(), args.days, args.repo)
    what = plural(sum(pruning.counts.values()), "checkpoint")
    if pruning.counts and not args.dry_run:
        details = [f"  {count:,} in {root}" for root, count in pruning.counts.items()]
        terminal.confirm(args, f"Drop {what}?", details)
        pruning.carry_out()
    done = "Would drop" if args.dry_run else "Dropped"
    terminal.report(args, hooks.pruning_json(pruning, args.dry_run), [f"{done} {what}."])


def _add_mcp(commands: arguments.Commands) -> None:
    verbs = commands.add_with_verbs("mcp", "let agents search and read the history, over MCP")
    verbs.add("serve", mcp_serve, "answer an agent on standard input and output")
    for parser in (
        verbs.add(
            "install", partial(mcp_register, install=True), "register the server with agents"
        ),
        verbs.add("uninstall", partial(mcp_register, install=False), "take that back"),
    ):
        summary = "each that is installed, unless some are named"
        parser.add_argument("agents", nargs="*", metavar="AGENT", help=summary)
        arguments.add_confirmation(parser)


def mcp_serve(args: Namespace) -> None:
    from codex_browser.mcp.server import build_server  # the SDK is slow to load

    if terminal.is_interactive():
        terminal.note("This waits for an agent to speak MCP. `mcp install` sets one up to.")
    build_server(partial(scope_of, args)).run()


def mcp_register(args: Namespace, install: bool) -> int:
    request = request_of(args)
    homes = homes_to_set_up(scope_of(args), request)
    wanted = servers.mcp_server(request.home, request.added) if install else None
    changes = servers.plan_entries(homes, args.agents, wanted)
    preview = [line for change in changes for line in change.preview]
    if preview and not args.dry_run:
        terminal.note(*preview)
        if install:
            terminal.note(servers.CONSEQUENCE)
        terminal.confirm(args, "Go ahead?", risky=False)
        changes = [plan.apply(change) for change in changes]
    outcomes = [
        f"{change.home.agent.title} in {change.home.path}: {change.outcome(install, args.dry_run)}"
        for change in changes
    ]
    data = {"dry_run": args.dry_run, "agents": [change.as_json() for change in changes]}
    terminal.report(args, data, [*preview, *outcomes] if args.dry_run else outcomes)
    return 1 if any(change.error for change in changes) else 0


def _add_retention(commands: arguments.Commands) -> None:
    summary = "which sessions an agent will delete within a week"
    verbs = commands.add_with_verbs("retention", summary)
    verbs.add("status", retention_status, summary)

    parser = verbs.add("raise", retention_raise, "have the agent keep sessions for longer")
    parser.add_argument(
        "--days", type=arguments.count, metavar="N", help=f"default {SUGGESTED_DAYS}"
    )
    arguments.add_confirmation(parser)


def retention_status(args: Namespace) -> None:
    outlooks = retention.outlooks(open_browser(args).library)
    data = [retention.outlook_json(outlook) for outlook in outlooks]
    terminal.report(args, data, _outlook_lines(outlooks) if outlooks else [_NO_RETENTION])


def _outlook_lines(outlooks: Sequence[Outlook]) -> Iterator[str]:
    for outlook in outlooks:
        yield f"{outlook.home.path}: {outlook.summary}"
        yield from (f"  {short_id(s.id)}  {one_line(s.title, 64)}" for s in outlook.expiring)
    if any(outlook.expiring for outlook in outlooks):
        yield "`retention raise` has the agent keep them, and `setup keep` keeps a copy of each."


def retention_raise(args: Namespace) -> None:
    outlooks = retention.outlooks(open_browser(args).library)
    if not outlooks:
        raise BrowserError(_NO_RETENTION)
    if len(outlooks) > 1:
        paths = ", ".join(outlook.home.path for outlook in outlooks)
        raise UsageError(f"Name one of these with --home: {paths}.")
    days = max(SUGGESTED_DAYS, outlooks[0].days) if args.days is None else args.days
    _apply_edit(args, retention.plan_raise(outlooks[0], days))
