"""The new command: start a session, in a new worktree if one is named."""

from argparse import Namespace

from codex_browser.base.errors import UsageError
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import unindexed_browser
from codex_browser.cli.resume import launch
from codex_browser.handoffs import workflow
from codex_browser.service import starting
from codex_browser.service.browser import Browser
from codex_browser.service.scope import EVERY_AGENT


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("new", new, "start a session")
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", default="", help="the first prompt")
    parser.add_argument("--repo", metavar="DIR", default=".", help="where; by default, here")
    parser.add_argument(
        "--worktree", metavar="NAME", help="in a new worktree, on a new branch of this name"
    )
    arguments.add_flag(parser, "--no-launch", "print the command instead of opening the agent")
    parser.set_defaults(cd=None)


def new(args: Namespace) -> int:
    if args.worktree == "":
        raise UsageError("--worktree needs a name.")
    browser = unindexed_browser(args)
    wanted = starting.NewSession(_agent(args, browser), args.repo, args.prompt, args.worktree or "")
    prepared = starting.prepare(browser, wanted, only_shown=args.no_launch)
    if args.worktree:
        terminal.note(f"The worktree is {prepared.directory}, on branch {args.worktree}.")
    return launch(args, lambda _: prepared)


def _agent(args: Namespace, browser: Browser) -> str:
    """Return the agent that was named, or whose home was, or else the first that is installed."""
    if args.agent and args.agent != EVERY_AGENT:
        return str(args.agent)
    first = browser.scope.homes[0].agent
    if args.home:
        return first.name
    installed = workflow.successors(browser, None)
    return (installed[0] if installed else first).name
