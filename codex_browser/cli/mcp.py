"""mcp: serving the history to agents, and registering that with them."""

from argparse import Namespace
from functools import partial

from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import request_of, scope_of
from codex_browser.integrations import plan, servers
from codex_browser.service.scope import homes_to_set_up


def add_commands(commands: arguments.Commands) -> None:
    verbs = commands.add_with_verbs("mcp", "let agents search and read the history, over MCP")
    verbs.add("serve", serve, "answer an agent on standard input and output")
    for parser in (
        verbs.add("install", partial(register, install=True), "register the server with agents"),
        verbs.add("uninstall", partial(register, install=False), "take that back"),
    ):
        summary = "each that is installed, unless some are named"
        parser.add_argument("agents", nargs="*", metavar="AGENT", help=summary)
        arguments.add_confirmation(parser)


def serve(args: Namespace) -> None:
    from codex_browser.mcp.server import build_server  # the SDK is slow to load

    if terminal.is_interactive():
        terminal.note("This waits for an agent to speak MCP. `mcp install` sets one up to.")
    build_server(partial(scope_of, args)).run()


def register(args: Namespace, install: bool) -> int:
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
