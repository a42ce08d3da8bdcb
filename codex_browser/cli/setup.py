"""The setup command: show, install or undo the optional extras of every agent."""

import textwrap
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import partial

from codex_browser.base.display import plural, size
from codex_browser.base.errors import BrowserError
from codex_browser.cli import arguments, managing, terminal
from codex_browser.cli.homes import open_browser, request_of, scope_of
from codex_browser.integrations import plan, retention, servers, setup
from codex_browser.integrations.plan import Change
from codex_browser.integrations.setup import EXTRAS, Offer
from codex_browser.manage import operations
from codex_browser.manage.moved_homes import follow_homes
from codex_browser.manage.operations import Outcome
from codex_browser.manage.planning import Action
from codex_browser.service.browser import Browser
from codex_browser.service.scope import Scope, homes_to_set_up
from codex_browser.sources.protocol import require_home

_NOUNS = {setup.MCP: "MCP entry", setup.KEEP: "keep everything"}
_COLUMNS = 79
_INDENT = 12
_ASKING = "Asking the agents…"  # some take many seconds to start


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("setup", run, "choose optional hooks, MCP entries and copies, or undo")
    summary = f"{', '.join(EXTRAS)} or all; without any, it shows them and asks"
    parser.add_argument("names", nargs="*", metavar="EXTRA", help=summary)
    arguments.add_flag(parser, "--undo", "take them out; all unless some are named")
    arguments.add_confirmation(parser)


def run(args: Namespace) -> int:
    names = setup.chosen(args.names)
    request = request_of(args)
    scope = scope_of(args)
    terminal.note(*scope.problems, *follow_homes([*scope.homes, *scope.others]))
    if request.home:
        require_home(scope.homes[0])
    homes = homes_to_set_up(scope, request)
    if args.undo:  # the screen may have put a hook into a home that the settings name
        homes += scope.homes
    homes = setup.homes_in_use(homes)
    if args.undo:
        with terminal.waiting(_ASKING):
            changes = setup.plan_removal(homes, names or list(EXTRAS))
        return _change(args, changes)
    with terminal.waiting(_ASKING):
        offers = [setup.offer(home) for home in homes]
    if names:
        terminal.note(*(line for name in names for line in _describe(name, offers)))
    elif not (names := _show_and_ask(args, offers)):
        return 0
    with terminal.waiting(_ASKING):
        changes = setup.plan_install(offers, names, servers.mcp_server(request.home, request.added))
    if not changes:
        raise BrowserError(f"None of the agents found can have {' or '.join(names)}.")
    return _change(args, changes)


def _show_and_ask(args: Namespace, offers: Sequence[Offer]) -> list[str]:
    lines = [f"Found {offered.home.agent.title} in {offered.home.path}" for offered in offers]
    lines += [offered.error for offered in offers if offered.error]
    lines += ["Browsing needs none of these. `setup --undo` takes them all out again.", ""]
    lines += [line for name in EXTRAS for line in _describe(name, offers)]
    terminal.report(args, {"agents": [offered.as_json() for offered in offers]}, lines)
    if args.json:
        return []
    if args.yes or not terminal.is_interactive():
        terminal.note("To install some, name them: codex-browser setup state mcp")
        return []
    answer = terminal.ask("Install which? Give names, or all; Enter for none:")
    return setup.chosen(answer.replace(",", " ").lower().split())


def _describe(name: str, offers: Sequence[Offer]) -> Iterator[str]:
    extras = [
        (offered.home.agent.title, offered.extras[name])
        for offered in offers
        if name in offered.extras
    ]
    if not extras:
        return
    agents: dict[str, list[str]] = {}  # by how it stands with them
    for title, extra in extras:
        agents.setdefault(extra.summary, []).append(title)
    caveats = dict.fromkeys(extra.caveat for _, extra in extras if extra.caveat)
    yield from _wrapped(name, " ".join([EXTRAS[name], *caveats]))
    for summary, titles in agents.items():
        yield from _wrapped("", f"· {', '.join(titles)}: {summary}")


def _wrapped(label: str, text: str) -> list[str]:
    first = label.ljust(_INDENT)
    others = " " * _INDENT
    return textwrap.wrap(text, _COLUMNS, initial_indent=first, subsequent_indent=others)


def _change(args: Namespace, changes: Sequence[Change]) -> int:
    preview = [line for change in changes for line in change.preview]
    if preview and not args.dry_run:
        if args.yes or not terminal.is_interactive():
            terminal.note(*preview)
        else:
            _confirm([line for change in changes for line in change.outline], preview)
        with terminal.waiting("Changing…"):
            changes = [plan.apply(change) for change in changes]
    results = [line for change in changes for line in _outcome(args, change)]
    lines = [*preview, *results] if args.dry_run else results
    listed = [{**change.as_json(), "extras": change.extras} for change in changes]
    data = {"dry_run": args.dry_run, "changes": listed}
    terminal.report(args, data, lines or ["There is nothing to undo."])
    keeping = [c.home for c in changes if setup.KEEP in c.extras and c.steps and not c.error]
    if keeping and not args.dry_run:
        browser = open_browser(args, Scope(keeping))  # which makes the copies, or lets them go
        if args.undo:
            _offer_to_drop(args, browser)
    return 1 if any(change.error for change in changes) else 0


def _offer_to_drop(args: Namespace, browser: Browser) -> None:
    """Ask about the sessions of which only our copy is left. Not even --yes deletes them."""
    sessions = retention.only_ours(browser.library)
    if not sessions:
        return
    amount = f"{plural(len(sessions), 'session')} ({size(sum(s.bytes for s in sessions))})"
    terminal.note(f"Only our copy is left of {amount}, unmarked.")
    if args.yes or args.json or not terminal.agrees("Delete these for ever?"):
        terminal.note("They stay. `search is:kept` shows them, and `delete` removes them.")
        return
    erasure = operations.plan(browser, Action.ERASE, sessions, bulk=True)
    managing.run_action(
        args, browser, Outcome(Action.ERASE, ()), partial(operations.carry_out, browser, erasure)
    )


def _confirm(outline: Sequence[str], preview: Sequence[str]) -> None:
    """Ask before changing anything. The diffs can be long, so they are shown on request."""
    terminal.note(*outline)
    while (answer := terminal.ask("Go ahead? [y/N, or d for the diff]").lower()) == "d":
        terminal.note(*preview)
    if answer not in ("y", "yes"):
        raise BrowserError("Cancelled.")


def _outcome(args: Namespace, change: Change) -> list[str]:
    if args.undo and not (change.steps or change.error):
        return []
    what = next((_NOUNS[name] for name in change.extras if name in _NOUNS), "hooks")
    is_done = change.steps and not (change.error or args.dry_run)
    said = f"{change.home.agent.title}, {what}: {change.outcome(not args.undo, args.dry_run)}"
    return [said, *(f"  {remark}" for remark in change.remarks if is_done)]
